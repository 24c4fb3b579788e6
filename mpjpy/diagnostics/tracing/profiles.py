"""A job's totals by source line, and their table."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from mpjpy.diagnostics.tracing.bottleneck import ProfileRow, bottleneck
from mpjpy.engine import name_ranks

_MOST_ROWS = 40


class LineTotals(NamedTuple):
    """One rank's calls of one name on one line."""

    file: str
    line: int
    call: str
    calls: int
    sent: int
    received: int
    seconds: float
    waiting: float
    waited_for: list[tuple[int, float]]


class RankTotals(NamedTuple):
    """One rank's totals. A trace has only the last `kept` of its calls."""

    rank: int
    host: str
    seconds: float
    kept: int
    lines: list[LineTotals]
    sent_to: list[tuple[int, int]]
    start_up: float = 0
    """The seconds of its start-up."""
    in_start_up: Sequence[LineTotals] = ()
    """The part of `lines` that lies in those seconds."""


class TracedCall(NamedTuple):
    """One call, in seconds. It has spent the first `waiting` of them mostly on `late_rank`."""

    rank: int
    file: str
    line: int
    call: str
    start: float
    seconds: float
    waiting: float
    late_rank: int | None
    sent: int
    received: int


class Profile(NamedTuple):
    """The totals of a job. A rank that gave no record is not among `ranks`."""

    size: int
    ranks: list[RankTotals]


def printable(text: str) -> str:
    """Return `text` with escapes for all that could steer a terminal."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def totals_of(calls: Iterable[TracedCall]) -> list[LineTotals]:
    """Return the totals of some calls of one rank."""
    by_line: dict[tuple[str, int, str], list[TracedCall]] = defaultdict(list)
    for call in calls:
        by_line[call.file, call.line, call.call].append(call)
    lines = []
    for line, own in by_line.items():
        waited_for: dict[int, float] = defaultdict(float)
        for call in own:
            if call.late_rank is not None:
                waited_for[call.late_rank] += call.waiting
        sums = map(
            sum, zip(*((c.sent, c.received, c.seconds, c.waiting) for c in own), strict=True)
        )
        sent, received, seconds, waiting = sums
        lines.append(
            LineTotals(*line, len(own), sent, received, seconds, waiting, [*waited_for.items()])
        )
    return lines


def between(profile: Profile, calls: Sequence[TracedCall], start: float, end: float) -> Profile:
    """Return the totals of a part of a trace. Of a call that lies across an end, a part counts."""
    inside = defaultdict(list)
    for call in calls:
        first, last = max(call.start, start), min(call.start + call.seconds, end)
        if first <= last:
            waiting = max(min(call.start + call.waiting, last) - first, 0)
            inside[call.rank].append(call._replace(seconds=last - first, waiting=waiting))
    ranks = [
        RankTotals(rank, host, end - start, len(inside[rank]), totals_of(inside[rank]), sent_to)
        for rank, host, _, _, _, sent_to, *_ in profile.ranks
    ]
    return Profile(profile.size, ranks)


def rows_of(profile: Profile, has_start_up: bool = True) -> list[ProfileRow]:
    """Return the lines of all ranks, with those that take most time first."""
    files = {line.file for rank in profile.ranks for line in rank.lines}
    names = defaultdict(list)
    for file in files:
        names[os.path.basename(file)].append(file)
    rows: dict[tuple[str, int, str], ProfileRow] = {}
    for rank in profile.ranks:
        for line in [*rank.lines, *map(_negated, () if has_start_up else rank.in_start_up)]:
            name = os.path.basename(line.file)
            place = printable(name if len(names[name]) == 1 else line.file)
            row = ProfileRow(f"{place}:{line.line}", printable(line.call))
            rows.setdefault(line[:3], row).add(rank.rank, *line[3:])
    called = [row for row in rows.values() if row.calls > 0]
    return sorted(called, key=lambda row: (-sum(row.seconds.values()), row.place, row.call))


def _negated(line: LineTotals) -> LineTotals:
    totals = -line.calls, -line.sent, -line.received, -line.seconds, -line.waiting
    return LineTotals(
        line.file,
        line.line,
        line.call,
        *totals,
        [(peer, -seconds) for peer, seconds in line.waited_for],
    )


def report(profile: Profile, is_traced: bool = True) -> str:
    """Return the table and its bottleneck. If the job `is_traced`, say if calls were left out."""
    rows, ranks = rows_of(profile), profile.ranks
    longest = max((rank.seconds for rank in ranks), default=0)
    table = [["line", "call", "ranks", "count", "sent", "received"]]
    table[0] += "time", "waiting for a late peer", "moving data"
    for row in rows[:_MOST_ROWS]:
        moving = [seconds - row.waiting[rank] for rank, seconds in row.seconds.items()]
        times = list(row.seconds.values()), list(row.waiting.values()), moving
        counts = len(row.seconds), row.calls, row.sent, row.received
        table.append([row.place, row.call, *(f"{n:,}" for n in counts), *map(_spread, times)])
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = [
        f"mpjpy profile of {profile.size} rank{'s' * (profile.size != 1)} over {longest:.3f} s. "
        "Counts and bytes are totals; times are ms on the lowest / mean / highest rank."
    ]
    for cells in table:
        aligned = map(format, cells, [f"{'<>'[n > 1]}{width}" for n, width in enumerate(widths)])
        lines.append("  ".join(aligned))
    if rest := rows[_MOST_ROWS:]:
        seconds = sum(sum(row.seconds.values()) for row in rest) / len(ranks)
        lines.append(f"and {len(rest):,} more lines, with {1e3 * seconds:,.1f} ms on the mean rank")
    if missing := sorted(set(range(profile.size)) - {rank.rank for rank in ranks}):
        lines.append(f"No record came from {name_ranks(missing)}.")
    calls = sum(line.calls for rank in ranks for line in rank.lines)
    if is_traced and (kept := sum(rank.kept for rank in ranks)) < calls:
        lines.append(f"The totals are exact; the trace has the latest {kept:,} of {calls:,} calls.")
    if start_up := sum(rank.start_up for rank in ranks):
        in_calls = sum(line.seconds for rank in ranks for line in rank.in_start_up)
        lines.append(
            f"The finding below leaves out start-up: the first {start_up / len(ranks):.3f} s, "
            f"of which calls took {min(in_calls / start_up, 1):.0%}."
        )
    elapsed = sum(rank.seconds for rank in ranks) - start_up
    return "\n".join([*lines, bottleneck(rows_of(profile, has_start_up=False), elapsed)])


def _spread(seconds: Sequence[float]) -> str:
    values = min(seconds), sum(seconds) / len(seconds), max(seconds)
    return " / ".join(f"{max(1e3 * value, 0):,.1f}" for value in values)
