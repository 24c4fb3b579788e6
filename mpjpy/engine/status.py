"""What is known about a message, and about a rank's traffic."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from mpjpy.vocabulary import no_such_attribute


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
