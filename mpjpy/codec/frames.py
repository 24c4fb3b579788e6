"""Frames as bytes: `dumps` and `loads`."""

import struct
from collections.abc import Iterable
from typing import Any

import numpy as np

from mpjpy.arena import message_arena
from mpjpy.codec._codec import (
    Outgoing,
    encode,
    frame_bytes,
    overlap,
    prepare,
    read_payload,
    read_usual_frame,
)
from mpjpy.codec.mismatch import Mismatch
from mpjpy.codec.pickling import checked_pickle_flag
from mpjpy.codec.section_holder import SectionHolder, new_buffer
from mpjpy.errors import BufferOverflowError, FormatError, ShapeMismatchError, UnsupportedTypeError
from mpjpy.kernels import crc32
from mpjpy.wire import (
    CHECKSUM_SIZE,
    FRAME_HEADER_SIZE,
    check_message_size,
    read_frame_header,
    wire_order,
)


def dumps(
    payload: Any, *, byteorder: str | None = None, checksum: bool = False, pickle: bool = False
) -> bytes:
    """Return the frame of `payload`: the bytes that `Comm.send` would deliver.

    `byteorder` is "big", "little", "native", or None for "as it lies in memory". With an explicit
    one, equal values give equal bytes on every platform. `checksum` appends a CRC-32.
    With `pickle`, a value that would be refused or change its type is pickled.
    """
    return frame_bytes(payload, byteorder, checksum, pickle)


def loads(data: Any, *, out: Any = None, pickle: bool = False) -> Any:
    """Return the payload of the one frame in `data`, in `out` if that is given.

    A damaged frame raises FormatError before `out` changes. One that holds a pickle raises
    UnsupportedTypeError, unless `pickle` says that you trust it to run code.
    """
    if out is None and type(data) is bytes:
        try:
            if (value := read_usual_frame(data, pickle)) is not data:
                return value
        except (UnsupportedTypeError, BufferOverflowError) as error:
            body, big, _ = open_frame(data)
            error.payload = as_buffer([body], len(body), big)
            raise
    checked_pickle_flag(pickle)
    prepare(out)
    body, big, of_buffer = open_frame(data)
    if of_buffer or isinstance(out, SectionHolder):
        return as_buffer([body], len(body), big, out)
    try:
        if out is not None and type(body.obj) is not bytes and overlap(np.asarray(body), out):
            body = memoryview(bytes(body))
        return read_payload(body, big, out, True, pickle)
    except (UnsupportedTypeError, BufferOverflowError) as error:
        error.payload = as_buffer([body], len(body), big)
        raise


def as_buffer(steps: Iterable[Any], size: int, big: bool, out: Any = None) -> SectionHolder:
    """Copy a body of `size` bytes into the Buffer `out`, or a new one. Another `out` is refused."""
    buffer = out if isinstance(out, SectionHolder) else new_buffer()
    try:
        buffer._check_room(size)
    except BufferOverflowError as error:
        error.payload = as_buffer(steps, size, big)
        raise
    block = message_arena.take(size)
    room = memoryview(block)
    for step in steps:
        room[: len(step)] = step
        room = room[len(step) :]
    buffer._adopt(block, big)
    if out is None or out is buffer:
        return buffer
    mismatch = Mismatch(ShapeMismatchError, "arrays", "out", "a Buffer").worded(None)
    mismatch.payload = buffer
    raise mismatch


def stored_frame(payload: Any, byteorder: str | None, checksum: bool, pickle: bool) -> Outgoing:
    return encode(
        payload, wire_order(byteorder), byteorder is not None, checksum, checked_pickle_flag(pickle)
    )


def checksum_bytes(crc: int, big: bool) -> bytes:
    return struct.pack(">I" if big else "<I", crc)


def check_checksum(crc: int, big: bool, stored: bytearray | memoryview) -> None:
    if checksum_bytes(crc, big) != bytes(stored):
        raise FormatError("the frame is damaged: its checksum does not match")


def size_error(declared: int, present: int) -> FormatError:
    fault = "is truncated" if present < declared else "has bytes after its end"
    return FormatError(f"the frame {fault}: it declares {declared} bytes, and {present} are here")


def frame_size(header: bytes) -> int:
    """Return the bytes of the whole frame that starts with `header`."""
    body, _, _, checksum = read_frame_header(header)
    return FRAME_HEADER_SIZE + body + CHECKSUM_SIZE * checksum


def bytes_in(data: Any) -> memoryview:
    """Return the bytes of any buffer, copied only if they are not contiguous."""
    try:
        view = memoryview(data)
    except TypeError:
        raise TypeError(f"data must be bytes or the like, not {type(data).__name__}") from None
    return view.cast("B") if view.c_contiguous and view.nbytes else memoryview(view.tobytes())


def open_frame(data: Any) -> tuple[memoryview, bool, bool]:
    """Check a frame's size and checksum, and return (body, big, is_buffer)."""
    frame = bytes_in(data)
    header = bytes(frame[:FRAME_HEADER_SIZE])
    size = frame_size(header)
    if len(frame) != size:
        raise size_error(size, len(frame))
    body, big, of_buffer, checksum = read_frame_header(header)
    end = FRAME_HEADER_SIZE + body
    check_message_size(end)
    if checksum:
        check_checksum(crc32(frame[:end]), big, frame[end:])
    return frame[FRAME_HEADER_SIZE:end], big, of_buffer
