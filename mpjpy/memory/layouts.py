"""Reads the layout of a ctypes type: its members, and the NumPy record that lies over it."""

import ctypes
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from mpjpy.errors import UnsupportedTypeError

AGGREGATES = (ctypes.Structure, ctypes.Union)


class Member(NamedTuple):
    """A named part of a struct or union, `offset` bytes from its start."""

    name: str
    ctype: Any
    offset: int
    length: str | None
    """For a pointer, the member that counts its elements."""
    non_null: bool


def members_of(ctype: Any, travelling: bool = False) -> Iterator[Member]:
    """Yield the members, with those of base classes and of anonymous members.

    With `travelling`, a union has only the member that it declares for messages.
    """
    fields = [field for base in ctype.__mro__[::-1] for field in vars(base).get("_fields_", ())]
    if travelling and issubclass(ctype, ctypes.Union):
        fields = [field for field in fields if field[0] == getattr(ctype, "_travels_as_", None)]
        if not fields:
            raise UnsupportedTypeError(
                f"the union {ctype.__name__} does not say which member it holds; name one with "
                "travels_as= (_travels_as_ in a ctypes.Union)"
            )
    for name, kind, *bits in fields:
        if bits:
            raise UnsupportedTypeError(f"{ctype.__name__}.{name} is a bit-field")
        offset = getattr(ctype, name).offset
        if name in getattr(ctype, "_anonymous_", ()):
            for inner in members_of(kind, travelling):
                yield inner._replace(offset=offset + inner.offset)
        else:
            length = getattr(ctype, "_lengths_", {}).get(name)
            yield Member(name, kind, offset, length, name in getattr(ctype, "_non_null_", ()))


def unwrapped(ctype: Any) -> tuple[Any, tuple[int, ...]]:
    """Return the element type and the shape of an array type. A char array is one element."""
    shape: tuple[int, ...] = ()
    while issubclass(ctype, ctypes.Array) and not is_chars(ctype):
        ctype, shape = ctype._type_, (*shape, ctype._length_)
    return ctype, shape


def is_chars(ctype: Any) -> bool:
    """Tell whether `ctype` is `char[n]`."""
    return issubclass(ctype, ctypes.Array) and ctype._type_ is ctypes.c_char and ctype._length_ > 0


def is_string(ctype: Any) -> bool:
    """Tell whether `ctype` is `char*` to text that a NUL ends."""
    return issubclass(ctype, ctypes.c_char_p)


def is_address(ctype: Any) -> bool:
    """Tell whether `ctype` is any kind of pointer."""
    simple = (ctypes.c_void_p, ctypes.c_char_p, ctypes.c_wchar_p)
    return issubclass(ctype, (*simple, ctypes._Pointer)) or hasattr(ctype, "_flags_")


def pointee(ctype: Any) -> Any:
    """Return the type that a pointer type points at; bytes if it does not say."""
    return ctype._type_ if issubclass(ctype, ctypes._Pointer) else ctypes.c_uint8


def dtype_of(ctype: Any) -> np.dtype[Any]:
    """Return the dtype with the layout of `ctype`. Addresses are unsigned integers."""
    element, shape = unwrapped(ctype)
    if shape:
        return np.dtype((dtype_of(element), shape))
    if issubclass(ctype, AGGREGATES):
        fields = [(m.name, dtype_of(m.ctype), m.offset) for m in members_of(ctype)]
        return record_of(fields, ctypes.sizeof(ctype))
    if issubclass(ctype, ctypes.py_object):
        raise UnsupportedTypeError("it holds Python objects")
    if is_chars(ctype):
        return np.dtype(f"S{ctype._length_}")
    if issubclass(ctype, ctypes.c_wchar):
        return np.dtype("U1")
    return np.dtype(np.uintp if is_address(ctype) else ctype)


def record_of(fields: list[tuple[str, np.dtype[Any], int]], itemsize: int) -> np.dtype[Any]:
    """Return the record of (name, dtype, offset) fields."""
    names, formats, offsets = ([field[part] for field in fields] for part in range(3))
    spec: Any = {"names": names, "formats": formats, "offsets": offsets, "itemsize": itemsize}
    dtype: np.dtype[Any] = np.dtype(spec)
    return dtype
