"""The bytes of a single section, for the writer, the reader and the converters of a Buffer."""

import struct
from typing import Any

import msgpack
import numpy as np

from mpjpy.arena import message_arena
from mpjpy.codec import Outgoing, encode, read_description_size
from mpjpy.codec.extensions import MARKS, Mark
from mpjpy.kernels import Element, Layout
from mpjpy.wire import (
    FRAME_HEADER_SIZE,
    OBJECT_HEADER_SIZE,
    ArrayHeader,
    Section,
    Type,
    WireType,
    object_header,
    packed_strides,
    read_object_header,
    read_section,
)

BUFFER_MARK = msgpack.packb(MARKS[Mark.BUFFER])
"""The msgpack token that comes before the array that holds a nested Buffer."""


def plain_header(type: Type, wire_type: WireType, count: int, big: bool) -> bytes:
    """Return the header of a section of a Java type or of OTHER."""
    if type is Type.OTHER:
        return ArrayHeader(wire_type, (count,), big, type).to_bytes()
    return struct.pack(">B3xi" if big else "<B3xi", type, count)


def packed_objects(body: memoryview, section: Section) -> memoryview:
    """Return the msgpack of an OBJECT section."""
    *_, length, _ = read_object_header(body, section.start, section.big)
    return body[section.data : section.data + length]


def holds_buffer(body: memoryview, start: int, big: bool) -> bool:
    """Tell whether the payload of the section at byte `start` is a nested Buffer."""
    section = read_section(body, start, big)
    return section.single and packed_objects(body, section)[1 : 1 + len(BUFFER_MARK)] == BUFFER_MARK


def nested_section(buffer: Any, big: bool) -> tuple[bytes, Outgoing]:
    """Return the start of a section whose one value is `buffer`, and a cursor over the rest.

    Encoded alone, a Buffer would give only its own sections.
    """
    frame, header = encode([buffer], big, True), bytearray(OBJECT_HEADER_SIZE)
    frame.leave_out(FRAME_HEADER_SIZE)
    frame.pack(header)
    packed = bytearray(read_description_size(header, big) - len(header))
    frame.pack(packed)
    frame.leave_out(-len(packed) % 8)
    item = packed[1:]  # without msgpack's header of the list
    head = object_header(True, 1, len(item), 1, big) + item
    return head + bytes(-len(head) % 8), frame


def in_c_order(header: ArrayHeader) -> bool:
    """Tell whether the elements that follow `header` have their last axis fastest."""
    return list(header.axes) == sorted(header.axes)


def packed_elements(body: memoryview, section: Section, first: int, count: int) -> memoryview:
    """Return `count` elements of a section as they are packed, in logical C order."""
    assert section.wire_type is not None
    data, header = body[section.data : section.end], section.header
    itemsize = section.wire_type.itemsize
    if header is None or not data or in_c_order(header):
        return data[first * itemsize : (first + count) * itemsize]
    shape, strides = header.shape, packed_strides(header.shape, header.axes, itemsize)
    stored = Layout(data, np.asarray(data).ctypes.data, shape, strides, Element([(0, itemsize, 1)]))
    ordered = memoryview(message_arena.take(count * itemsize))
    stored.pack(ordered, first * itemsize)
    return ordered
