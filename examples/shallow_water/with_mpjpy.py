"""The channel of model.py on a grid of ranks: with_mpi4py.py, ported method by method.

Run it with `mpiexec -n 4 python examples/shallow_water/with_mpjpy.py`.
"""

import argparse
from pathlib import Path

import model
import numpy as np

import mpjpy


class Channel:
    """One rank's block of water, and the floats on it."""

    def __init__(self, comm: mpjpy.Comm, shape: tuple[int, int]) -> None:
        self.comm = comm
        self.shape = shape
        self.cells = mpjpy.Grid(comm, shape, periodic=(False, True), halo=1)
        self.grids = self.cells, self.cells.staggered(0), self.cells.staggered(1)
        self.domain = mpjpy.Domain(self.cells)
        self.origin = self.cells.slices[0].start, self.cells.slices[1].start
        self.walls = [rank == mpjpy.PROC_NULL for rank in self.cells.neighbors[0]]
        self.block = model.Water(*(np.zeros(grid.local_shape) for grid in self.grids))
        self.floats = np.empty(0, model.FLOAT)

    def scatter(self, water: model.Water | None, floats: np.ndarray) -> None:
        for number, grid in enumerate(self.grids):
            grid.scatter(water and water[number], out=self.block[number])
        self.floats = floats
        self.migrate()

    def gather(self) -> tuple[model.Water, np.ndarray] | None:
        water = model.Water(*map(mpjpy.Grid.gather, self.grids, self.block))
        floats = self.comm.gather(self.floats, axis=0)
        return None if floats is None else (water, floats)

    def dump(self, path: Path, step: int, time: float) -> None:
        self.cells.dump(
            path,
            self.block._asdict(),
            grids=dict(zip(self.block._fields, self.grids, strict=True)),
            rows={"floats": self.floats},
            shared={"step": step, "time": time},
            axes=("y", "x"),
        )

    def load(self, path: Path) -> tuple[int, float]:
        state = self.cells.load(
            path,
            out=self.block._asdict() | dict.fromkeys(["floats", "step", "time"]),
            grids=dict(zip(self.block._fields, self.grids, strict=True)),
        )
        self.floats = state["floats"]
        self.migrate()
        return state["step"], state["time"]

    def fill_halo(self) -> None:
        for grid, field in zip(self.grids, self.block, strict=True):
            grid.exchange(field, corners=False)

    def migrate(self) -> None:
        _, self.floats = self.domain.migrate(self.floats["position"], self.floats)

    def step(self) -> float:
        fastest: float = self.comm.allreduce(model.fastest_wave(self.block), "max")
        time_step = model.COURANT / fastest
        self.fill_halo()
        model.drift(self.floats, self.block, self.origin, self.shape, time_step)
        model.advance(self.block, self.walls[0], self.walls[1], time_step)
        self.migrate()
        return time_step

    def report(self, time: float) -> None:
        totals = self.comm.reduce(model.volume_and_energy(self.block))
        crest, rank = self.comm.allreduce(self.block.depth[model.INNER].max(), "maxloc")
        if self.comm.rank == 0:
            model.print_report(time, totals, crest, rank)


def main(comm: mpjpy.Comm, options: argparse.Namespace) -> None:
    channel = Channel(comm, tuple(options.shape))
    step, time = 0, 0.0
    if options.resume:
        step, time = channel.load(options.resume)
    elif comm.rank == 0:
        channel.scatter(*model.initial_state(channel.shape, options.floats))
    else:
        channel.scatter(None, np.empty(0, model.FLOAT))
    while step < options.steps:
        step += 1
        time += channel.step()
        if step % options.report_every == 0:
            channel.report(time)
    if options.checkpoint:
        channel.dump(options.checkpoint, step, time)
    if options.output and (state := channel.gather()):
        model.save(options.output, *state)


if __name__ == "__main__":
    main(mpjpy.world(), model.parse_options(restarts=True))
