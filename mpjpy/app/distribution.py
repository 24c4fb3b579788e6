"""Cuts the array into blocks, and moves cells to and from rank 0 a few MiB at a time."""

import contextlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy import Comm, Grid
from mpjpy.app import smoothing
from mpjpy.app.lazy_arrays import LazyArray
from mpjpy.app.smoothing import Float64Array
from mpjpy.decomposition import box_math
from mpjpy.decomposition.box_math import Box


def _is_mostly_halo(shape: tuple[int, ...], dims: tuple[int, ...]) -> bool:
    """Whether the two arrays of a step would take much more than three copies of a block."""
    lengths = [length // parts for length, parts in zip(shape, dims, strict=True)]
    halos = smoothing.halos(shape, dims)
    padded = math.prod(length + 2 * width for length, width in zip(lengths, halos, strict=True))
    return padded > 1.4 * math.prod(lengths) + box_math.PIECE_CELLS


def _longest_axes_first(shape: tuple[int, ...], ranks: int) -> tuple[int, ...]:
    dims = [1] * len(shape)
    for factor in range(2, ranks + 1):
        while ranks % factor == 0:
            dims[int(np.argmax(np.divide(shape, dims)))] *= factor
            ranks //= factor
    return tuple(dims)


def make_grid(comm: Comm, shape: tuple[int, ...]) -> Grid:
    """Return the job's Grid. Collective."""
    dims = Grid(comm, shape).dims
    if _is_mostly_halo(shape, dims):
        dims = _longest_axes_first(shape, comm.size)
    return Grid(comm, shape, dims=dims, periodic=True, halo=smoothing.halos(shape, dims))


def read_own_block(grid: Grid, field: LazyArray) -> Float64Array:
    """Return this rank's local array, read from `field`."""
    local = np.zeros(grid.local_shape)
    for box in box_math.pieces(grid.slices):
        local[grid.interior][box_math.within(box, grid.slices)] = smoothing.as_float64(field[box])
    return local


def scatter_from_rank_0(comm: Comm, grid: Grid, field: LazyArray | None) -> Float64Array:
    """Return this rank's local array of rank 0's `field`, which is sent in its own dtype.

    Collective. If a read fails, rank 0 raises, and the other ranks return what they have so far.
    """
    if field is None:
        local = np.zeros(grid.local_shape)
        for box in box_math.pieces(grid.slices):
            if (piece := comm.recv(0)) is None:
                break
            local[grid.interior][box_math.within(box, grid.slices)] = smoothing.as_float64(piece)
        return local
    waiting = [rank for rank in range(1, comm.size) if all(box_math.shape_of(grid.slices_of(rank)))]
    try:
        while waiting:
            for box in box_math.pieces(grid.slices_of(waiting[0])):
                comm.send(field[box], waiting[0], sync=True)
            del waiting[0]
    finally:
        for rank in waiting:
            comm.send(None, rank)
    return read_own_block(grid, field)


class _DistributedArray:
    """The global array, which rank 0 reads by gathering each box from the ranks that hold it."""

    dtype = np.dtype(np.float64)

    def __init__(self, comm: Comm, grid: Grid, local: Float64Array) -> None:
        self._comm, self._grid, self._block = comm, grid, local[grid.interior]
        self.shape = grid.shape

    def gather_box(self, box: Box) -> Any:
        mine = box_math.overlap(box, self._grid.slices)
        return self._comm.gather(mine and self._block[box_math.within(mine, self._grid.slices)])

    def __getitem__(self, box: Box) -> NDArray[Any]:
        self._comm.bcast([(part.start, part.stop) for part in box])
        cells = np.empty(box_math.shape_of(box))
        for rank, piece in enumerate(self.gather_box(box)):
            if theirs := box_math.overlap(box, self._grid.slices_of(rank)):
                cells[box_math.within(theirs, box)] = piece
        return cells


@contextlib.contextmanager
def readable_by_rank_0(comm: Comm, grid: Grid, local: Float64Array) -> Iterator[LazyArray | None]:
    """Give rank 0 the global array for the duration of a `with` block. Collective.

    The other ranks serve rank 0's reads until it leaves the block, and then get None.
    """
    distributed = _DistributedArray(comm, grid, local)
    if comm.rank:
        while (ends := comm.bcast(None)) is not None:
            distributed.gather_box(tuple(slice(*pair) for pair in ends))
        yield None
        return
    try:
        yield distributed
    finally:
        comm.bcast(None)
