"""Selections of an array's elements by their positions in its logical C order.

A selection is checked against the array's length when it is made, so a copy cannot fail halfway.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from operator import index
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpjpy.arena import message_arena
from mpjpy.kernels import Element, Layout
from mpjpy.memory.sizes import checked_size
from mpjpy.selections import host_indexes

_BATCH = 1 << 16

_Piece = tuple[Layout, int, int]
"""A layout, and the first element and the number of elements to take from it."""


class ElementPositions(ABC):
    """A sequence of `count` positions, all inside the array that it was made for."""

    count: int

    @abstractmethod
    def between(self, start: int, stop: int) -> NDArray[np.intp]:
        """Return the positions from the `start`th to before the `stop`th."""

    @abstractmethod
    def _pieces(self, array: NDArray[Any], element: Element) -> Iterable[_Piece]: ...

    def pack(self, array: NDArray[Any], element: Element, target: memoryview) -> None:
        """Copy the selected elements of `array` into `target`, which they fill exactly."""
        if _overlap(array, target):
            staged = memoryview(message_arena.take(len(target)))
            self.pack(array, element, staged)
            target[:] = staged
        elif target:
            for layout, first, count in self._pieces(array, element):
                layout.pack(target[: count * element.nbytes], first * element.nbytes)
                target = target[count * element.nbytes :]

    def unpack(self, array: NDArray[Any], element: Element, source: memoryview) -> None:
        """Copy all of `source` into the selected elements of `array`; the last write wins."""
        if _overlap(array, source):
            staged = memoryview(message_arena.take(len(source)))
            staged[:] = source
            source = staged
        if source:
            for layout, first, count in self._pieces(array, element):
                layout.unpack(source[: count * element.nbytes], first * element.nbytes)
                source = source[count * element.nbytes :]

    def _pieces_by_address(self, array: NDArray[Any], element: Element) -> Iterator[_Piece]:
        """Address each element by itself, in bounded batches, where no single stride fits."""
        for start in range(0, self.count, _BATCH):
            rest = self.between(start, min(start + _BATCH, self.count))
            offsets = _offsets(rest, array.shape, array.strides)
            layout = Layout(array, array.ctypes.data, offsets.shape, (1,), element, 0, offsets)
            yield layout, 0, len(offsets)


class ConsecutivePositions(ElementPositions):
    """The positions of `count` elements from `offset` on. With None, of all that follow."""

    def __init__(self, length: int, offset: int, count: int | None) -> None:
        self._offset = offset = index(offset)
        self.count = max(length - offset, 0) if count is None else checked_size(count, "count")
        if not 0 <= offset <= length - self.count:
            raise IndexError(
                f"{self.count} elements from offset {offset} are out of bounds "
                f"for {length} elements"
            )

    def between(self, start: int, stop: int) -> NDArray[np.intp]:
        return np.arange(self._offset + start, self._offset + stop, dtype=np.intp)

    def _pieces(self, array: NDArray[Any], element: Element) -> Iterable[_Piece]:
        layout = Layout(array, array.ctypes.data, array.shape, array.strides, element)
        return [(layout, self._offset, self.count)]


class IndexedPositions(ElementPositions):
    """The positions in `indexes`, none of which may be negative."""

    def __init__(self, length: int, indexes: ArrayLike) -> None:
        # The kernels trust these, and a scatter could overwrite the caller's own copy.
        picked = np.array(host_indexes(indexes, "the indexes"))
        if picked.ndim != 1:
            raise ValueError(f"expected 1-D indexes, but got the shape {picked.shape}")
        if picked.size:
            if picked.dtype.kind not in "iu":
                raise IndexError(f"expected integer indexes, but got {picked.dtype}")
            _check_bounds(int(picked.min()), int(picked.max()), length)
        self._indexes = picked.astype(np.intp, copy=False)
        self.count = picked.size

    def between(self, start: int, stop: int) -> NDArray[np.intp]:
        return self._indexes[start:stop]

    def _pieces(self, array: NDArray[Any], element: Element) -> Iterable[_Piece]:
        step = _single_stride(array)
        if step is None:
            return self._pieces_by_address(array, element)
        layout = Layout(array, array.ctypes.data, (self.count,), (step,), element, 0, self._indexes)
        return [(layout, 0, self.count)]


class StridedPositions(ElementPositions):
    """The positions `offset + sum(i[d] * strides[d])`, the last index varying fastest."""

    def __init__(
        self, length: int, offset: int, extents: Iterable[int], strides: Iterable[int]
    ) -> None:
        extents = [checked_size(extent, "an extent") for extent in extents]
        strides = [index(stride) for stride in strides]
        if len(extents) != len(strides):
            raise ValueError(
                f"expected a stride for each extent, but got {len(extents)} extents "
                f"and {len(strides)} strides"
            )
        self._offset = index(offset)
        self._extents = [extent for extent in extents if extent > 1]
        self._strides = [step for step, extent in zip(strides, extents, strict=True) if extent > 1]
        self.count = math.prod(extents)
        if self.count:
            spans = [(extent - 1) * step for extent, step in zip(extents, strides, strict=True)]
            lowest = self._offset + sum(span for span in spans if span < 0)
            highest = self._offset + sum(span for span in spans if span > 0)
            _check_bounds(lowest, highest, length)

    def between(self, start: int, stop: int) -> NDArray[np.intp]:
        numbers = np.arange(start, stop, dtype=np.intp)
        return _offsets(numbers, self._extents, self._strides) + self._offset

    def _pieces(self, array: NDArray[Any], element: Element) -> Iterable[_Piece]:
        step = _single_stride(array)
        if step is None:
            return self._pieces_by_address(array, element)
        address = array.ctypes.data + self._offset * step
        strides = [stride * step for stride in self._strides]
        return [(Layout(array, address, self._extents, strides, element), 0, self.count)]


def _check_bounds(lowest: int, highest: int, length: int) -> None:
    if lowest < 0 or highest >= length:
        wrong = lowest if lowest < 0 else highest
        raise IndexError(f"index {wrong} is out of bounds for {length} elements")


def _overlap(array: NDArray[Any], memory: memoryview) -> bool:
    return bool(memory) and np.may_share_memory(array, np.frombuffer(memory, np.uint8))


def _single_stride(array: NDArray[Any]) -> int | None:
    """Return the bytes from each element to the next in C order, if that is always the same."""
    axes = [axis for axis in zip(array.shape, array.strides, strict=True) if axis[0] > 1]
    step = expected = axes[-1][1] if axes else array.itemsize
    for extent, stride in reversed(axes):
        if stride != expected:
            return None
        expected *= extent
    return step


def _offsets(
    numbers: NDArray[np.intp], extents: Sequence[int], weights: Sequence[int]
) -> NDArray[np.intp]:
    """Split each number into its index on each axis, and sum those times `weights`."""
    total = np.zeros(len(numbers), np.intp)
    for extent, weight in zip(reversed(extents), reversed(weights), strict=True):
        numbers, digits = np.divmod(numbers, extent)
        total += digits * weight
    return total
