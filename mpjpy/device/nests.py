"""Reduces a selection to the loop nests that a device's copy kernel runs."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mpjpy.selections import DeviceArray

WIDEST = 16


class Loop(NamedTuple):
    """Turn i is at `i * stride` or `indexes[i] * stride` in memory, and `i * step` when packed."""

    extent: int
    stride: int
    step: int
    indexed: bool = False


class Nest(NamedTuple):
    """Copies words of `width` bytes. Offsets, strides and steps are in bytes."""

    width: int
    offset: int
    packed_offset: int
    loops: list[Loop]
    """The innermost first."""

    @property
    def words(self) -> int:
        return math.prod(loop.extent for loop in self.loops)

    @property
    def nbytes(self) -> int:
        return self.words * self.width

    @property
    def contiguous(self) -> bool:
        """Whether the words follow one another on both sides."""
        return all(loop == Loop(loop.extent, self.width, self.width) for loop in self.loops)


def nest_of(selection: DeviceArray, start: int, length: int, most: int = WIDEST) -> Nest:
    """Return the nest for bytes `start` to `start + length` of every element.

    Its words are as wide as the alignment of everything allows, up to `most`.
    """
    loops, step = [Loop(length, 1, 1)], selection.dtype.itemsize
    for axis in reversed(range(selection.ndim)):
        loop = Loop(selection.shape[axis], selection.strides[axis], step, axis == selection.axis)
        inner, step = loops[-1], step * loop.extent
        follows = (loop.stride, loop.step) == (
            inner.stride * inner.extent,
            inner.step * inner.extent,
        )
        if follows and not (loop.indexed or inner.indexed):
            loops[-1] = inner._replace(extent=inner.extent * loop.extent)
        elif loop.extent > 1 or loop.indexed:
            loops.append(loop)
    run, *outer = loops
    spacings = [spacing for loop in outer for spacing in (loop.stride, loop.step)]
    width = math.gcd(most, selection.offset, start, run.extent, *spacings)
    words = [Loop(run.extent // width, width, width)] if run.extent > width else []
    return Nest(width, selection.offset + start, start, words + outer)


def value_runs(dtype: np.dtype[Any]) -> list[tuple[int, int]]:
    """Return the (start, length) of each stretch of an element that is not padding."""
    runs: list[tuple[int, int]] = []
    for start, length in sorted(_values(dtype, 0)):
        if runs and start <= sum(runs[-1]):
            runs[-1] = (runs[-1][0], max(sum(runs[-1]), start + length) - runs[-1][0])
        elif length:
            runs.append((start, length))
    return runs


def _values(dtype: np.dtype[Any], start: int) -> Iterator[tuple[int, int]]:
    if dtype.base.fields is None:
        yield start, dtype.itemsize
    elif dtype.base.itemsize:
        for record in range(start, start + dtype.itemsize, dtype.base.itemsize):
            for field, offset, *_ in dtype.base.fields.values():
                yield from _values(field, record + offset)
