"""Appends sections to growing memory. An append that fails leaves the message as it was."""

from typing import Any

import msgpack
import numpy as np

from mpjpy.arena import Arena
from mpjpy.buffer.element_positions import ElementPositions
from mpjpy.buffer.section_bytes import element_for, packed_objects, plain_header
from mpjpy.codec import Outgoing, encode, read_description_size
from mpjpy.errors import BufferOverflowError, LimitError, UnsupportedTypeError
from mpjpy.wire import (
    FRAME_HEADER_SIZE,
    JAVA_DTYPES,
    OBJECT_HEADER_SIZE,
    Type,
    WireType,
    aligned,
    object_header,
    read_section,
    wire_type,
)

_MAX_COUNT = 2**31 - 1
_JAVA_TYPES = {wire_type(dtype).description: type for type, dtype in JAVA_DTYPES.items()}


class SectionWriter:
    """The writer of a Buffer's sections, until the Buffer is committed.

    The last section is open, and its header is written when it closes. An OBJECT section is written
    only then, since its items precede its arrays. Room is reserved earlier, so closing cannot fail.
    """

    def __init__(self, arena: Arena, capacity: int | None, big: bool) -> None:
        self.size = 0
        self.big = big
        self.type: Type | None = None
        self._arena, self._capacity = arena, capacity
        self._memory = memoryview(b"")
        self._start = self._count = 0
        self._wire_type: WireType | None = None
        self._items = bytearray()
        self._arrays: list[memoryview] = []
        self._arrays_size = 0

    def reserve(self, size: int) -> None:
        """Make room for the message to grow to `size` bytes."""
        check_capacity(size, self._capacity)
        if size > len(self._memory):
            wanted = self._capacity or 1 << (size - 1).bit_length()
            if wanted > np.iinfo(np.intp).max:
                raise LimitError(f"{size} bytes are more than this processor can address")
            memory = memoryview(self._arena.take(wanted))
            memory[: self.size] = self._memory[: self.size]
            self._memory = memory

    def open(self, described: Any) -> None:
        """Start an empty section of a `Type` or a dtype."""
        type, element_type = _section_type(described)
        if element_type is None:
            nbytes = OBJECT_HEADER_SIZE + len(_list_header(0))
        else:
            nbytes = len(plain_header(type, element_type, 0, self.big))
        self._start, end = self._next_span(nbytes)
        self.type, self._wire_type, self._count, self.size = type, element_type, 0, end

    def add(self, source: Any, selection: ElementPositions, pickle: bool) -> None:
        """Add elements of an array, or items of a list, to the open section."""
        if self._wire_type is None:
            check_capacity(self._start + selection.count, self._capacity)  # an item takes a byte
            self._check_count(selection.count)
            self._add_items(
                [source[at] for at in selection.between(0, selection.count).tolist()], pickle
            )
            return
        element = element_for(self._wire_type, source, self.big, "source")
        end = self.size + selection.count * element.nbytes
        check_capacity(end, self._capacity)
        self._check_count(selection.count)
        self.reserve(end)
        selection.pack(source, element, self._memory[self.size : end])
        self.size, self._count = end, self._count + selection.count

    def put(self, payload: Any, pickle: bool) -> None:
        """Append the sections that describe and hold `payload`."""
        frame = self._encoded(payload, pickle)
        start, end = self._next_span(frame.remaining)
        frame.pack(self._memory[start:end])
        self.size = end

    def put_nested(self, buffer: Any) -> None:
        """Append a Buffer as one value. Encoded alone, it would give only its own sections."""
        frame, header = self._encoded([buffer], False), bytearray(OBJECT_HEADER_SIZE)
        frame.pack(header)
        packed = bytearray(read_description_size(header, self.big) - len(header))
        frame.pack(packed)
        frame.pack(bytearray(-len(packed) % 8))
        item = packed[len(_list_header(1)) :]
        head = object_header(True, 1, len(item), 1, self.big) + item
        head += bytes(-len(head) % 8)
        start, end = self._next_span(len(head) + frame.remaining)
        self._write_aligned(start, [head])
        frame.pack(self._memory[start + len(head) : end])
        self.size = end

    def finish(self) -> memoryview:
        """Return the sections. Nothing may be added afterwards."""
        self._close()
        return self._memory[: self.size]

    def _next_span(self, nbytes: int) -> tuple[int, int]:
        """Close the open section, and return the start and end of room for the next."""
        start = aligned(self.size)
        self.reserve(start + nbytes)
        self._close()
        self._memory[self.size : start] = bytes(start - self.size)
        return start, start + nbytes

    def _close(self) -> None:
        if self.type is None:
            return
        if self._wire_type is None:
            packed = _list_header(self._count) + self._items
            header = object_header(False, self._count, len(packed), len(self._arrays), self.big)
            self._write_aligned(self._start, [header + packed, *self._arrays])
        else:
            self._write_aligned(
                self._start, [plain_header(self.type, self._wire_type, self._count, self.big)]
            )
        self.type, self._items, self._arrays, self._arrays_size = None, bytearray(), [], 0

    def _write_aligned(self, at: int, parts: list[bytes | memoryview]) -> None:
        for part in parts:
            start = aligned(at)
            self._memory[at:start] = bytes(start - at)
            at = start + len(part)
            self._memory[start:at] = part

    def _check_count(self, more: int) -> None:
        if self.type is not Type.OTHER and self._count + more > _MAX_COUNT:
            raise LimitError(
                f"this section holds at most {_MAX_COUNT} elements, not {self._count + more}; "
                "start another, or use put(), which has no such limit"
            )

    def _encoded(self, payload: Any, pickle: bool) -> Outgoing:
        # The numbers of shared objects must differ from those of earlier calls in this section.
        # Each of those took at least a byte, so the count of bytes is a number that is still free.
        frame = encode(payload, self.big, True, False, pickle, len(self._items))
        frame.pack(bytearray(FRAME_HEADER_SIZE))
        return frame

    def _add_items(self, items: list[Any], pickle: bool) -> None:
        frame = self._encoded(items, pickle)
        check_capacity(frame.remaining, self._capacity)
        body = memoryview(self._arena.take(frame.remaining))
        frame.pack(body)
        section = read_section(body, 0, self.big)
        packed = packed_objects(body, section)[len(_list_header(len(items))) :]
        count, arrays_size = self._count + len(items), self._arrays_size
        for array in section.arrays:
            arrays_size = aligned(arrays_size) + array.end - array.start
        end = self._start + OBJECT_HEADER_SIZE + len(_list_header(count))
        end += len(self._items) + len(packed)
        if arrays_size:
            end = aligned(end) + arrays_size
        self.reserve(end)
        self._items += packed
        self._arrays += [body[array.start : array.end] for array in section.arrays]
        self.size, self._count, self._arrays_size = end, count, arrays_size


