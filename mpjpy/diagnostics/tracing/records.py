"""One rank's record: all that its recorder has, as bytes that can travel to another rank."""

import os
import sys
import time
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self

import msgpack
import numpy as np
from numpy.typing import NDArray

import mpjpy_system
from mpjpy.diagnostics.tracing._recorder import CallRecorder, CallSite
from mpjpy.diagnostics.tracing.profiles import LineTotals, TracedCall
from mpjpy.engine import Engine

_FILE_NAMES = "surrogatepass"  # a file's name need not be valid Unicode
_TIMES = "start", "end", "waiting"
CALL = np.dtype([(name, "f8") for name in (*_TIMES, "site", "thread", "sent", "received", "late")])
"""One call. `late` is the number of the peer for which it has waited longest, or -1."""
EVENT = np.dtype([(name, "f8") for name in ("time", "peer", "serial", "thread", "kind")])
"""One end of a message or a collective. `kind` is an EventKind."""


@dataclass
class RankRecord:
    """What one rank has recorded. Times are seconds on the monotonic clock of its host."""

    rank: int
    identity: Hashable
    host: str
    """The host's name, and after a space what tells its clock from all others."""
    start: float
    end: float
    epoch: float
    """When the monotonic clock read zero, by the host's wall clock."""
    sites: Sequence[LineTotals]
    """Their `waited_for` names peers by their numbers in `peers`, and not yet by rank."""
    peers: Sequence[tuple[Hashable, int]]
    """The identity of each peer, and the bytes sent to it."""
    calls: NDArray[np.void]
    events: NDArray[np.void]
    first_calls: NDArray[np.void]
    """The first call of each site, which `calls` may have lost."""
    repeats: Sequence[tuple[float, float]]
    """For each site, when its second call began and its last ended, in seconds after `start`."""

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        fields = msgpack.unpackb(packed, use_list=False, unicode_errors=_FILE_NAMES)
        order: Literal["<", ">"] = ">" if fields.pop("byteorder") == "big" else "<"
        for name, row in ("calls", CALL), ("events", EVENT), ("first_calls", CALL):
            fields[name] = np.frombuffer(fields[name], row.newbyteorder(order)).astype(row)
        fields["sites"] = [LineTotals(*site) for site in fields["sites"]]
        return cls(**fields)

    @property
    def complete_from(self) -> float:
        """The time from which `calls` has all of the rank's calls."""
        is_cut = 0 < len(self.calls) < sum(site.calls for site in self.sites)
        return float(self.calls["start"][0]) if is_cut else self.start

    def traced(self, rows: NDArray[np.void], ranks: Mapping[Hashable, int]) -> list[TracedCall]:
        """Return some of its calls. `ranks` has the rank of each identity."""
        peers = [*(ranks.get(identity) for identity, _ in self.peers), None]
        return [
            TracedCall(
                self.rank, *self.sites[int(site)][:3], start, end - start, waiting,
                peers[int(late)], int(sent), int(received),
            )
            for start, end, waiting, site, _, sent, received, late in rows.tolist()
        ]  # fmt: skip

    def calls_around_events(self) -> dict[int, int]:
        """Return the index of the call in which each event lies, if that is still on record."""
        found: dict[int, int] = {}
        times = self.events["time"]
        for thread in set(self.calls["thread"].tolist()):
            (own,) = (self.calls["thread"] == thread).nonzero()
            before = self.calls["start"][own].searchsorted(times, "right") - 1
            is_inside = (before >= 0) & (times <= self.calls["end"][own[before]])
            (inside,) = (is_inside & (self.events["thread"] == thread)).nonzero()
            found.update(zip(inside.tolist(), own[before[inside]].tolist(), strict=True))
        return found


def packed_record(engine: Engine, most: int) -> bytes:
    """Return the rank's record with its latest `most` calls, or b"" if it records nothing."""
    recorder = engine.recorder
    if not isinstance(recorder, CallRecorder):
        return b""
    # Other threads may go on recording. Sites and peers are only ever added, so copies that are
    # made after the snapshot have all that its rows refer to.
    end, calls, events = recorder.snapshot(most)
    epoch, sites, traffic = time.time() - end, recorder.sites.copy(), recorder.traffic.copy()
    fields = {
        "rank": engine.rank,
        "identity": engine.local.identity,
        "host": f"{ascii(os.uname().nodename)[1:-1]} {mpjpy_system.host_identity('time')}",
        "start": recorder.start,
        "end": end,
        "epoch": epoch,
        "sites": list(map(_totals, sites)),
        "peers": [(endpoint.identity, peer.bytes_sent) for endpoint, peer in traffic.items()],
        "calls": calls,
        "events": events,
        "first_calls": b"".join(site.first_call for site in sites),
        "repeats": [(s.second_start - recorder.start, s.last_end - recorder.start) for s in sites],
        "byteorder": sys.byteorder,
    }
    return bytes(msgpack.packb(fields, unicode_errors=_FILE_NAMES))


def _totals(site: CallSite) -> LineTotals:
    totals = site.calls, site.sent, site.received, site.seconds, site.waiting
    return LineTotals(
        site.file, site.line, site.name, *totals, list(site.waited_for.copy().items())
    )
