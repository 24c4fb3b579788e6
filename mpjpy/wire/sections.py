"""Finds the sections in the body of a frame, and reads and writes the header of an OBJECT one."""

import math
import struct
from collections.abc import Iterator, Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np

from mpjpy.errors import FormatError
from mpjpy.wire._headers import OBJECT_HEADER_SIZE, ArrayHeader, WireType, wire_type
from mpjpy.wire.limits import check_section_count


class Type(IntEnum):
    """The type of a section. The codes up to OBJECT are those of MPJ Express.

    ARRAY is an array with its shape, and OTHER a plain run of any dtype that Java lacks.
    """

    BYTE = 0
    CHAR = 1
    SHORT = 2
    BOOLEAN = 3
    INT = 4
    LONG = 5
    FLOAT = 6
    DOUBLE = 7
    OBJECT = 8
    ARRAY = 18
    OTHER = 19


JAVA_DTYPES: dict[Type, np.dtype[Any]] = {
    Type(code): np.dtype(name)
    for code, name in enumerate(("i1", "u2", "i2", "?", "i4", "i8", "f4", "f8"))
}


class Section(NamedTuple):
    """The type and the position of a section. Offsets count from the start of the frame's body."""

    type: Type
    elements: int
    big: bool
    start: int
    data: int
    end: int
    """Past its last byte; for OBJECT, past the last of its arrays."""
    wire_type: WireType | None = None
    header: ArrayHeader | None = None
    """For ARRAY and OTHER."""
    single: bool = False
    """For OBJECT: it holds one value, not the items of a list."""
    arrays: tuple["Section", ...] = ()
    """For OBJECT: the ARRAY sections that belong to it."""


_OBJECT_HEADERS = {False: struct.Struct("<BBHiQQ"), True: struct.Struct(">BBHiQQ")}


def aligned(offset: int) -> int:
    """Return the first multiple of 8 from `offset` on, where a section may start."""
    return offset + -offset % 8


def packed_strides(shape: Sequence[int], axes: Sequence[int], itemsize: int) -> tuple[int, ...]:
    """Return the strides of contiguous data that runs through `axes`, the slowest first."""
    strides, stride = [0] * len(shape), itemsize
    for axis in reversed(axes):
        strides[axis], stride = stride, stride * shape[axis]
    return tuple(strides)


def object_header(single: int, elements: int, msgpack_size: int, arrays: int, big: bool) -> bytes:
    """Return the header of an OBJECT section."""
    return _OBJECT_HEADERS[big].pack(Type.OBJECT, single, 0, elements, msgpack_size, arrays)


def read_object_header(memory: bytes | memoryview, start: int, big: bool) -> tuple[int, ...]:
    """Return (single, unused bytes, elements, msgpack_size, arrays), without checking them."""
    return _OBJECT_HEADERS[big].unpack_from(memory, start)[1:]


def read_sections(body: memoryview, big: bool) -> Iterator[Section]:
    """Yield every section of a body, or raise FormatError."""
    end = count = 0
    while end < len(body):
        section = read_section(body, end, big)
        count += 1 + len(section.arrays)
        check_section_count(count)
        end = section.end
        yield section


def check_sections(body: memoryview, big: bool) -> None:
    """Raise FormatError unless `body` consists of valid sections."""
    for _ in read_sections(body, big):
        pass


def read_section(body: memoryview, after: int, big: bool) -> Section:
    """Return the section at the first multiple of 8 from `after`, or raise FormatError."""
    start = _checked_end(body, aligned(after), 8) - 8
    code = body[start]
    if code in (Type.ARRAY, Type.OTHER):
        header = ArrayHeader.parse(body[start:])
        data = start + header.size
        end = _checked_end(body, data, header.nbytes)
        count = math.prod(header.shape)
        return Section(Type(code), count, header.big, start, data, end, header.wire_type, header)
    if code > Type.OBJECT:
        raise FormatError(f"the section at byte {start} has the unknown type code {code}")
    (count,) = struct.unpack_from(">i" if big else "<i", body, start + 4)
    if count < 0:
        raise FormatError(f"the section at byte {start} claims {count} elements")
    if code == Type.OBJECT:
        return _read_objects(body, start, count, big)
    element = wire_type(JAVA_DTYPES[Type(code)])
    end = _checked_end(body, start + 8, count * element.itemsize)
    return Section(Type(code), count, big, start, start + 8, end, element)


def _read_objects(body: memoryview, start: int, count: int, big: bool) -> Section:
    data = _checked_end(body, start, OBJECT_HEADER_SIZE)
    single, _, _, length, attached = read_object_header(body, start, big)
    end = _checked_end(body, data, length)
    if single > 1 or (single and count != 1) or count > length:
        raise FormatError(f"the header of the OBJECT section at byte {start} is damaged")
    _checked_end(body, end, 8 * attached)
    check_section_count(attached)
    arrays = []
    for _ in range(attached):
        if body[_checked_end(body, aligned(end), 8) - 8] != Type.ARRAY:
            raise FormatError(f"the OBJECT section at byte {start} lacks one of its arrays")
        arrays.append(read_section(body, end, big))
        end = arrays[-1].end
    return Section(
        Type.OBJECT, count, big, start, data, end, single=bool(single), arrays=tuple(arrays)
    )


def _checked_end(body: memoryview, start: int, length: int) -> int:
    if start + length > len(body):
        raise FormatError(
            f"the message is truncated: a section needs {start + length} bytes, "
            f"but there are {len(body)}"
        )
    return start + length
