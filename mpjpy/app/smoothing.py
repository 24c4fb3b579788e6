"""The arithmetic. A cell's result depends only on its box, to the bit, however the array is cut.

Along each axis in turn a cell becomes (low + middle) + high, and the last sum is divided by the
number of cells in the box. Each operation is a NumPy call of its own, so that no compiler can fuse
or reorder them.
"""

import functools
import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.decomposition import box_math

Float64Array = NDArray[np.float64]
_Sum = tuple[Float64Array, Float64Array, Float64Array, Float64Array]

# A power of two, so that scaling is exact, and above 3**4, so that no scaled box overflows.
_HEADROOM = 128.0
# A tile's two arrays of sums stay in the processor's cache.
_TILE_CELLS = 1 << 16
# On a shorter axis that is not cut, a halo would be much of the array. Such an axis has none, and
# the sums at its ends wrap around.
_SHORTEST_WITH_HALO = 16
_CACHE_LINE = 64
_BUFFER_CELLS = 128


@np.errstate(over="ignore", invalid="ignore")
def as_float64(array: NDArray[Any]) -> Float64Array:
    """Return the array in native float64 and C order: itself, if it is so already."""
    return np.ascontiguousarray(array, np.float64)


def halos(shape: Sequence[int], dims: Sequence[int]) -> tuple[int, ...]:
    """Return the width of the halo on each axis, for an array cut into `dims` blocks."""
    pairs = zip(shape, dims, strict=True)
    return tuple(int(parts > 1 or length >= _SHORTEST_WITH_HALO) for length, parts in pairs)


def _tile_lengths(shape: Sequence[int], halo: Sequence[int]) -> list[int]:
    # A cut across the first axis repeats no sum, and one across the last shortens NumPy's loops.
    shortest = [1, *[8] * (len(shape) - 2), 512][: len(shape)]
    lengths = [max(length, 1) for length in shape]
    for axis, least in enumerate(shortest):
        if halo[axis] and (excess := math.prod(lengths) / _TILE_CELLS) > 1:
            parts = math.ceil(min(excess, lengths[axis] / least))
            lengths[axis] = math.ceil(lengths[axis] / parts)
    return lengths


def _aligned(count: int, first: int) -> Float64Array:
    """Return zeros whose item `first` starts a cache line, as stores across two lines are slow."""
    cells = np.zeros(count + _CACHE_LINE // 8)
    return cells[-(cells.ctypes.data + 8 * first) % _CACHE_LINE // 8 :][:count]


def _wrapped_ends(cells: Float64Array, axis: int, out: Float64Array) -> list[_Sum]:
    def plane(array: Float64Array, index: int) -> Float64Array:
        return array[(*[slice(None)] * axis, index % array.shape[axis], ...)]

    return [
        (plane(cells, end - 1), plane(cells, end), plane(cells, end + 1), plane(out, end))
        for end in (0, -1)
    ]


def _add(sums: Iterable[_Sum]) -> None:
    for low, middle, high, out in sums:
        np.add(low, middle, out)
        np.add(out, high, out)


class _Tile:
    """The buffers and views that sum the boxes in tiles of one shape.

    Each axis reads one of the two `scratch` arrays, and writes the other.
    """

    def __init__(
        self, padded: tuple[int, ...], halo: Sequence[int], scratch: list[Float64Array]
    ) -> None:
        shape = (padded[0] - 2 * halo[0], *padded[1:])
        size, self._wraps = math.prod(shape), not halo[0]
        flat, spare = (cells[:size] for cells in scratch)
        self._first = flat.reshape(shape)
        self._later: list[_Sum] = []
        unused = 0
        for axis in range(1, len(shape)):
            # One long loop over the flat cells. What it leaves at the ends of the axis is unused.
            gap = math.prod(shape[axis + 1 :])
            self._later.append((flat[: -2 * gap], flat[gap:-gap], flat[2 * gap :], spare[gap:-gap]))
            if not halo[axis]:
                self._later += _wrapped_ends(flat.reshape(shape), axis, spare.reshape(shape))
            flat, spare, unused = spare, flat, unused + gap * halo[axis]
        inner = [slice(1, -1) if width else slice(None) for width in halo[1:]]
        self._sums, self._span = flat.reshape(shape)[:, *inner], flat[unused : size - unused]

    def _box_sums(self, cells: Float64Array) -> Float64Array:
        out = self._first[1:-1] if self._wraps else self._first
        _add([(cells[:-2], cells[1:-1], cells[2:], out)])
        if self._wraps:
            _add(_wrapped_ends(cells, 0, self._first))
        _add(self._later)
        return self._sums

    def write_means(self, cells: Float64Array, means: Float64Array) -> None:
        count = float(3**cells.ndim)
        np.divide(self._box_sums(cells), count, means)
        if not np.isfinite(self._span).all():
            # A sum can overflow where the mean does not.
            scaled = self._box_sums(cells / _HEADROOM) / count * _HEADROOM
            np.copyto(means, scaled, where=~np.isfinite(means))
            # Which NaN comes out of NaN + NaN varies with the processor and with NumPy's loop.
            means[np.isnan(means)] = np.nan


class Smoother:
    """An array, `cells`, that is smoothed step by step. Each axis has a halo of 0 or 1 cells."""

    def __init__(self, cells: Float64Array, halo: Sequence[int]) -> None:
        self.cells, self._next = cells, np.zeros(cells.shape)
        shape = [length - 2 * width for length, width in zip(cells.shape, halo, strict=True)]
        lengths = _tile_lengths(shape, halo)
        size = math.prod(n + 2 * width for n, width in zip(lengths, halo, strict=True))
        scratch = [_aligned(size, 0), _aligned(size, 1)]
        self._tile = functools.cache(lambda padded: _Tile(padded, halo, scratch))
        self._boxes = [
            (
                tuple(slice(p.start, p.stop + 2 * w) for p, w in zip(box, halo, strict=True)),
                tuple(slice(p.start + w, p.stop + w) for p, w in zip(box, halo, strict=True)),
            )
            for box in box_math.tiles(box_math.whole(shape), lengths)
        ]

    @np.errstate(over="ignore", under="ignore", invalid="ignore")
    def step(self) -> None:
        """Make `cells` the means of the boxes. Its halos must be filled before each step."""
        # With its usual buffer, NumPy copies the rows of a tile together before it adds them.
        usual = np.setbufsize(_BUFFER_CELLS)
        try:
            for padded, inner in self._boxes:
                cells = self.cells[padded]
                self._tile(cells.shape).write_means(cells, self._next[inner])
        finally:
            np.setbufsize(usual)
        self.cells, self._next = self._next, self.cells


def smooth_alone(array: NDArray[Any], steps: int) -> Float64Array:
    """Do the whole job on one rank, with no messages."""
    halo = halos(array.shape, [1] * array.ndim)
    smoother = Smoother(np.pad(as_float64(array), [(width, width) for width in halo]), halo)
    # This frees the array if the caller has kept no reference to it.
    del array
    for _ in range(steps):
        for axis in np.flatnonzero(halo):
            planes = np.moveaxis(smoother.cells, axis, 0)
            planes[0], planes[-1] = planes[-2], planes[1]
        smoother.step()
    return smoother.cells[tuple(slice(1, -1) if width else slice(None) for width in halo)]


def count_mismatches(result: Float64Array, expected: Float64Array) -> int:
    """Count the cells that differ in any bit."""
    return int(np.count_nonzero(result.view(np.uint64) != expected.view(np.uint64)))