def check_capacity(size: int, capacity: int | None) -> None:
    """Refuse a message of `size` bytes if it passes a fixed capacity."""
    if capacity is not None and size > capacity:
        raise BufferOverflowError(
            f"the sections need {size} bytes or more, but this Buffer's capacity is {capacity}; "
            "a Buffer made without a capacity grows as needed"
        )


def _list_header(count: int) -> bytes:
    header: bytes = msgpack.Packer().pack_array_header(count)
    return header


def _section_type(described: Any) -> tuple[Type, WireType | None]:
    if isinstance(described, int):
        type = Type(described)
        if type is Type.ARRAY:
            raise ValueError("an ARRAY section needs a shape; call put(array)")
        if type is Type.OTHER:
            raise ValueError("an OTHER section needs an element type; pass its dtype")
        return type, None if type is Type.OBJECT else wire_type(JAVA_DTYPES[type])
    refusal = ValueError(f"expected a Type or a dtype, but got {described!r}")
    if described is None:  # which NumPy would take for float64
        raise refusal
    try:
        dtype = np.dtype(described)
    except TypeError:
        raise refusal from None
    if dtype.kind == "O":
        return Type.OBJECT, None
    if dtype.subdtype is not None:
        raise UnsupportedTypeError(f"no array has the dtype {dtype}; pass {dtype.base}")
    element_type = wire_type(dtype)
    return _JAVA_TYPES.get(element_type.description, Type.OTHER), element_type
