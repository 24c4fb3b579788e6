"""Molecular dynamics of lennard_jones.py, on slabs that follow the atoms.

Run it with `mpiexec -n 4 python examples/dynamics/dynamics_mpjpy.py`.
"""

import argparse
from pathlib import Path

import lennard_jones as lj
import numpy as np

import mpjpy


class Atoms:
    """One rank's atoms, with the ghosts and the pairs of the last `rebuild`."""

    def __init__(self, comm: mpjpy.Comm, side: int) -> None:
        self.comm, self.lengths = comm, lj.box_lengths(side)
        self.grid = mpjpy.Grid(comm, (lj.CELLS, 1, 1), dims=(None, 1, 1), periodic=True)
        self.domain = mpjpy.Domain(self.grid, self.lengths)
        self.start(*lj.crystal(side, comm.rank, comm.size))

    def start(self, x: np.ndarray, v: np.ndarray, ids: np.ndarray) -> None:
        """Take atoms that lie anywhere in the box."""
        self.x, self.v, self.ids = x, v, ids
        self.balance()
        self.compute_forces()

    def dump(self, path: Path, step: int) -> None:
        rows = {"position": self.x, "velocity": self.v, "id": self.ids}
        self.grid.dump(path, {}, rows=rows, shared={"step": step, "lengths": self.lengths})

    def load(self, path: Path) -> int:
        state = self.grid.load(path)
        self.lengths, step = state["lengths"], int(state["step"])
        self.domain = mpjpy.Domain(self.grid, self.lengths)
        self.start(state["position"], state["velocity"], state["id"])
        return step

    def balance(self) -> None:
        """Move the cuts, so that all slabs have about as many atoms."""
        self.x, self.v, self.ids = self.domain.migrate(self.x, self.v, self.ids)
        low, high = self.domain.bounds
        weights, _ = np.histogramdd(
            self.x, self.grid.local_shape, list(zip(low, high, strict=True))
        )
        self.grid = self.grid.balanced(weights)
        self.domain = mpjpy.Domain(self.grid, self.lengths)
        self.rebuild()

    def rebuild(self) -> None:
        self.x, self.v, self.ids = self.domain.migrate(self.x, self.v, self.ids)
        self.ghosts = self.domain.ghosts(self.x, lj.REACH)
        self.extended = self.ghosts.positions(self.x)
        self.pairs = lj.find_pairs(self.extended, self.ghosts.extend(self.ids), len(self.x))
        self.x, self.listed = self.extended[: len(self.x)], self.x

    def compute_forces(self) -> None:
        f, self.potential = lj.forces(self.extended, self.pairs)
        self.f = self.ghosts.reverse(f)

    def step(self, balances: bool = False) -> None:
        """Advance by the velocity Verlet method."""
        self.v += lj.TIME_STEP / 2 * self.f
        self.x += lj.TIME_STEP * self.v
        if balances:
            self.balance()
        elif self.comm.allreduce(lj.has_moved_far(self.x, self.listed), "lor"):
            self.rebuild()
        else:
            self.ghosts.positions(self.x, out=self.extended)
        self.compute_forces()
        self.v += lj.TIME_STEP / 2 * self.f

    def report(self, step: int) -> None:
        energies = self.comm.reduce(np.array([self.potential, (self.v**2).sum() / 2]))
        counts = self.comm.gather(len(self.x))
        if self.comm.rank == 0:
            lj.print_report(step, energies, counts)


def main(comm: mpjpy.Comm, options: argparse.Namespace) -> None:
    atoms = Atoms(comm, options.side)
    step = atoms.load(options.resume) if options.resume else 0
    while step < options.steps:
        step += 1
        atoms.step(balances=step % options.report_every == 0)
        if step % options.report_every == 0:
            atoms.report(step)
    if options.checkpoint:
        atoms.dump(options.checkpoint, step)


if __name__ == "__main__":
    main(mpjpy.world(), lj.parse_options(restarts=True))
