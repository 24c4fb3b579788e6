"""Finds how long mpi4py's calls have waited, and for whom, from the times of the ranks' calls.

MPI does not tell. But a call cannot end before its partners' calls have begun, so it has waited
until the last of those that began while it ran. These are the wait states "late sender", "late
receiver" and "wait at N x N" of Geimer et al., "The Scalasca performance toolset architecture"
(Concurrency and Computation, 2010). A line's totals are scaled up from its calls on record.
"""

import bisect
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import Any

import numpy as np

from mpjpy.diagnostics.tracing._recorder import EventKind
from mpjpy.diagnostics.tracing.records import RankRecord

MPI4PY_PREFIX = "MPI."
"""The start of the name of each of mpi4py's calls that may wait for another rank."""
_LATENCY, _SLOWEST_BYTES_PER_SECOND = 20e-6, 1e8
# For an event of each kind, the kind of the partner's event that it may have to wait for.
_AWAITED = {
    EventKind.MPI_SENT: EventKind.MPI_RECEIVED,
    EventKind.MPI_SEND_ENDED: EventKind.MPI_RECEIVED,
    EventKind.MPI_RECEIVED: EventKind.MPI_SENT,
    EventKind.MPI_PROBED: EventKind.MPI_SENT,
    EventKind.MPI_ENTERED: EventKind.MPI_ENTERED,
    EventKind.MPI_LEFT: EventKind.MPI_ENTERED,
}


def find_waiting(records: Sequence[RankRecord]) -> None:
    """Fill in the waiting of mpi4py's calls and sites. The records are on one clock."""
    events = [list(_events(record)) for record in records]
    starts: dict[Hashable, list[tuple[float, int]]] = defaultdict(list)
    for index, record in enumerate(records):
        begun = record.calls["start"].tolist()
        for call, kind, peer, serial in events[index]:
            own = None if peer is None else record.identity
            starts[kind, own, peer, serial].append((begun[call], index))
    for partners in starts.values():
        partners.sort()
    complete_from = max((record.complete_from for record in records), default=0)

    for record, own_events in zip(records, events, strict=True):
        ends, latest = record.calls["end"].tolist(), dict[int, tuple[float, int]]()
        for call, kind, peer, serial in own_events:
            own = None if peer is None else record.identity
            partners = starts.get((_AWAITED[kind], peer, own, serial), [])
            if count := bisect.bisect(partners, (ends[call], len(records))):
                latest[call] = max(partners[count - 1], latest.get(call, partners[0]))
        sites = [n for n, site in enumerate(record.sites) if site.call.startswith(MPI4PY_PREFIX)]
        for calls in record.calls, record.first_calls:
            is_early = np.isin(calls["site"], sites) & (calls["start"] < complete_from)
            guesses = _guessed(calls["end"] - calls["start"], calls["sent"] + calls["received"])
            calls["waiting"][is_early] = guesses[is_early]
        record.peers, numbers = list(record.peers), {p: n for n, (p, _) in enumerate(record.peers)}
        for call, (start, index) in latest.items():
            row, late = record.calls[call], records[index].identity
            row["waiting"] = max(start - row["start"] - _LATENCY, 0)
            if row["waiting"]:
                row["late"] = numbers.setdefault(late, len(record.peers))
                record.peers += [(late, 0)] * (len(numbers) > len(record.peers))
        _scale_to_totals(record, sites)


def _events(record: RankRecord) -> Iterator[tuple[int, EventKind, Hashable, float]]:
    """Yield the call, the kind, the peer and the serial number of each of mpi4py's events."""
    if (record.events["kind"] >= EventKind.MPI_SENT).any():
        events = record.events.tolist()
        for event, call in record.calls_around_events().items():
            _, peer, serial, _, kind = events[event]
            if kind in _AWAITED:
                yield call, kind, None if peer < 0 else record.peers[int(peer)][0], serial


def _guessed(seconds: Any, nbytes: Any, calls: int = 1) -> Any:
    """Where the partners' calls are lost, what even a slow network would not need is waiting."""
    return np.maximum(seconds - calls * _LATENCY - nbytes / _SLOWEST_BYTES_PER_SECOND, 0)


def _scale_to_totals(record: RankRecord, numbers: list[int]) -> None:
    record.sites = list(record.sites)
    for number in numbers:
        site, first = record.sites[number], record.first_calls[number]
        kept = record.calls[record.calls["site"] == number]
        if not (seconds := (kept["end"] - kept["start"]).sum()):
            waiting = _guessed(site.seconds, site.sent + site.received, site.calls)
            record.sites[number] = site._replace(waiting=float(waiting))
            continue
        has_lost_first = len(kept) < site.calls  # which is often unlike the others
        rest = max(site.seconds - (first["end"] - first["start"]) * has_lost_first, 0)
        scaled = kept["waiting"] * rest / seconds
        by_peer = np.bincount(kept["late"].astype(int) + 1, scaled)[1:].tolist()
        record.sites[number] = site._replace(
            waiting=float(scaled.sum() + first["waiting"] * has_lost_first),
            waited_for=[(peer, seconds) for peer, seconds in enumerate(by_peer) if seconds],
        )
