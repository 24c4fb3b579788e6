"""The boxes and functions that an Exchange selects by, and the strided views that they give."""

import mmap
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mpjpy.decomposition.fields import FIRST_AXES, Array, Field
from mpjpy.plans._plans import distance, view_into
from mpjpy.plans.closures import with_fixed_variables
from mpjpy.plans.row_selections import checked_slice, slice_count

_SHORTEST_MAPPING = 1 << 16  # fewer bytes are faster to clear than to map


class StridedView(NamedTuple):
    """The layout of a view, which applies to every field of one dtype, shape and strides.

    The view starts `offset` bytes from the field's first cell.
    """

    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    offset: int = 0
    why_read_only: str = ""
    """The error for a receive into this view, empty if it can be written."""

    @classmethod
    def of(cls, field: Field) -> "StridedView":
        return cls(field.dtype, field.shape, field.strides)

    def byte_range(self) -> range:
        """Return the offsets from the view's lowest byte to its highest."""
        if 0 in self.shape:
            return range(0)
        low, high = self.offset, self.offset + self.dtype.itemsize
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if stride < 0:
                low += stride * (extent - 1)
            else:
                high += stride * (extent - 1)
        return range(low, high)

    def may_overlap_itself(self) -> bool:
        """Return False if each stride steps past all the bytes that the smaller strides span."""
        spanned = self.dtype.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < spanned:
                return 0 not in self.shape
            spanned += stride * (extent - 1)
        return False

    def onto(self, field: Field) -> Field:
        """Return this view of `field`."""
        if not isinstance(field, np.ndarray):
            attributes: Any = {"dtype": self.dtype, "shape": self.shape, "strides": self.strides}
            return replace(field, offset=field.offset + self.offset, **attributes)
        # Equal dtypes may differ in their metadata.
        dtype = field.dtype if field.dtype == self.dtype else self.dtype
        return view_into(field, dtype, self.shape, self.strides, self.offset)


def zeros_with_layout(layout: StridedView) -> Array:
    """Return read-only zeros with the layout of a field. Large ones take only addresses.

    A user's function is called on these zeros. So it can neither change a field nor depend on its
    values, and it also serves fields on a device.
    """
    span = layout.byte_range()
    memory: Any = (
        bytes(len(span) or 1)
        if len(span) < _SHORTEST_MAPPING
        else mmap.mmap(-1, len(span), mmap.MAP_PRIVATE, mmap.PROT_READ)
    )
    return np.ndarray(layout.shape, layout.dtype, memory, -span.start, layout.strides)


class FunctionSelection:
    """A selection that is given as a function, which returns a view of a field."""

    extents: tuple[int | None, ...] = ()
    """What is known of the shape without a field: its first axes, with None for an open one."""

    def __init__(self, function: Callable[[Array], Any], where: str) -> None:
        self._function, self._where = with_fixed_variables(function), where

    def resolve(self, zeros: Array) -> StridedView:
        """Return the view that the function selects of `zeros_with_layout`."""
        try:
            array = self._function(zeros.view())
        except Exception as error:
            error.add_note(f"in {self._where}, for a field of {zeros.dtype} {zeros.shape}")
            raise
        if type(array) is not np.ndarray:
            raise TypeError(
                f"{self._where} returned a {type(array).__name__}; expected a view of its "
                "argument, such as f[1:3, ::-1], or f[1, 2, ...] for one cell"
            )
        view = _layout_in(zeros, array)
        inner, outer = view.byte_range(), StridedView.of(zeros).byte_range()
        if inner and not outer.start <= inner.start <= inner.stop <= outer.stop:
            raise ValueError(
                f"{self._where} returned a copy, or a view of something else than its argument, a "
                f"field of shape {zeros.shape} and strides {zeros.strides}. Slices and transposes "
                "give views; index lists, masks and arithmetic give copies, and reshape may"
            )
        return self._marked_if_overlapping(view)

    def _marked_if_overlapping(self, view: StridedView) -> StridedView:
        if view.may_overlap_itself():
            why_read_only = (
                f"{self._where} returned a view whose cells overlap, so it can only be read"
            )
            return view._replace(why_read_only=why_read_only)
        return view


class BoxSelection(FunctionSelection):
    """A tuple of slices, perhaps with integers and `...`. A slice past the end is an error."""

    def __init__(self, given: tuple[Any, ...], where: str) -> None:
        entries = [_checked_entry(entry, where) for entry in given]
        if entries.count(...) > 1:
            raise IndexError(f"{where} has more than one `...`")
        if ... not in entries:
            entries.append(...)
        self._index, self._where = tuple(entries), where
        dots = entries.index(...)
        self._by_axis = dict(enumerate(entries[:dots]))
        self._by_axis.update(enumerate(entries[dots + 1 :], dots + 1 - len(entries)))
        self.extents = tuple([slice_count(each) for each in entries[:dots] if type(each) is slice])

    def resolve(self, zeros: Array) -> StridedView:
        if len(self._by_axis) > zeros.ndim:
            raise IndexError(
                f"{self._where} has {len(self._by_axis)} axes; the field has shape {zeros.shape}"
            )
        for axis, entry in self._by_axis.items():
            if not _fits(entry, zeros.shape[axis]):
                raise IndexError(
                    f"{self._where}: {entry} is outside axis {axis % zeros.ndim} of a field of "
                    f"shape {zeros.shape}{FIRST_AXES * (zeros.ndim > len(self._by_axis))}"
                )
        return self._marked_if_overlapping(_layout_in(zeros, zeros[self._index]))


def _layout_in(zeros: Array, view: Array) -> StridedView:
    view = view if view.ndim else view.reshape(1)
    offset = distance(zeros, view) if view.size else 0
    return StridedView(view.dtype, view.shape, view.strides, offset)


def _checked_entry(entry: Any, where: str) -> Any:
    if isinstance(entry, slice):
        return checked_slice(entry, f"an entry of {where}")
    if entry is ...:
        return entry
    if type(entry) is int or (isinstance(entry, int | np.integer) and not isinstance(entry, bool)):
        return int(entry)
    raise IndexError(f"{where} must hold slices, integers or `...`, but holds {entry!r}")


def _fits(entry: slice | int, length: int) -> bool:
    if not isinstance(entry, slice):
        return -length <= entry < length
    if (count := slice_count(entry)) is not None:
        return count == len(range(length)[entry])
    backwards = (entry.step or 1) < 0
    bounds = (bound for bound in (entry.start, entry.stop) if bound is not None)
    return all(-length <= bound + backwards <= length for bound in bounds)
