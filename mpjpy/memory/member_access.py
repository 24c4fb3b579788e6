"""Reads and writes the members of a struct."""

import ctypes
from collections.abc import Callable, Iterator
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
    inner, is_array = member.inner, bool(member.shape)
    has_dtype = not (is_array or inner.address_offsets) if inner else not is_address(member.element)
    attribute = MemberAttribute(
        member.offset,
        dtype_of(member.ctype) if has_dtype else None,
        member.ctype._struct_ if inner and not is_array else None,
        _reader(member),
        _writer(member),
    )
    attribute.__doc__ = f"The member at byte {member.offset}."
    return attribute


def _reader(member: StructMember) -> Callable[[Any], Any]:
    """Return a function that gives a scalar or a text as a copy, and anything else as a view."""
    (name,), ctype, offset, length, _, _ = member
    element, shape = member.element, member.shape
    if issubclass(element, AGGREGATES) and len(shape) < 2:

        def read_structs(struct: Any) -> Any:
            struct._memory._live()
            count = shape[0] if shape else None
            return element._struct_._over(struct._memory, count, struct._offset + offset)

        return read_structs
    if shape and (issubclass(element, AGGREGATES) or is_address(element)):
        return lambda struct: tuple(_reader(item)(struct) for item in _items(member))
    if is_string(ctype):
        return lambda struct: pointer_members.text_at(struct._held, struct.address + offset)
    if is_address(ctype):
        target = pointee(ctype)

        def read_pointer(struct: Any) -> Any:
            slot = struct.address + offset
            pointer = pointer_members.pointer_at(struct._held, slot, dtype_of(target).base)
            if not length:
                return pointer
            where = f"{type(struct).__name__}.{name}"
            return pointer_members.counted(pointer, getattr(struct, length[0]), where)

        return read_pointer
    dtype = dtype_of(ctype)

    def read_values(struct: Any) -> Any:
        array = np.ndarray((), dtype, struct._bytes(offset, dtype.itemsize))
        return array if shape else array.item()

    return read_values


def _writer(member: StructMember) -> Callable[[Any, Any], None]:
    """Return a function that assigns a value, or raises and changes nothing."""
    (name,), ctype, offset, length, _, _ = member
    element, shape, size = member.element, member.shape, ctypes.sizeof(ctype)
    has_items = bool(shape) and (issubclass(element, AGGREGATES) or is_address(element))
    read_nested = _reader(member) if issubclass(ctype, AGGREGATES) else None
    is_text, target = is_string(ctype), pointee(ctype) if is_address(ctype) else None

    def write(struct: Any, value: Any) -> None:
        where = f"{type(struct).__name__}.{name}"
        data = struct._bytes(offset, size, True)
        if has_items:
            if len(value) != shape[0]:
                raise ValueError(f"{where} has {shape[0]} items, but the value has {len(value)}")
            # In a copy, so that a bad item changes nothing and the items may overlap.
            staged = struct.create().set(struct)
            for item, part in zip(_items(member), value, strict=True):
                _writer(item)(staged, part)
            struct.set(staged)
        elif read_nested:
            read_nested(struct).set(value)
        elif is_text:
            text = pointer_members.c_string(value, where)
            pointer_members.hold(struct._held, struct.address + offset, text)
        elif target is not None:
            pointer = pointer_members.c_pointer(value, dtype_of(target), where)
            if length and pointer.limit is not None:
                count, rest = divmod(pointer.limit * pointer.sizeof, ctypes.sizeof(target))
                if rest:
                    raise ValueError(f"the value for {where} ends {rest} bytes into an element")
                setattr(struct, length[0], count)
            pointer_members.hold(struct._held, struct.address + offset, pointer)
        else:
            dtype = dtype_of(ctype)
            np.ndarray((), dtype, data)[...] = _converted(value, dtype, where)

    return write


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
