"""What is known about a message, and about a rank's traffic."""

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mpjpy.errors import LimitError, UnsupportedTypeError
from mpjpy.vocabulary import no_such_attribute
from mpjpy.wire import FRAME_HEADER_SIZE, ArrayHeader, Type, read_frame_header


@dataclass
class Status:
    """Describes a message. `probe` returns one, and `recv(status=Status())` fills it in."""

    source: int | None = None
    """The rank that sent it."""
    tag: int | None = None
    """The tag that it was sent with."""
    nbytes: int = 0
    """The size of a single array's data, or else of all the message's sections."""
    byteorder: Literal["big", "little"] | None = None
    """The byte order of its frame."""
    dtype: np.dtype[Any] | None = None
    """The element type of a single array as it would arrive; None for any other payload."""
    shape: tuple[int, ...] | None = None
    """The shape of a single array; None for any other payload."""

    if not TYPE_CHECKING:  # which would take any name for an attribute

        def __getattr__(self, name: str) -> None:
            raise no_such_attribute("Status", name)


@dataclass(frozen=True)
class PeerStats:
    """The traffic with one rank, as `Comm.stats` gives it."""

    messages_sent: int
    """The messages sent to that rank."""
    bytes_sent: int
    """Their bytes, headers included."""
    messages_received: int
    """The messages received from that rank."""
    bytes_received: int
    """Their bytes, headers included."""
    wait_seconds: float
    """The time spent waiting for that rank."""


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
