"""Arrays of any library on any device: DLPack copies them to the host, the array API back."""

import contextlib
import dataclasses
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.device.bounding_boxes import BoundingBox, box_of, c_strides
from mpjpy.errors import Error, LimitError, UnsupportedTypeError, WrongStateError
from mpjpy.memory.foreign_memory import copied_to_host
from mpjpy.memory.meaning import check_meaning
from mpjpy.selections import DeviceArray, DeviceMemory, check_distinct

_UNREADABLE = (
    "which its library would not copy to the host through DLPack ({}); "
    "copy it to a NumPy array yourself"
)
_UNWRITABLE = (
    "which its library would not assign to from the host ({}); "
    "use a NumPy array, and make a new array on the device from that"
)
# How libraries say that they have no indexing by an array, which the standard does not ask for.
_NOT_OFFERED = IndexError, TypeError, NotImplementedError


def adopt(value: Any, where: str) -> DeviceArray:
    """Return a view of `value`, or raise if its library cannot copy it to the host."""
    check_meaning(value, where, in_place=True)
    memory = LibraryMemory(value, where)
    strides = c_strides(memory.shape, memory.dtype.itemsize)
    return DeviceArray(memory, memory.dtype, memory.shape, strides)


class LibraryMemory(DeviceMemory):
    """An array that only its own library can access. Offsets count as if it lay in C order."""

    def __init__(self, array: Any, where: str) -> None:
        self._array, self._where = array, where
        shape = getattr(array, "shape", None) if hasattr(array, "__getitem__") else None
        self._can_slice = shape is not None and None not in shape
        with self._translated_errors(UnsupportedTypeError, _UNREADABLE):
            # Only a copy tells the dtype in NumPy's terms, but an empty one will do.
            sample = copied_to_host(array[self._empty_key()] if self._can_slice else array)
        self.dtype = sample.dtype
        self.shape = tuple(map(int, array.shape)) if self._can_slice else sample.shape
        self._sample = sample if self._can_slice else None

    def check_writable(self, where: str) -> None:
        if isinstance(strides := getattr(self._array, "strides", None), tuple):
            check_distinct(self.shape, strides, where)
        with self._translated_errors(UnsupportedTypeError, _UNWRITABLE):
            if self._sample is None:
                raise TypeError("it cannot be sliced")
            # An array without axes has no empty part, so it gets its own value.
            sample = self._sample if self.shape else copied_to_host(self._array)
            self._array[self._empty_key()] = self._on_device(sample, self._array.dtype)

    def gather(self, selection: DeviceArray) -> NDArray[Any]:
        with self._translated_errors(UnsupportedTypeError, _UNREADABLE):
            spanned, box, picks = self._locate(selection)
            if picks is None:
                return box.view(self._read(box), spanned)
            if (key := self._key_of_rows(selection, box, picks)) is not None:
                with contextlib.suppress(*_NOT_OFFERED):
                    return copied_to_host(self._array[key])
            return box.view(self._read(box), spanned).take(picks, selection.axis)

    def scatter(self, selection: DeviceArray, packed: NDArray[Any]) -> None:
        with self._translated_errors(WrongStateError, _UNWRITABLE):
            spanned, box, picks = self._locate(selection)
            if picks is None or not self._assigned_rows(selection, box, picks, packed):
                values = self._on_device(
                    self._block(spanned, box, picks, selection.axis, packed), self._array.dtype
                )
                self._array[*box.key, ...] = values
            # The standards have no call that waits for a device, but a copy to the host must.
            corner = (slice(span.start, span.start + 1) for span in box.spans)
            copied_to_host(self._array[*corner, ...])

    def _locate(
        self, selection: DeviceArray
    ) -> tuple[DeviceArray, BoundingBox, NDArray[np.intp] | None]:
        """Return the view from the lowest index to the highest, its box, and the indexes in it."""
        if self._can_slice and tuple(self._array.shape) != self.shape:
            raise ValueError(f"its shape has changed from {self.shape} to {self._array.shape}")
        picks, axis = selection.indexes, selection.axis
        if picks is not None:
            low, high = int(picks.min()), int(picks.max())
            shape = *selection.shape[:axis], high - low + 1, *selection.shape[axis + 1 :]
            offset = selection.offset + low * selection.strides[axis]
            selection = dataclasses.replace(
                selection, shape=shape, offset=offset, axis=-1, indexes=None
            )
            picks = None if (np.diff(picks) == 1).all() else picks - low
        return selection, box_of(selection, self.shape, self.dtype.itemsize), picks

    def _read(self, box: BoundingBox) -> NDArray[Any]:
        if not self._can_slice:
            block = np.asarray(copied_to_host(self._array)[box.key])
        else:
            whole = box.shape == self.shape
            block = copied_to_host(self._array if whole else self._array[box.key])
        return np.require(block, requirements=["C", "W"])

    def _block(
        self, spanned: DeviceArray, box: BoundingBox, picks: Any, axis: int, packed: NDArray[Any]
    ) -> NDArray[Any]:
        """Return what `box` must hold once `packed` is stored."""
        # A record's padding is not to be changed, and neither is the rest of a wider box.
        is_filled = picks is None and box.axes is not None and packed.dtype.names is None
        if is_filled and not box.offset and sorted(box.strides, reverse=True) == [*box.strides]:
            return packed.reshape(box.shape).view(self.dtype)
        block = np.empty(box.shape, self.dtype) if is_filled else self._read(box)
        key: Any = ... if picks is None else (*(slice(None),) * axis, picks)
        box.view(block, spanned)[key] = packed
        return block

    def _key_of_rows(
        self, selection: DeviceArray, box: BoundingBox, picks: NDArray[np.intp]
    ) -> tuple[Any, ...] | None:
        """Return slices and one index array that give just `selection`, if there are such."""
        axis = selection.axis
        if (
            not self._can_slice
            or box.axes is None
            or box.offset
            or (selection.dtype, selection.ndim) != (self.dtype, len(self.shape))
            or any(ours != theirs for ours, theirs in box.axes.items())
        ):
            return None
        try:
            rows = self._on_device(box.spans[axis].start + picks * box.spans[axis].step)
        except _NOT_OFFERED:
            return None
        return *box.key[:axis], rows, *box.key[axis + 1 :]

    def _assigned_rows(
        self,
        selection: DeviceArray,
        box: BoundingBox,
        picks: NDArray[np.intp],
        packed: NDArray[Any],
    ) -> bool:
        if (key := self._key_of_rows(selection, box, picks)) is not None:
            with contextlib.suppress(*_NOT_OFFERED):
                self._array[key] = self._on_device(packed, self._array.dtype)
                return True
        return False

    def _on_device(self, values: NDArray[Any], dtype: Any = None) -> Any:
        """Return `values` as an array of the same library, on the same device."""
        asarray, device = _namespace_of(self._array).asarray, self._array.device
        values = np.require(values, requirements=["C", "W"])
        try:
            return asarray(values, dtype=dtype, device=device)
        except TypeError:  # a library that takes no `device` uses its current one
            staged = asarray(values, dtype=dtype)
            if staged.device != device:
                raise
            return staged

    def _empty_key(self) -> tuple[Any, ...]:
        return (slice(0, 0), ...) if len(self._array.shape) else (...,)

    @contextlib.contextmanager
    def _translated_errors(self, kind: type[Error], words: str) -> Iterator[None]:
        """Each library has errors of its own, but only ours carry a message's payload."""
        try:
            yield
        except Exception as error:
            cause = words.format(f"{type(error).__name__}: {error}")
            raise (LimitError if isinstance(error, MemoryError) else kind)(
                f"{self._where} is a {type(self._array).__name__} in device memory, {cause}"
            ) from error


def _namespace_of(array: Any) -> Any:
    """Some libraries have the standard's `asarray`, but not its way to find that."""
    if hasattr(array, "__array_namespace__"):
        return array.__array_namespace__()
    for base in reversed(type(array).__mro__):
        package = sys.modules.get(base.__module__.partition(".")[0])
        if hasattr(package, "asarray"):
            return package
    raise TypeError("it has no `__array_namespace__`, and its package no `asarray`")
