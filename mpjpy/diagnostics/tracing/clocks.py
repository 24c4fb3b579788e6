"""Puts the events of all ranks on one clock, on which no message arrives before it was sent."""

from collections import defaultdict, deque
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpjpy.diagnostics.tracing._recorder import EventKind
from mpjpy.diagnostics.tracing.records import RankRecord


class TracedMessage(NamedTuple):
    """A message. `sender` and `receiver` index the records, `sent` and `received` their events."""

    sender: int
    sent: int
    receiver: int
    received: int


def messages_of(records: Sequence[RankRecord], sending: EventKind) -> list[TracedMessage]:
    """Return the messages of mpjpy, or of mpi4py, whose two ends are both still on record."""
    sends, receives = {}, {}
    for index, record in enumerate(records):
        for number, (_, peer, serial, _, kind) in enumerate(record.events.tolist()):
            if kind == sending:
                sends[record.identity, record.peers[int(peer)][0], serial] = index, number
            elif kind == sending + 1:
                receives[record.peers[int(peer)][0], record.identity, serial] = index, number
    return [TracedMessage(*sends[key], *end) for key, end in receives.items() if key in sends]


def align(records: Sequence[RankRecord]) -> list[TracedMessage]:
    """Change all times, so that the first rank starts at 0, and return the messages.

    The numbers of mpi4py's messages are wrong once C code has sent or received some. So those never
    put a clock forward, and are left out if they seem to arrive before they were sent.
    """
    messages, of_mpi4py = (messages_of(records, k) for k in (EventKind.SENT, EventKind.MPI_SENT))
    offsets = _offsets(records, messages or of_mpi4py)
    zero = min(record.start + offsets[record.host] for record in records)
    for record in records:
        shift = offsets[record.host] - zero
        for times in _times(record):
            times += shift
        record.start, record.end = record.start + shift, record.end + shift
    for record, delays in zip(records, _delays(records, messages), strict=True):
        steps = record.events["time"].copy()
        for times in _times(record):
            times += np.array([0, *delays])[steps.searchsorted(times, "right")]
    when = [record.events["time"].tolist() for record in records]
    return messages + [
        m for m in of_mpi4py if when[m.sender][m.sent] < when[m.receiver][m.received]
    ]


def _times(record: RankRecord) -> list[NDArray[np.float64]]:
    rows = record.calls, record.first_calls
    return [*(calls[end] for calls in rows for end in ("start", "end")), record.events["time"]]


def _offsets(records: Sequence[RankRecord], messages: Sequence[TracedMessage]) -> dict[str, float]:
    """Return what to add to each host's clock.

    As in NTP, the fastest message each way between two hosts is taken to have been equally fast.
    A host that has no such pair of messages is placed by its wall clock.
    """
    times = [record.events["time"].tolist() for record in records]
    fastest: dict[str, dict[str, float]] = defaultdict(dict)
    for sender, sent, receiver, received in messages:
        taken = times[receiver][received] - times[sender][sent]
        ways = fastest[records[sender].host]
        ways[records[receiver].host] = min(taken, ways.get(records[receiver].host, taken))
    offsets: dict[str, float] = {}
    for record in records:
        if record.host in offsets:
            continue
        offsets[record.host], hosts = record.epoch - records[0].epoch, deque([record.host])
        while hosts:
            host = hosts.popleft()
            for other, there in list(fastest[host].items()):
                if other not in offsets and host in fastest[other]:
                    offsets[other] = offsets[host] - (there - fastest[other][host]) / 2
                    hosts.append(other)
    return offsets


def _delays(records: Sequence[RankRecord], messages: Sequence[TracedMessage]) -> list[list[float]]:
    """Return for each event how far its rank's clock must be put forward from there on.

    Clocks drift, so offsets alone cannot order every message. This is the rule of Lamport's logical
    clocks: a receive is moved to just after its send, and so is all that follows on that rank.
    """
    times = [record.events["time"].tolist() for record in records]
    causes = {message[2:]: message[:2] for message in messages}
    delays: list[list[float]] = [[] for _ in records]
    ready, waiting = list(range(len(records))), {}
    while ready:
        own = delays[index := ready.pop()]
        while (number := len(own)) < len(times[index]):
            delay = own[-1] if own else 0
            if cause := causes.get((index, number)):
                sender, sent = cause
                if sent >= len(delays[sender]):
                    waiting[cause] = index
                    break
                delay = max(
                    delay, times[sender][sent] + delays[sender][sent] - times[index][number] + 2e-9
                )
            own.append(delay)
            if (index, number) in waiting:
                ready.append(waiting.pop((index, number)))
    return delays
