"""Structs as selections: mpjpy's own, ctypes', and arrays of either."""

import ctypes
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import LimitError, UnsupportedTypeError
from mpjpy.memory.c_types import AGGREGATES, is_address, pointee, unwrapped
from mpjpy.memory.owner import address_of
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.pointer_members import (
    HELD_BY_BORROWED,
    Held,
    counted,
    held_in,
    pointer_at,
    text_at,
)
from mpjpy.memory.struct_layouts import (
    MemberPath,
    StructLayout,
    StructMember,
    dtype_of,
    layout_of,
    wide_dtype,
)
from mpjpy.memory.struct_storage import StructStorage, contents


class Records(np.ndarray[Any, Any]):
    """A copy of structs, in which C strings and pointers' data are objects. It is a payload."""


class StructSelection(NamedTuple):
    """A selection of structs: those that the NumPy index `key` takes from the records `whole`."""

    layout: StructLayout
    whole: NDArray[Any]
    held: Held
    key: Any = ...

    @property
    def is_direct(self) -> bool:
        """Whether the memory holds just what a message does, so that no copy is needed."""
        return not self.layout.references and not self.layout.narrow

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the selection."""
        return tuple(np.broadcast_to(False, self.whole.shape)[self.key].shape)

    def in_place(self) -> NDArray[Any]:
        """Return a view of `whole` that leaves out addresses and unions' other members."""
        return self.whole.view(self.layout.in_place)

    def slots(self, reference: StructMember) -> list[int]:
        """Return the address of this member in each struct, in C order."""
        members = member_view(self.whole, reference.path)
        first = np.full(members.shape, address_of(members), np.uint64)
        indexes: Any = np.indices(members.shape, sparse=True)
        for index, stride in zip(indexes, members.strides, strict=True):
            first += (index * stride).astype(np.uint64)
        slots: list[int] = first[self.key].ravel().tolist()
        return slots

    def lengths(self, reference: StructMember) -> list[int]:
        """Return the declared length of this pointer in each struct, in C order."""
        lengths: list[int] = member_view(self.whole, reference.length)[self.key].ravel().tolist()
        return lengths

    def copied(self, where: str) -> Records:
        """Return the selected structs as a message holds them."""
        records = np.empty(self.shape, self.layout.wire_dtype)
        for value in self.layout.values:
            member_view(records, value.path)[...] = member_view(self.whole, value.path)[self.key]
        for reference in self.layout.references:
            objects, name = member_view(records, reference.path), ".".join((where, *reference.path))
            items: list[Any]
            if not reference.length:
                items = [text_at(self.held, slot) for slot in self.slots(reference)]
            else:
                places = zip(self.slots(reference), self.lengths(reference), strict=True)
                items = [self._data(reference, slot, length, name) for slot, length in places]
            for index, item in zip(np.ndindex(objects.shape), items, strict=True):
                set_object(objects, index, item)
        return records.view(Records)

    def _data(self, reference: StructMember, slot: int, length: int, where: str) -> Any:
        element = pointee(reference.ctype)
        pointer = counted(pointer_at(self.held, slot, dtype_of(element)), length, where)
        if not pointer:
            return None
        if not issubclass(element, AGGREGATES):
            return np.asarray(pointer).astype(wide_dtype(element), copy=False)
        structs = structs_at(pointer, element)
        try:
            return structs.in_place() if structs.is_direct else structs.copied(where)
        except RecursionError:
            raise LimitError(f"the pointers of {where[:60]}... lead in a circle") from None


def is_structs(value: Any) -> bool:
    """Tell whether `value` is a struct or an array of structs."""
    if isinstance(value, ctypes.Array):
        return issubclass(unwrapped(type(value))[0], AGGREGATES)
    return isinstance(value, (StructStorage, *AGGREGATES))


def select_structs(value: Any, where: str) -> StructSelection:
    """Return all of `value`, for which `is_structs` holds."""
    if isinstance(value, StructStorage):
        ctype, records, held = contents(value)
        return StructSelection(_sendable_layout(ctype, where), records, held)
    ctype, shape = unwrapped(type(value))
    layout = _sendable_layout(ctype, where)
    return StructSelection(layout, np.ndarray(shape, layout.dtype, value), _held(value))


def structs_at(pointer: Pointer, ctype: Any) -> StructSelection:
    """Return the structs in the range of `pointer`."""
    return StructSelection(layout_of(ctype), np.asarray(pointer), held_in(pointer))


def member_view(records: NDArray[Any], path: MemberPath) -> NDArray[Any]:
    """Return a view of one member, at any depth, of all `records`."""
    for name in path:
        records = records[name]
    return records


def set_object(objects: NDArray[Any], index: tuple[int, ...], item: Any) -> None:
    """Store an object, which NumPy would spread over the elements if it were an array."""
    box = np.empty(1, object)
    box[0] = item
    objects[(*index, None)] = box


def _sendable_layout(ctype: Any, where: str) -> StructLayout:
    try:
        _ = layout_of(ctype).wire_dtype
        return layout_of(ctype)
    except TypeError as error:
        raise UnsupportedTypeError(f"{where} is a struct that cannot be sent: {error}") from None


def _held(value: Any) -> Held:
    while value._b_base_ is not None:
        value = value._b_base_
    if not value._b_needsfree_ or is_address(type(value)) or not hasattr(value, "__dict__"):
        return HELD_BY_BORROWED
    held: Held = vars(value).setdefault("_mpjpy_held", {})
    return held
