"""Reads and writes the members of a struct."""

import ctypes
from collections.abc import Iterator
from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.memory import pointer_members
from mpjpy.memory._access import MemberAttribute
from mpjpy.memory.c_types import AGGREGATES, is_address, is_string, pointee
from mpjpy.memory.meaning import check_assigned
from mpjpy.memory.struct_layouts import StructMember, dtype_of


def attribute_for(member: StructMember) -> MemberAttribute:
    """Return the attribute through which a struct's class offers `member`."""
    is_aggregate = issubclass(member.element, AGGREGATES)
    attribute = MemberAttribute(
        member.offset,
        None if is_aggregate or is_address(member.element) else dtype_of(member.ctype),
        member.ctype._struct_ if is_aggregate and not member.shape else None,
        lambda struct: read(struct, member),
        lambda struct, value: write(struct, member, value),
    )
    attribute.__doc__ = f"The member at byte {member.offset}."
    return attribute


def read(struct: Any, member: StructMember) -> Any:
    """Return a scalar or a text as a copy, and anything else as a view."""
    (name,), ctype, offset, length, _, _ = member
    element, shape = member.element, member.shape
    if issubclass(element, AGGREGATES) and len(shape) < 2:
        struct._memory._live()
        count = shape[0] if shape else None
        return element._struct_._over(struct._memory, count, struct._offset + offset)
    if shape and (issubclass(element, AGGREGATES) or is_address(element)):
        return tuple(read(struct, item) for item in _items(member))
    if is_string(ctype):
        return pointer_members.text_at(struct._held, struct.address + offset)
    if is_address(ctype):
        dtype = dtype_of(pointee(ctype)).base
        pointer = pointer_members.pointer_at(struct._held, struct.address + offset, dtype)
        if not length:
            return pointer
        where = f"{type(struct).__name__}.{name}"
        return pointer_members.counted(pointer, getattr(struct, length[0]), where)
    array = np.ndarray((), dtype_of(ctype), struct._bytes(offset, ctypes.sizeof(ctype)))
    return array if shape else array.item()


def write(struct: Any, member: StructMember, value: Any) -> None:
    """Assign `value`, or raise and change nothing."""
    (name,), ctype, offset, length, _, _ = member
    where, element, shape = f"{type(struct).__name__}.{name}", member.element, member.shape
    data = struct._bytes(offset, ctypes.sizeof(ctype), True)
    if shape and (issubclass(element, AGGREGATES) or is_address(element)):
        if len(value) != shape[0]:
            raise ValueError(f"{where} has {shape[0]} items, but the value has {len(value)}")
        # In a copy, so that a bad item changes nothing and the items may overlap.
        staged = struct.create().set(struct)
        for item, part in zip(_items(member), value, strict=True):
            write(staged, item, part)
        struct.set(staged)
    elif issubclass(ctype, AGGREGATES):
        read(struct, member).set(value)
    elif is_string(ctype):
        pointer_members.hold(
            struct._held, struct.address + offset, pointer_members.c_string(value, where)
        )
    elif is_address(ctype):
        pointer = pointer_members.c_pointer(value, ctype, where)
        if length and pointer.limit is not None:
            count, rest = divmod(pointer.limit * pointer.sizeof, ctypes.sizeof(pointee(ctype)))
            if rest:
                raise ValueError(f"the value for {where} ends {rest} bytes into an element")
            setattr(struct, length[0], count)
        pointer_members.hold(struct._held, struct.address + offset, pointer)
    else:
        dtype = dtype_of(ctype)
        np.ndarray((), dtype, data)[...] = _converted(value, dtype, where)


def _items(member: StructMember) -> Iterator[StructMember]:
    ctype = member.ctype._type_
    for i in range(member.ctype._length_):
        yield member._replace(ctype=ctype, offset=member.offset + i * ctypes.sizeof(ctype))


def _converted(value: Any, dtype: np.dtype[Any], where: str) -> NDArray[Any]:
    """Return `value` as an array of `dtype`, where C would silently cut it."""
    check_assigned(value, f"the value for {where}")
    base = dtype.base
    if base.kind in "iu":
        # As objects, so that integers on both sides of 2**63 stay exact.
        array = np.asarray(value, object)
        limits = np.iinfo(base)
        least, most = limits.min, limits.max
        for item in array.flat:
            if not hasattr(item, "__index__"):
                raise TypeError(f"{where} takes integers, not {item!r}")
            if not least <= index(item) <= most:
                raise OverflowError(f"{where} holds {least} to {most}, not {item}")
    else:
        array = np.asarray(value.encode() if base.kind == "S" and type(value) is str else value)
        if array.dtype.kind not in {"b": "biu", "f": "biuf"}.get(base.kind, base.kind):
            raise TypeError(f"{where} takes {base}, not {value!r}")
        if base.kind in "SU" and array.itemsize > base.itemsize:
            raise ValueError(f"{where} has {base.itemsize} bytes, too few for {value!r}")
    if array.shape != dtype.shape:
        raise ValueError(f"{where} has the shape {dtype.shape}, but the value has {array.shape}")
    return array.astype(base)
