"""The program of dynamics_mpjpy.py, with mpi4py alone.

Run it with `mpiexec -n 2 python -m mpi4py examples/dynamics/dynamics_mpi4py.py`.

Ghosts are swapped with the two neighbours, axis by axis, as in Plimpton's "Fast parallel algorithms
for short-range molecular dynamics" (1995). So no slab may be thinner than the reach.
"""

import argparse
import math

import lennard_jones as lj
import numpy as np
from mpi4py import MPI

ATOM = np.dtype([("x", "f8", 3), ("v", "f8", 3), ("id", "i8")])


class Atoms:
    """One rank's atoms, with the ghosts and the pairs of the last `rebuild`."""

    def __init__(self, comm: MPI.Intracomm, side: int) -> None:
        self.comm, self.lengths = comm, lj.box_lengths(side)
        self.x, self.v, self.ids = lj.crystal(side, comm.rank, comm.size)
        self.balance()
        self.compute_forces()

    def balance(self) -> None:
        """Move the cuts, so that all slabs have about as many atoms."""
        size, layer = self.comm.size, self.lengths[0] / lj.CELLS
        thinnest = math.ceil(lj.REACH / layer)
        if thinnest * size > lj.CELLS:
            raise ValueError(f"the box is too short for {size} slabs")
        counts, _ = np.histogram(self.x[:, 0] % self.lengths[0], lj.CELLS, (0, self.lengths[0]))
        self.comm.Allreduce(MPI.IN_PLACE, counts)
        cuts = [0]
        for rank in range(1, size):
            cut = 1 + int(abs(counts.cumsum() - counts.sum() * rank / size).argmin())
            cuts.append(min(max(cut, cuts[-1] + thinnest), lj.CELLS - (size - rank) * thinnest))
        self.edges = np.array([*cuts, lj.CELLS]) * layer
        self.rebuild()

    def migrate(self) -> None:
        x = self.x % self.lengths
        x[x == self.lengths] = 0
        owners = self.edges[1:-1].searchsorted(x[:, 0], "right")
        order = owners.argsort(kind="stable")
        sent = np.empty(len(x), ATOM)
        sent["x"], sent["v"], sent["id"] = x.take(order, 0), self.v.take(order, 0), self.ids[order]
        send_counts = np.bincount(owners, minlength=self.comm.size) * ATOM.itemsize
        recv_counts = np.empty_like(send_counts)
        self.comm.Alltoall(send_counts, recv_counts)
        received = np.empty(recv_counts.sum() // ATOM.itemsize, ATOM)
        self.comm.Alltoallv([sent, send_counts, MPI.BYTE], [received, recv_counts, MPI.BYTE])
        self.x, self.v, self.ids = (received[name].copy() for name in ("x", "v", "id"))

    def rebuild(self) -> None:
        self.migrate()
        rank, size, x, ids = self.comm.rank, self.comm.size, self.x, self.ids
        self.swaps = []
        for axis, length in enumerate(self.lengths):
            low, high = self.edges[rank : rank + 2] if axis == 0 else (0, length)
            below, above = ((rank + step * (axis == 0)) % size for step in (-1, 1))
            for is_near, dest, source, shift in (
                (x[:, axis] < low + lj.REACH, below, above, length * (below >= rank)),
                (x[:, axis] >= high - lj.REACH, above, below, -length * (above <= rank)),
            ):
                rows = is_near.nonzero()[0]
                count = (
                    len(rows)
                    if dest == rank
                    else self.comm.sendrecv(len(rows), dest, source=source)
                )
                filled = slice(len(ids), len(ids) + count)
                ids = np.append(ids, np.empty(count, ids.dtype))
                self.swap(ids[rows], dest, ids[filled], source)
                self.swaps.append((rows, dest, axis, shift, filled, source))
            x = self.extended = np.concatenate([x, np.empty((len(ids) - len(x), 3))])
            self.fill_ghosts(-2)
        self.pairs = lj.find_pairs(x, ids, len(self.x))
        self.x, self.listed = x[: len(self.x)], self.x

    def swap(self, sent: np.ndarray, dest: int, received: np.ndarray, source: int) -> None:
        if dest == self.comm.rank:
            received[...] = sent
        else:
            self.comm.Sendrecv(sent, dest, 0, received, source, 0)

    def fill_ghosts(self, first_swap: int = 0) -> None:
        for rows, dest, axis, shift, filled, source in self.swaps[first_swap:]:
            packed = self.extended.take(rows, 0)
            if shift:
                packed[:, axis] += shift
            self.swap(packed, dest, self.extended[filled], source)

    def compute_forces(self) -> None:
        f, self.potential = lj.forces(self.extended, self.pairs)
        for rows, dest, _, _, filled, source in reversed(self.swaps):
            terms = f[filled]
            if dest != self.comm.rank:
                terms = np.empty((len(rows), 3))
                self.swap(f[filled], source, terms, dest)
            f[rows] = f.take(rows, 0) + terms
        self.f = f[: len(self.x)]

    def step(self, balances: bool = False) -> None:
        """Advance by the velocity Verlet method."""
        self.v += lj.TIME_STEP / 2 * self.f
        self.x += lj.TIME_STEP * self.v
        if balances:
            self.balance()
        elif self.has_any_moved_far():
            self.rebuild()
        else:
            self.fill_ghosts()
        self.compute_forces()
        self.v += lj.TIME_STEP / 2 * self.f

    def has_any_moved_far(self) -> bool:
        flag = np.array(lj.has_moved_far(self.x, self.listed))
        self.comm.Allreduce(MPI.IN_PLACE, flag, MPI.LOR)
        return bool(flag)

    def report(self, step: int) -> None:
        energies = np.empty(2)
        self.comm.Reduce(np.array([self.potential, (self.v**2).sum() / 2]), energies)
        counts = self.comm.gather(len(self.x))
        if counts is not None:
            lj.print_report(step, energies, counts)


def main(comm: MPI.Intracomm, options: argparse.Namespace) -> None:
    atoms = Atoms(comm, options.side)
    for step in range(1, options.steps + 1):
        atoms.step(balances=step % options.report_every == 0)
        if step % options.report_every == 0:
            atoms.report(step)


if __name__ == "__main__":
    main(MPI.COMM_WORLD, lj.parse_options())
