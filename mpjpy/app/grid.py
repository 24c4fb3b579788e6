"""An array cut into one block for each rank, with periodic edges and a halo of one cell."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy import Comm


def choose_dims(shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    """Spread `size` ranks over as many axes as have room for them."""
    factors, factor = [], 2
    while size > 1:
        if size % factor:
            factor += 1
        else:
            factors.append(factor)
            size //= factor
    dims = [1] * len(shape)
    for factor in reversed(factors):
        merits = [(n >= d * factor, -d, n) for n, d in zip(shape, dims, strict=True)]
        dims[merits.index(max(merits))] *= factor
    return tuple(dims)


def _part(length: int, parts: int, index: int) -> slice:
    each, extra = divmod(length, parts)
    return slice(index * each + min(index, extra), (index + 1) * each + min(index + 1, extra))


class Grid:
    """Blocks are cut as `np.array_split` cuts, and ranks fill `dims` in C order."""

    def __init__(self, comm: Comm, shape: tuple[int, ...]) -> None:
        self._comm = comm
        self._shape = shape
        self.dims = choose_dims(shape, comm.size)
        self.coords = self._coords_of(comm.rank)
        self.slices = self._slices_of(comm.rank)
        self.local_shape = tuple(part.stop - part.start + 2 for part in self.slices)
        self.interior = (slice(1, -1),) * len(shape)
        self.neighbors = [(self._beside(a, -1), self._beside(a, 1)) for a in range(len(shape))]

    def _coords_of(self, rank: int) -> tuple[int, ...]:
        return tuple(map(int, np.unravel_index(rank, self.dims)))

    def _slices_of(self, rank: int) -> tuple[slice, ...]:
        return tuple(map(_part, self._shape, self.dims, self._coords_of(rank)))

    def _beside(self, axis: int, step: int) -> int:
        coords = list(self.coords)
        # Empty blocks come last on an axis, and the ring closes before them.
        coords[axis] = (coords[axis] + step) % min(self.dims[axis], self._shape[axis])
        return int(np.ravel_multi_index(coords, self.dims))

    def scatter(self, array: NDArray[Any] | None) -> NDArray[Any]:
        """Return this rank's block of rank 0's array, with zeroed halos. Others pass None."""
        if array is None:
            return np.pad(self._comm.recv(0), 1)
        for rank in range(1, self._comm.size):
            self._comm.send(array[self._slices_of(rank)], rank)
        return np.pad(array[self.slices], 1)

    def exchange(self, local: NDArray[Any]) -> None:
        """Fill the halos. Each axis passes on the halos of those before it, which fills corners."""
        if not local[self.interior].size:
            return
        for axis, (low, high) in enumerate(self.neighbors):
            faces = np.moveaxis(local, axis, 0)
            self._comm.sendrecv(faces[1:2], low, high, out=faces[-1:])
            self._comm.sendrecv(faces[-2:-1], high, low, out=faces[:1])

    def gather(self, local: NDArray[Any]) -> NDArray[Any] | None:
        """Return the whole array on rank 0, and None elsewhere."""
        if self._comm.rank:
            self._comm.send(local[self.interior], 0)
            return None
        array = np.empty(self._shape, local.dtype)
        array[self.slices] = local[self.interior]
        for rank in range(1, self._comm.size):
            self._comm.recv(rank, out=array[self._slices_of(rank)])
        return array
