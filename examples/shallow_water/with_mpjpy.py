"""The channel of model.py on a grid of ranks: with_mpi4py.py, ported method by method.

Run it with `mpiexec -n 4 python examples/shallow_water/with_mpjpy.py`.
"""

import argparse

import model
import numpy as np

import mpjpy


class Channel:
    """One rank's block of water, and the floats on it."""

    def __init__(self, comm: mpjpy.Comm, shape: tuple[int, int]) -> None:
        self.comm = comm
        self.shape = shape
        self.grid = mpjpy.Grid(comm, shape, periodic=(False, True), halo=1)
        self.edges = [model.block_edges(*axis) for axis in zip(shape, self.grid.dims, strict=True)]
        self.origin = self.grid.slices[0].start, self.grid.slices[1].start
        self.block = np.zeros((*self.grid.local_shape, 3))
        self.cells = self.block[self.grid.interior]
        self.floats = np.empty(0, model.FLOAT)

    def scatter(self, water: np.ndarray | None, floats: np.ndarray) -> None:
        self.block[...] = self.grid.scatter(water)
        self.floats = floats
        self.migrate()

    def gather(self) -> tuple[np.ndarray, np.ndarray] | None:
        water, floats = self.grid.gather(self.block), self.comm.gather(self.floats, axis=0)
        return None if water is None else (water, floats)

    def fill_halo(self) -> None:
        self.grid.exchange(self.block)
        above, below = self.grid.neighbors[0]
        model.reflect(self.block, above == mpjpy.PROC_NULL, below == mpjpy.PROC_NULL)

    def migrate(self) -> None:
        owners = model.owners(self.floats, self.edges)
        leaving = [mpjpy.Indexed(self.floats, owners == rank) for rank in range(self.comm.size)]
        self.floats = np.concatenate(self.comm.alltoall(leaving))

    def step(self) -> float:
        fastest: float = self.comm.allreduce(model.fastest_wave(self.cells), "max")
        time_step = model.COURANT / fastest
        self.fill_halo()
        model.drift(self.floats, self.block, self.origin, self.shape, time_step)
        model.advance(self.block, time_step)
        self.migrate()
        return time_step

    def report(self, time: float) -> None:
        totals = self.comm.reduce(model.volume_and_energy(self.cells))
        crest, rank = self.comm.allreduce(self.cells[..., model.DEPTH].max(), "maxloc")
        if self.comm.rank == 0:
            model.print_report(time, totals, crest, rank)


def main(comm: mpjpy.Comm, options: argparse.Namespace) -> None:
    channel = Channel(comm, tuple(options.shape))
    if comm.rank == 0:
        channel.scatter(*model.initial_state(channel.shape, options.floats))
    else:
        channel.scatter(None, np.empty(0, model.FLOAT))
    time = 0.0
    for step in range(1, options.steps + 1):
        time += channel.step()
        if step % options.report_every == 0:
            channel.report(time)
    if options.output and (state := channel.gather()):
        model.save(options.output, *state)


if __name__ == "__main__":
    main(mpjpy.world(), model.parse_options())
