"""The geometry of a grid: its blocks, and where each cell lies in the local arrays that hold it."""

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

Box = tuple[slice, ...]
Widths = tuple[int, int]

NO_BLOCK = -1
"""On every axis, the `coord` of a rank that a grid with `ranks=k` leaves out. It holds no cells."""
_NO_CELLS = slice(0, 0)


class Span(NamedTuple):
    """A range of cells along one axis, as slices of the source's and the destination's array."""

    source: slice
    target: slice
    ghost: bool = False


class Axis(NamedTuple):
    """One axis of a grid, cut into blocks at `edges`. A block is named by its `coord`.

    Local arrays have `halo` ghost cells on the (low, high) sides, of which an exchange fills
    `width`. On a `staggered` axis, a block also holds the first point of the next block.
    """

    edges: tuple[int, ...]
    periodic: bool
    halo: Widths
    width: Widths
    staggered: bool = False

    @property
    def block_count(self) -> int:
        return len(self.edges) - 1

    @property
    def cuts(self) -> tuple[int, ...]:
        """The cells of each block."""
        return tuple([high - low for low, high in itertools.pairwise(self.edges)])

    @property
    def length(self) -> int:
        """The number of points in the global array."""
        return self.edges[-1] + (self.staggered and not self.periodic)

    def block(self, coord: int) -> slice:
        """Return the global cells that a block holds, with the point that it shares."""
        if coord == NO_BLOCK:
            return _NO_CELLS
        return slice(self.edges[coord], self.edges[coord + 1] + self.staggered)

    def owned(self, coord: int) -> slice:
        """Return the global cells that a block owns. Every cell has one owner."""
        if coord == NO_BLOCK:
            return _NO_CELLS
        is_last = coord == self.block_count - 1
        return slice(self.edges[coord], self.length if is_last else self.edges[coord + 1])

    def local(self, coord: int, start: int, stop: int) -> slice:
        """Return where the global cells from `start` to `stop` lie in a block's local array."""
        origin = self.edges[coord] - self.halo[0]
        return slice(start - origin, stop - origin)

    def interior(self, coord: int) -> slice:
        """Return where a block lies in its local array."""
        low, block = self.halo[0], self.block(coord)
        return slice(low, low + block.stop - block.start)

    def with_filled_halo(self, coord: int) -> slice:
        """Return a block's place in its local array, with the halo that an exchange fills."""
        interior = self.interior(coord)
        return slice(interior.start - self.width[0], interior.stop + self.width[1])

    def owned_with_boundary(self, coord: int) -> list[Span]:
        """Return the cells that a block owns, and those of its halo past a non-periodic edge."""
        block, owned = self.block(coord), self.owned(coord)
        zones = [(block.start - self.width[0], 0), (owned.start, owned.stop)]
        zones.append((self.length, block.stop + self.width[1]))
        runs: list[tuple[int, int]] = []
        for start, stop in zones:
            if start < stop:
                runs.append((runs.pop()[0] if runs and runs[-1][1] == start else start, stop))
        return [Span(self.local(coord, *run), self.local(coord, *run)) for run in runs]

    def neighbor_coords(self, coord: int) -> list[int]:
        """Return, in order, a block and all the blocks with which it may exchange cells."""
        found, count, reach = {coord}, self.block_count, max(self.width) + self.staggered
        for step in -1, 1:
            other, between = coord + step, 0
            while between < reach and abs(other - coord) < count:
                if not (self.periodic or 0 <= other < count):
                    break
                other_coord = other % count
                found.add(other_coord)
                other += step
                between += self.edges[other_coord + 1] - self.edges[other_coord]
        return sorted(found)

    def local_spans(self, source: int, dest: int) -> list[Span]:
        """Return the cells of block `source` that the local array of block `dest` holds."""
        start, stop = self.edges[dest], self.edges[dest + 1] + self.staggered
        low, high = (start - self.width[0], start, True), (stop, stop + self.width[1], True)
        return self._overlaps(source, self, dest, (low, (start, stop, False), high))

    def interior_spans(self, source: int, other: "Axis", dest: int) -> list[Span]:
        """Return the cells of block `source` in the interior of block `dest` of `other`."""
        block = other.block(dest)
        return self._overlaps(source, other, dest, [(block.start, block.stop, False)])

    def _overlaps(
        self, source: int, other: "Axis", dest: int, zones: Sequence[tuple[int, int, bool]]
    ) -> list[Span]:
        """Return the cells that `source` owns in each zone, periodic images included.

        A zone is a (start, stop, ghost) of global cells in the local array of `dest`.
        """
        owned, n, spans = self.owned(source), self.length, []
        origin, dest_origin = self.edges[source] - self.halo[0], other.edges[dest] - other.halo[0]
        for start, stop, ghost in zones:
            for shift in range(start // n * n, stop, n) if other.periodic and n else [0]:
                first, end = owned.start + shift, owned.stop + shift
                if start < end and first < stop and start < stop and first < end:
                    low, high = max(start, first), min(stop, end)
                    cells = slice(low - shift - origin, high - shift - origin)
                    spans.append(Span(cells, slice(low - dest_origin, high - dest_origin), ghost))
        return spans

    def scatter_slices(self, coord: int, padded: bool) -> tuple[slice, Any]:
        """Return the local cells that a scatter fills, and their place in the global array.

        If `padded`, the global array includes an outer halo. The last block's shared point on a
        periodic axis is point 0, so its global cells are an array of indexes.
        """
        if coord == NO_BLOCK:
            return _NO_CELLS, _NO_CELLS
        block, (low, high) = self.block(coord), self.halo if padded else (0, 0)
        start, stop = block.start - low, min(block.stop, self.length) + high
        cells = slice(start + low, stop + low)
        if block.stop > self.length > 0:
            return self.local(coord, start, stop + 1), np.r_[cells, stop % self.length + low]
        return self.local(coord, start, stop), cells

    def gather_slices(self, coord: int, padded: bool) -> tuple[slice, slice]:
        """Return the local cells that a gather reads, and their place in the global array."""
        if coord == NO_BLOCK:
            return _NO_CELLS, _NO_CELLS
        owned, (low, high) = self.owned(coord), self.halo if padded else (0, 0)
        start = owned.start - low * (coord == 0)
        stop = owned.stop + high * (coord == self.block_count - 1)
        return self.local(coord, start, stop), slice(start + low, stop + low)


class Decomposition(NamedTuple):
    """A grid's division into blocks: its axes, and the `order` in which ranks fill the blocks."""

    axes: tuple[Axis, ...]
    order: Literal["C", "F"]

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple([axis.length for axis in self.axes])

    @property
    def dims(self) -> tuple[int, ...]:
        return tuple([axis.block_count for axis in self.axes])

    @property
    def strides(self) -> list[int]:
        """For each axis, the difference between the ranks of two adjacent blocks."""
        strides, step = [1], -1 if self.order == "C" else 1
        for axis in self.axes[::step][:-1]:
            strides.append(strides[-1] * axis.block_count)
        return strides[::step]

    def coords_of(self, rank: int) -> tuple[int, ...]:
        if rank >= math.prod(self.dims):
            return (NO_BLOCK,) * len(self.axes)
        pairs = zip(self.axes, self.strides, strict=True)
        return tuple([rank // stride % axis.block_count for axis, stride in pairs])

    def rank_at(self, coords: Sequence[int]) -> int:
        rank: int = sum(map(operator.mul, coords, self.strides))
        return rank

    def local_shape(self, rank: int) -> tuple[int, ...]:
        places = zip(self.axes, self.coords_of(rank), strict=True)
        return tuple([axis.interior(coord).stop + axis.halo[1] for axis, coord in places])

    def with_axis_values(self, name: str, values: Sequence[Any]) -> "Decomposition":
        """Return a copy in which the attribute `name` of each axis has a new value."""
        pairs = zip(self.axes, values, strict=True)
        return Decomposition(tuple(a._replace(**{name: value}) for a, value in pairs), self.order)


def rows_decomposition(counts: Iterable[int]) -> Decomposition:
    """Return the division of one axis in which each rank has so many rows."""
    return Decomposition((Axis((0, *itertools.accumulate(counts)), False, (0, 0), (0, 0)),), "C")
