"""The rows that an Exchange selects: checked when given, and resolved for a field's length."""

import operator
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.decomposition.fields import FIRST_AXES, Array
from mpjpy.plans._plans import plain_rows
from mpjpy.selections import Indexed, host_indexes

RowKey = slice | NDArray[np.intp]


class RowSelection:
    """A slice, indexes or a mask of rows, checked as far as it can be without a field.

    `extents` has their count. That is None for a slice, such as `5:`, whose size depends on the
    length of the field.
    """

    __slots__ = ("_fixed", "_given", "_needed", "_where", "extents")

    def __init__(self, selection: Any, where: str) -> None:
        self._where = where
        self._given: slice | Array
        self.extents: tuple[int | None, ...]
        # The rows are `_fixed` in any field that has `_needed` rows or more.
        self._fixed: RowKey | None = None
        if isinstance(selection, slice):
            self._given = checked_slice(selection, where)
            self.extents = (slice_count(self._given),)
        elif rows := plain_rows(selection):
            self._given, self._fixed, self._needed = rows
            self.extents = (len(rows[0]),)
        else:
            is_plain = type(selection) is list or type(selection) is np.ndarray
            given = selection if is_plain else host_indexes(selection, where)
            self._given = np.array(given, subok=True)
            length = self._given.size if self._given.dtype.kind == "b" else sys.maxsize
            self.extents = (len(self._positions(self._given, length)),)

    def resolve(self, length: int) -> RowKey:
        """Return the rows in a field of `length`, as a slice if possible, which is faster."""
        if self._fixed is not None and length >= self._needed:
            return self._fixed
        if isinstance(self._given, slice):
            if self.extents[0] not in (None, len(range(length)[self._given])):
                raise IndexError(
                    f"{self._where}, {self._given}, is outside {length} rows{FIRST_AXES}"
                )
            return self._given
        rows = plain_rows(self._positions(self._given, length, FIRST_AXES))
        assert rows is not None
        return rows[1]

    def _positions(self, given: Array, length: int, cure: str = "") -> NDArray[np.intp]:
        try:
            return Indexed(np.empty((length, 0), bool), given).indexes
        except IndexError as error:
            raise IndexError(f"{self._where}: {error}{cure}") from None


def checked_slice(given: slice, where: str) -> slice:
    try:
        start = None if given.start is None else operator.index(given.start)
        stop = None if given.stop is None else operator.index(given.stop)
        step = None if given.step is None else operator.index(given.step)
    except TypeError:
        raise IndexError(f"{where} must be a slice of integers, but is {given}") from None
    if step == 0:
        raise ValueError(f"{where} is a slice whose step is 0")
    return slice(start, stop, step)


def slice_count(rows: slice) -> int | None:
    """Return the size that a slice has in every field that is long enough, if there is one."""
    start, stop, step = rows.start, rows.stop, rows.step or 1
    starts_from_end = step < 0 if start is None else start < 0
    stops_from_end = step > 0 if stop is None else stop < 0
    if starts_from_end != stops_from_end:
        return None
    return len(range(abs(start or 0) + abs(stop or 0) + 1)[rows])
