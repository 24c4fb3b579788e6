"""An array cut into one block for each rank, with halos."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from mpjpy.codec import assign, deliver, prepare
from mpjpy.collectives import checked_root
from mpjpy.comm import Comm, collective
from mpjpy.engine import PROC_NULL
from mpjpy.patterns._plans import GridSteps
from mpjpy.patterns.fields import Array, Field, check_comm, check_shape, checked_fields
from mpjpy.patterns.halos import Axis, Box, choose_dims, plan_rounds, rank_at
from mpjpy.patterns.rounds import Rounds, Step
from mpjpy.selections import array_or_device, as_array, fetched


class Grid(GridSteps):
    """A global array of `shape`, cut into one block for each rank of `comm`. Collective.

    `dims` is the number of blocks along each axis; by default the ranks spread evenly. Blocks are
    cut as `np.array_split` cuts, and ranks fill `dims` in C order. `periodic` and `halo`, the
    number of ghost cells on each side of a block, take one value or one for each axis.
    """

    shape: tuple[int, ...]
    """The shape of the global array."""
    dims: tuple[int, ...]
    """The number of blocks along each axis."""
    periodic: tuple[bool, ...]
    """Whether each axis wraps around."""
    halo: tuple[int, ...]
    """The number of ghost cells on either side of a block, for each axis."""
    coords: tuple[int, ...]
    """The position of this rank's block in `dims`."""
    neighbors: tuple[tuple[int, int], ...]
    """The (low, high) ranks beside this one for each axis; PROC_NULL past a non-periodic edge."""
    slices: Box
    """This rank's block of the global array."""
    local_shape: tuple[int, ...]
    """The shape of the block with its halos."""
    interior: Box
    """The slices of a local array that leave out the halos."""

    def __init__(
        self,
        comm: Comm,
        shape: int | Sequence[int],
        *,
        dims: Sequence[int] | None = None,
        periodic: bool | Sequence[bool] = False,
        halo: int | Sequence[int] = 0,
        timeout: float | None = None,
    ) -> None:
        check_comm(comm)
        with collective(comm, "Grid", timeout) as call:
            self.shape = _counts("shape", shape, np.size(shape))
            ndim = len(self.shape)
            if not ndim:
                raise ValueError("shape is empty; a grid needs at least one axis")
            self.dims = _checked_dims(dims, self.shape, comm.size)
            self.periodic = _flags("periodic", periodic, ndim)
            self.halo = _counts("halo", halo, ndim)
            self._cut = (self.shape, "dims=", self.dims)
            call.agree((*self._cut, "periodic=", self.periodic, "halo=", self.halo))
        self._comm = comm
        self._open(comm)
        self._axes = axes = tuple(map(Axis, self.shape, self.dims, self.periodic, self.halo))
        self.coords = tuple(map(int, np.unravel_index(comm.rank, self.dims)))
        self.neighbors = tuple((self._beside(n, -1), self._beside(n, 1)) for n in range(ndim))
        self.slices = tuple(map(Axis.block, axes, self.coords))
        self.interior = tuple(map(Axis.interior, axes, self.coords))
        self.local_shape = tuple(part.stop + part.start for part in self.interior)
        self._routes = [plan_rounds(axes, self.coords, corners) for corners in (False, True)]

    def empty(self, dtype: DTypeLike = np.float64) -> Array:
        """Return an uninitialised array of `local_shape`."""
        return np.empty(self.local_shape, dtype)

    def scatter(
        self, array: Any, root: int = 0, *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return this rank's block of the root's `array`, with zeroed halos. Collective.

        The other ranks pass None. The array may have extra trailing axes.
        """
        with collective(self._comm, "Grid.scatter", timeout) as call:
            root, sample, sends = checked_root(root, self._comm.size), None, []
            prepare(out)
            if self._comm.rank == root:
                array = as_array(fetched(array, "the root's array"), "the root's array")
                check_shape(array, self.shape, "the root's array")
                sample = self._sample(array)
                sends = list(self._blocks(array))
            signature = (*self._cut, "root=", root)
            sample = call.agree(signature, sample, lambda low, high: high if low is None else low)
            local = np.zeros(self.local_shape + sample.shape[1:], sample.dtype)
            call.exchange(sends, [(root, local[self.interior])])
        return deliver(local, out)

    def gather(
        self, local: Any, root: int = 0, *, out: Any = None, timeout: float | None = None
    ) -> Any:
        """Return the global array, without halos, on the root, and None elsewhere. Collective."""
        with collective(self._comm, "Grid.gather", timeout) as call:
            root, array, receives = checked_root(root, self._comm.size), None, []
            local = array_or_device(local, "local")
            check_shape(local, self.local_shape, "local")
            block = fetched(local[self.interior], "local")
            sample = self._sample(block)
            cell = sample.shape[1:]
            if self._comm.rank == root:
                prepare(out)
                array = np.empty(self.shape + cell, sample.dtype)
                receives = list(self._blocks(array))
            call.agree((*self._cut, sample.dtype, "trailing axes=", cell, "root=", root))
            call.exchange([(root, block)], receives)
        return None if array is None else deliver(array, out)

    def _checked(self, step: Step, fields: Sequence[Any]) -> list[Field]:
        return checked_fields(fields, self.local_shape)

    def _takers(self, step: Step) -> list[int]:
        return [rank for rank, _ in self._routes[step.corners][1].sends]

    def _rounds(self, step: Step, operands: Sequence[Field], count: int) -> Rounds:
        rounds, (wraps, last) = Rounds(step, operands, count), self._routes[step.corners]
        for pairs in wraps:
            sources, targets = zip(*pairs, strict=True)
            rounds.copies.append((rounds.boxes(sources), rounds.boxes(targets)))
        for rank, boxes in last.sends:
            rounds.send(rank, rounds.boxes(boxes))
        for rank, boxes in last.receives:
            rounds.receive(rank, rounds.boxes(boxes))
        return rounds

    def _beside(self, number: int, step: int) -> int:
        axis, coords = self._axes[number], list(self.coords)
        coords[number] += step
        if not (axis.periodic or 0 <= coords[number] < axis.parts):
            return PROC_NULL
        coords[number] %= axis.parts
        return rank_at(self._axes, coords)

    def _blocks(self, array: Array) -> Iterator[tuple[int, Array]]:
        cuts = [map(axis.block, range(axis.parts)) for axis in self._axes]
        return enumerate(array[box] for box in itertools.product(*cuts))

    def _sample(self, array: Array) -> Array:
        """Return no cells of `array`, in the dtype that they have after a journey."""
        sample: Array = assign(np.empty((0, *array.shape[len(self.shape) :]), array.dtype))
        return sample

    def __repr__(self) -> str:
        return f"<Grid {self.shape}: block {self.coords} of {self.dims}, halo {self.halo}>"


def _per_axis(name: str, given: Any, ndim: int) -> tuple[Any, ...]:
    values = tuple(given) if np.iterable(given) else (given,) * ndim
    if len(values) != ndim:
        raise ValueError(f"{name} must have one value for each of {ndim} axes, but is {given!r}")
    return values


def _counts(name: str, given: Any, ndim: int) -> tuple[int, ...]:
    values = _per_axis(name, given, ndim)
    if not all(isinstance(value, int | np.integer) and value >= 0 for value in values):
        raise ValueError(f"{name} must hold whole numbers, 0 or more, but is {given!r}")
    return tuple(map(int, values))


def _flags(name: str, given: Any, ndim: int) -> tuple[bool, ...]:
    values = _per_axis(name, given, ndim)
    if not all(np.isscalar(value) and value in (False, True) for value in values):
        raise ValueError(f"{name} must hold True or False, but is {given!r}")
    return tuple(map(bool, values))


def _checked_dims(given: Any, shape: tuple[int, ...], size: int) -> tuple[int, ...]:
    if given is None:
        return choose_dims(shape, size)
    dims = _counts("dims", given, len(shape))
    if math.prod(dims) != size:
        raise ValueError(f"dims {dims} make {math.prod(dims)} blocks, but there are {size} ranks")
    return dims
