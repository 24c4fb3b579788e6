"""The msgpack extension types of an OBJECT section: the values that msgpack lacks."""

import functools
import struct
from enum import IntEnum
from typing import Any

import numpy as np
from msgpack import ExtType, packb

from mpjpy.errors import FormatError, UnsupportedTypeError
from mpjpy.wire import ArrayHeader, Type, wire_type


class Code(IntEnum):
    """The type code of a msgpack extension."""

    ARRAY = 1
    SCALAR = 2
    INTEGER = 3
    COMPLEX = 4
    MARK = 5


class Mark(IntEnum):
    """A tag in the first item of a msgpack list, which says what value the other items form."""

    TUPLE = 0
    REGISTERED = 1
    BYTES = 2
    BUFFER = 3


SHARED = "mpjpy.shared"
MARKS = {mark: ExtType(int(Code.MARK), bytes([mark])) for mark in Mark}


def name_prefix(name: str) -> bytes:
    """Return the msgpack of a value under `name`, up to the encoded value."""
    packed: bytes = packb([MARKS[Mark.REGISTERED], name, None], unicode_errors="surrogatepass")
    return packed[:-1]


@functools.lru_cache(4096)
def shared_prefix(number: int) -> bytes:
    """Return the msgpack of the definition of a shared object, up to its value."""
    packed: bytes = packb([MARKS[Mark.REGISTERED], SHARED, [number, None]])
    return packed[:-1]


def pack_scalar(value: np.generic) -> bytes:
    """Return the data of the extension for a NumPy scalar."""
    if type(value) is not value.dtype.type:
        raise UnsupportedTypeError(f"{type(value).__name__} is a subclass of a NumPy scalar")
    # A string scalar may end in NULs, which only an array of exactly its length keeps.
    array = np.ndarray((), value.dtype)
    array[()] = value
    header = ArrayHeader(wire_type(array.dtype), (), True)
    data = bytearray(header.nbytes)
    header.layout(array).pack(data)
    return header.to_bytes() + data


def unpack(code: int, data: bytes) -> Any:
    """Return the value of any extension but ARRAY, or raise FormatError."""
    if code == Code.MARK and len(data) == 1 and data[0] < len(Mark):
        return Mark(data[0])
    if code == Code.INTEGER:
        return int.from_bytes(data, "big", signed=True)
    if code == Code.COMPLEX and len(data) == 16:
        return complex(*struct.unpack(">dd", data))
    if code == Code.SCALAR:
        return _unpack_scalar(data)
    raise FormatError(f"an OBJECT section holds a malformed extension of type {code}")


def _unpack_scalar(data: bytes) -> Any:
    header = ArrayHeader.parse(data)
    if header.code != Type.ARRAY or header.shape or header.size + header.nbytes != len(data):
        raise FormatError("an OBJECT section holds a malformed NumPy scalar")
    array: Any = np.ndarray((), header.wire_type.dtype)
    array[()] = np.zeros((), array.dtype)
    header.layout(array).unpack(data[header.size :])
    if array.dtype.kind == "S":
        return np.bytes_(data[header.size :])
    if array.dtype.kind == "U":
        text = data[header.size :].decode(f"utf-32-{'be' if header.big else 'le'}", "surrogatepass")
        return np.str_(text)
    return array[()]
