"""Frames as bytes: `dumps` and `loads`."""

import struct
import zlib
from typing import TYPE_CHECKING, Any

import numpy as np

from mpjpy.buffer._decode import read_payload
from mpjpy.buffer._destination import prepare
from mpjpy.buffer._encode import Outgoing, encode
from mpjpy.buffer.aliasing import overlap
from mpjpy.buffer.mismatch import Mismatch
from mpjpy.errors import BufferOverflowError, FormatError, ShapeMismatchError, UnsupportedTypeError
from mpjpy.memory.arenas import message_arena
from mpjpy.wire import (
    CHECKSUM_SIZE,
    FRAME_HEADER_SIZE,
    check_message_size,
    read_frame_header,
    wire_order,
)

if TYPE_CHECKING:
    from mpjpy.buffer.message import Buffer


def dumps(payload: Any, *, byteorder: str | None = None, checksum: bool = False) -> bytes:
    """Return the frame of `payload`: the bytes that `Comm.send` would deliver.

    `byteorder` is "big", "little", "native", or None for "as it lies in memory". With an explicit
    one, equal values give equal bytes on every platform. `checksum` appends a CRC-32.
    """
    frame = stored_frame(payload, byteorder, checksum)
    data = frame.to_bytes()
    return data + checksum_bytes(zlib.crc32(data), frame.big) if checksum else data


def loads(data: Any, *, out: Any = None) -> Any:
    """Return the payload of the one frame in `data`, in `out` if that is given.

    A damaged frame raises FormatError before `out` changes.
    """
    from mpjpy.buffer.message import Buffer

    prepare(out)
    body, big, is_buffer = open_frame(data)
    try:
        if isinstance(out, Buffer):
            return _copied_into(out, body, big)
        if not is_buffer:
            if out is not None and type(body.obj) is not bytes and overlap(np.asarray(body), out):
                body = memoryview(bytes(body))
            return read_payload(body, big, out, True)
    except (UnsupportedTypeError, BufferOverflowError) as error:
        error.payload = _copied_into(Buffer(), body, big)
        raise
    buffer = _copied_into(Buffer(), body, big)
    if out is None:
        return buffer
    mismatch = Mismatch(ShapeMismatchError, "arrays", "out", "a Buffer").worded(None)
    mismatch.payload = buffer
    raise mismatch


def _copied_into(buffer: "Buffer", body: memoryview, big: bool) -> "Buffer":
    buffer._check_room(len(body))
    block = message_arena.take(len(body))
    memoryview(block)[:] = body
    buffer._adopt(block, big)
    return buffer


def stored_frame(payload: Any, byteorder: str | None, checksum: bool) -> Outgoing:
    return encode(payload, wire_order(byteorder), byteorder is not None, checksum)


def checksum_bytes(crc: int, big: bool) -> bytes:
    return struct.pack(">I" if big else "<I", crc)


def frame_size(header: bytes) -> int:
    """Return the bytes of the whole frame that starts with `header`."""
    body, _, _, checksum = read_frame_header(header)
    return FRAME_HEADER_SIZE + body + CHECKSUM_SIZE * checksum


def open_frame(data: Any) -> tuple[memoryview, bool, bool]:
    """Check a frame's size and checksum, and return (its body, big-endian?, a Buffer's?)."""
    try:
        frame = memoryview(data)
    except TypeError:
        raise TypeError(f"a frame is bytes or the like, not {type(data).__name__}") from None
    frame = frame.cast("B") if frame.c_contiguous and frame.nbytes else memoryview(frame.tobytes())
    header = bytes(frame[:FRAME_HEADER_SIZE])
    size = frame_size(header)
    if len(frame) != size:
        fault = "is truncated" if len(frame) < size else "has bytes after its end"
        raise FormatError(f"the frame {fault}: it declares {size} bytes, and {len(frame)} are here")
    body, big, is_buffer, checksum = read_frame_header(header)
    end = FRAME_HEADER_SIZE + body
    check_message_size(end)
    if checksum and checksum_bytes(zlib.crc32(frame[:end]), big) != frame[end:]:
        raise FormatError("the frame is damaged: its checksum does not match")
    return frame[FRAME_HEADER_SIZE:end], big, is_buffer
