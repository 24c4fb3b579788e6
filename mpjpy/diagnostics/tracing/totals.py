"""Turns the ranks' records into a Profile, and finds where each rank's start-up ends.

A program's main loop is taken to be the line whose calls are many and span the longest time.
Start-up is all before the second call of that line, so it includes the first step and any
compiling. Without such a line, start-up is all before the job's first call.
"""

from collections.abc import Hashable, Mapping, Sequence

import numpy as np

from mpjpy.diagnostics.tracing.profiles import LineTotals, Profile, RankTotals, totals_of
from mpjpy.diagnostics.tracing.records import RankRecord

_MANY_CALLS = 10


def profile_of(records: Sequence[RankRecord], size: int) -> Profile:
    """Return the totals of a job of `size` ranks."""
    ranks = {record.identity: record.rank for record in records}
    starts = [
        start - record.start
        for record in records
        for start, site in zip(record.first_calls["start"].tolist(), record.sites, strict=True)
        if site.calls
    ]
    first_call = max(min(starts, default=0), 0)
    return Profile(size, [_rank_totals(record, ranks, first_call) for record in records])


def _rank_totals(
    record: RankRecord, ranks: Mapping[Hashable, int], first_call: float
) -> RankTotals:
    peer_ranks = {n: ranks[peer] for n, (peer, _) in enumerate(record.peers) if peer in ranks}
    loops = [
        ((end - again) * min(site.calls, _MANY_CALLS), again)
        for site, (again, end) in zip(record.sites, record.repeats, strict=True)
        if site.calls > 1
    ]
    host, seconds = record.host.partition(" ")[0], record.end - record.start
    start_up = min(max(loops)[1] if loops else first_call, seconds)

    lines: list[LineTotals] = []
    in_start_up, going_on = [], []
    for number, (site, (_, end)) in enumerate(zip(record.sites, record.repeats, strict=True)):
        if site.calls:
            waited_for = [(peer_ranks[n], s) for n, s in site.waited_for if n in peer_ranks]
            lines.append(site._replace(waited_for=waited_for))
            if end <= start_up:
                in_start_up.append(lines[-1])
            else:
                going_on.append(number)
    lost = record.first_calls[record.first_calls["start"] < record.complete_from]
    calls = np.concatenate([lost[lost["end"] > lost["start"]], record.calls])
    early = calls[(calls["end"] <= record.start + start_up) & np.isin(calls["site"], going_on)]
    in_start_up += totals_of(record.traced(early, ranks))
    sent_to = [(ranks[peer], nbytes) for peer, nbytes in record.peers if peer in ranks]
    kept = len(record.calls)
    return RankTotals(record.rank, host, seconds, kept, lines, sent_to, start_up, in_start_up)
