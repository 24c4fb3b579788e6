"""The control messages with which ranks tell each other that a communicator is closed or broken.

Each notice is a msgpack list: its kind, the number that the receiver has for the context, the
sender's rank, and then the arguments that are listed below.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, TypeAlias

import msgpack

from mpjpy.engine._engine import Context, Endpoint, Engine, send_notice

NEVER = 1 << 63
"""As the first collective that a rank misses: it has taken part in all of them."""

CountsByRank: TypeAlias = Sequence[tuple[int, int]]
"""For some ranks of a communicator, the rank and the number of messages on its endpoint."""


class NoticeKind(IntEnum):
    """The kinds of control message about a communicator that is closed or broken."""

    CLOSED = 0
    """The sender has closed the context: the number of its collectives, and a CloseNotice."""
    BROKEN = 1
    """A rank has left a collective unfinished: the sender's `first_break`, `first_departure`, and
    whether it has given up the collective because of another rank."""
    INQUIRY = 2
    """The sender wants to hear of those two events: its own number for the context, the rank that
    it asks, and whether the close notice is to include `sent`."""


@dataclass(slots=True)
class CloseNotice:
    """What a rank says when it closes a context."""

    reason: str
    """Completes a sentence such as "rank 3 has left the job"."""
    received: int
    """The serial number of the last message from the notified rank that had arrived by then."""
    refused: frozenset[int]
    """The serial numbers of those that had arrived, but were never matched."""
    sent: CountsByRank | None
    """How many messages it has sent to each rank. Only the deadlock detector asks for this."""


class Absence(NamedTuple):
    """A rank that takes no part in the collectives from number `collective` on."""

    collective: int
    rank: int
    reason: str


def earlier_absence(known: Absence | None, new: Absence | None) -> Absence | None:
    """Return the one that starts first, and `known` if they start together."""
    if new is None or (known is not None and known.collective <= new.collective):
        return known
    return new


def notify(
    engine: Engine, endpoint: Endpoint, kind: NoticeKind, number: int, rank: int, *arguments: object
) -> None:
    """Send a notice from `rank` for the context that has `number` at the other end."""
    send_notice(engine, endpoint, msgpack.packb([kind, number, rank, *arguments]))


def sent_counts(context: Context) -> CountsByRank:
    """Return the count of sent messages for each rank that has got one on `context`."""
    return [
        (rank, endpoint.sent)
        for rank, endpoint in context.connected_peers.copy().items()
        if context.size and (peer := context.peers[rank]) and peer.messages_sent
    ]


def received_counts(context: Context) -> CountsByRank:
    """Return the count of received messages for each connected peer of `context`."""
    return [(rank, each.received) for rank, each in context.connected_peers.copy().items()]
