"""The peer of the suite `particles`: migration and ghosts in mpi4py, packed by NumPy.

Ghosts are swapped axis by axis, as in Plimpton's "Fast parallel algorithms for short-range
molecular dynamics" (J. Comput. Phys., 1995). That takes the fewest NumPy calls and messages, and
makes the positions while it selects. It needs periodic axes, and a cutoff below a block's width.
"""

from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy import Grid

Array = NDArray[Any]


class Swap(NamedTuple):
    """The rows that go to `dest` with a `shift` along `axis`, and those that `source` fills."""

    rows: Array
    dest: int
    axis: int
    shift: float
    filled: slice
    source: int


class Particles:
    """One rank's box in a periodic `grid`, whose cells are one unit long."""

    def __init__(self, mpi: MPI.Intracomm, grid: Grid, extended: Array) -> None:
        self.mpi, self.rank, self.grid, self.extended = mpi, mpi.rank, grid, extended
        self.edges = [np.cumsum(cuts[:-1], dtype=float) for cuts in grid.cuts]
        self.box = [(cells.start, cells.stop) for cells in grid.slices]
        self.lengths = np.array(grid.shape, extended.dtype)
        self.counts, self.staging = np.empty(mpi.size, np.intp), np.empty_like(extended)
        self.swaps: list[Swap] = []

    def migrate(self, *arrays: Array) -> list[Array]:
        """Move the rows of all arrays by one `Alltoallv`. The first has the positions."""
        x = arrays[0]
        is_outside = np.zeros(len(x), bool)
        for column, (low, high) in zip(x.T, self.box, strict=True):
            is_outside |= (column < low) | (column >= high)
        outside, staying = is_outside.nonzero()[0], (~is_outside).nonzero()[0]
        moved = x.take(outside, 0) % self.lengths
        moved[moved == self.lengths] = 0
        dests = np.zeros(len(outside), np.intp)
        for column, edges in zip(moved.T, self.edges, strict=True):
            if len(edges):
                dests = dests * (len(edges) + 1) + edges.searchsorted(column, "right")
        order = dests.argsort(kind="stable")
        record = np.dtype([("", array.dtype, array.shape[1:]) for array in arrays])
        names, sent, rows = record.names or (), np.empty(len(order), record), outside[order]
        sent[names[0]] = moved.take(order, 0)
        for name, array in zip(names[1:], arrays[1:], strict=True):
            sent[name] = array.take(rows, 0)
        counts = np.bincount(dests, minlength=len(self.counts)) * record.itemsize
        self.mpi.Alltoall(counts, self.counts)
        received = np.empty(self.counts.sum() // record.itemsize, record)
        self.mpi.Alltoallv([sent, counts, MPI.BYTE], [received, self.counts, MPI.BYTE])
        results = []
        for name, array in zip(names, arrays, strict=True):
            result = np.empty((len(staying) + len(received), *array.shape[1:]), array.dtype)
            array.take(staying, 0, result[: len(staying)], "clip")  # the mode that needs no buffer
            result[len(staying) :] = received[name]
            results.append(result)
        return results

    def ghosts(self, x: Array, cutoff: float) -> Array:
        """Choose the swaps, and return the own and the ghost positions."""
        total, self.swaps, status = len(x), [], MPI.Status()
        self.extended[:total] = x
        for axis, (low, high) in enumerate(self.box):
            column, length = self.extended[:total, axis], self.grid.shape[axis]
            below, above = self.grid.neighbors[axis]
            for is_near, dest, source, shift in (
                (column < low + cutoff, below, above, length * (low == 0)),
                (column >= high - cutoff, above, below, -length * (high == length)),
            ):
                swap = Swap(is_near.nonzero()[0], dest, axis, shift, slice(total, None), source)
                self._send(swap, status)
                count = len(swap.rows) if dest == self.rank else status.count // x[:1].nbytes
                self.swaps.append(swap._replace(filled=slice(total, total + count)))
                total += count
        return self.extended[:total]

    def positions(self) -> None:
        """Fill the ghost rows again, by the same swaps."""
        for swap in self.swaps:
            self._send(swap, None)

    def _send(self, swap: Swap, status: MPI.Status | None) -> None:
        rows, dest, axis, shift, filled, source = swap
        packed = (self.extended[filled] if dest == self.rank else self.staging)[: len(rows)]
        self.extended[: filled.start].take(rows, 0, packed, "clip")
        if shift:
            packed[:, axis] += shift
        if dest != self.rank:
            self.mpi.Sendrecv(packed, dest, 0, self.extended[filled], source, 0, status)

    def reverse(self, f: Array) -> None:
        """Add the ghost rows to their owners'. No row occurs twice in one swap."""
        for rows, dest, _, _, filled, source in reversed(self.swaps):
            terms = f[filled]
            if dest != self.rank:
                terms = self.staging[: len(rows)]
                self.mpi.Sendrecv(f[filled], source, 0, terms, dest, 0)
            f[rows] = f.take(rows, 0) + terms
