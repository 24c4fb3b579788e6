"""Fills structs whose memory differs from a message's records. All checks precede any write."""

from collections.abc import Callable
from functools import partial
from operator import setitem
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.codec.mismatch import Mismatch, summary
from mpjpy.errors import ShapeMismatchError, TypeMismatchError
from mpjpy.memory.c_types import AGGREGATES, pointee
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.pointer_members import c_string, hold, pointer_at
from mpjpy.memory.struct_layouts import dtype_of, wide_dtype
from mpjpy.selections import last_writes, structs_in
from mpjpy.selections.struct_selections import StructSelection, member_view, structs_at

Writes = list[Callable[[], object]]


class _RangeError(TypeMismatchError, OverflowError):
    """The error for a 64-bit value that does not fit in the receiver's narrower member."""


def writes_for(structs: StructSelection, value: Any, where: str) -> Writes:
    """Return the steps, which cannot fail, that put `value` into `structs`; or raise Mismatch."""
    source, layout = structs_in(value, "the message"), structs.layout
    records = value if source is None else source.copied("the message")
    _check_array(records, layout.wire_dtype, structs.shape, where)
    records = np.asarray(records)
    for path, *_ in layout.narrow:
        _check_range(
            member_view(records, path), member_view(structs.whole, path).dtype, _at(where, path)
        )
    key, kept = structs.key, records
    if key is not ...:
        indexes, kept = last_writes(key[-1], len(key) - 1, records)
        key = (*key[:-1], indexes)
    writes: Writes = [
        partial(setitem, member_view(structs.whole, path), key, member_view(kept, path))
        for path, *_ in layout.values
    ]
    for reference in layout.references:
        items, slots = list(member_view(records, reference.path).flat), structs.slots(reference)
        name = _at(where, reference.path)
        if not reference.length:
            texts = [_text(item, name) for item in items]
            writes += [
                partial(hold, structs.held, *each) for each in zip(slots, texts, strict=True)
            ]
            continue
        sent = member_view(records, reference.length).ravel().tolist()
        for item, length, slot, room in zip(
            items, sent, slots, structs.lengths(reference), strict=True
        ):
            writes += _data_writes(
                structs, pointee(reference.ctype), item, length, slot, room, name
            )
    return writes


def _data_writes(
    structs: StructSelection,
    element: Any,
    data: Any,
    length: int,
    slot: int,
    room: int,
    where: str,
) -> Writes:
    dtype, writes = dtype_of(element), Writes()
    pointer = pointer_at(structs.held, slot, dtype)
    if data is None:
        if pointer and length:
            raise Mismatch(ShapeMismatchError, "data", where, f"null, with the length {length}")
        return writes
    if not isinstance(data, np.ndarray) or data.shape != (length,):
        raise Mismatch(ShapeMismatchError, f"{length} elements", where, summary(data))
    if not pointer:
        pointer = Pointer.allocate(dtype, length)
        writes.append(partial(hold, structs.held, slot, pointer))
    else:
        room = room if pointer.limit is None else pointer.limit
        if length > room:
            raise Mismatch(ShapeMismatchError, f"at most {room} elements", where, summary(data))
        pointer.limit = length
    target = np.asarray(pointer)
    if not target.flags.writeable:
        raise Mismatch(TypeMismatchError, "no data for read-only memory", where, summary(data))
    if issubclass(element, AGGREGATES):
        return writes + writes_for(structs_at(pointer, element), data, where)
    _check_array(data, wide_dtype(element), (length,), where)
    if data.itemsize > dtype.itemsize:
        _check_range(data, dtype, where)
    return [*writes, partial(setitem, target, ..., data)]


def same_fields(one: np.dtype[Any], other: np.dtype[Any]) -> bool:
    """Tell whether two dtypes differ only in byte order, padding and the order of fields."""
    if one.shape != other.shape:
        return False
    one, other = one.base, other.base
    if one.names is None or other.names is None:
        return bool(np.can_cast(one, other, "equiv"))
    names = set(one.names)
    return names == set(other.names) and all(same_fields(one[n], other[n]) for n in names)


def _check_array(value: Any, dtype: np.dtype[Any], shape: tuple[int, ...], where: str) -> None:
    if isinstance(value, np.ndarray) and not same_fields(value.dtype, dtype):
        raise Mismatch(TypeMismatchError, f"{dtype} {shape}", where, summary(value))
    if not isinstance(value, np.ndarray) or value.shape != shape:
        raise Mismatch(ShapeMismatchError, f"{dtype} {shape}", where, summary(value))


def _check_range(values: NDArray[Any], dtype: np.dtype[Any], where: str) -> None:
    bounds = np.iinfo(dtype)
    for extreme in (int(values.min()), int(values.max())) if values.size else ():
        if not bounds.min <= extreme <= bounds.max:
            raise Mismatch(_RangeError, f"{bounds.min} to {bounds.max}", where, str(extreme))


def _text(item: Any, where: str) -> Pointer:
    try:
        return c_string(item, where)
    except (TypeError, ValueError):
        raise Mismatch(TypeMismatchError, "text without NULs", where, summary(item)) from None


def _at(where: str, path: tuple[str, ...]) -> str:
    return ".".join((where, *path))
