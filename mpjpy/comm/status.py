"""What is known about a message, and about a rank's traffic."""

import contextlib
from dataclasses import dataclass
from typing import Any

import numpy as np

from mpjpy.errors import LimitError, UnsupportedTypeError
from mpjpy.wire import FRAME_HEADER_SIZE, ArrayHeader, Type, read_frame_header


@dataclass
class Status:
    """Describes a message. `probe` returns one, and `recv(status=Status())` fills it in.

    `dtype` and `shape` are those of a single array as it would arrive, and None for any other
    payload. `nbytes` is the size of that array's data, or else of all the message's sections.
    """

    source: int | None = None
    tag: int | None = None
    nbytes: int = 0
    byteorder: str | None = None
    dtype: np.dtype[Any] | None = None
    shape: tuple[int, ...] | None = None


@dataclass(frozen=True)
class PeerStats:
    """The traffic with one rank. Bytes include headers."""

    messages_sent: int
    bytes_sent: int
    messages_received: int
    bytes_received: int
    wait_seconds: float


def fill_status(status: Status, source: int, tag: int, prefix: bytes | None) -> Status:
    """Describe the frame that starts with `prefix`; None stands for no message."""
    vars(status).update(vars(Status(source, tag)))
    if prefix is not None:
        status.nbytes, big, is_buffer, _ = read_frame_header(prefix)
        status.byteorder = "big" if big else "little"
        if not is_buffer and prefix[FRAME_HEADER_SIZE] == Type.ARRAY:
            with contextlib.suppress(UnsupportedTypeError, LimitError):  # the receive raises it
                header = ArrayHeader.parse(prefix[FRAME_HEADER_SIZE:])
                status.nbytes, status.shape = header.nbytes, header.shape
                status.dtype = header.wire_type.dtype
    return status
