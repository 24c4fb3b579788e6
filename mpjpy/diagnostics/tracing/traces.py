"""A trace as a file in Chrome's trace-event format. The totals are under its key "mpjpy"."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mpjpy.diagnostics.tracing.clocks import TracedMessage
from mpjpy.diagnostics.tracing.profiles import LineTotals, Profile, RankTotals, TracedCall
from mpjpy.diagnostics.tracing.records import RankRecord
from mpjpy.errors import FormatError
from mpjpy.files.drafts import replace_file

_VERSION = 1


def write_trace(
    path: Path, profile: Profile, records: Sequence[RankRecord], messages: Sequence[TracedMessage]
) -> None:
    """Replace the file at `path`."""
    ranks = [
        rank._asdict()
        | {"lines": [line._asdict() for line in rank.lines]}
        | {"in_start_up": [line._asdict() for line in rank.in_start_up]}
        for rank in profile.ranks
    ]
    totals = {"version": _VERSION, "size": profile.size, "ranks": ranks}
    events = list(_trace_events(records, messages))
    trace = {"displayTimeUnit": "ns", "mpjpy": totals, "traceEvents": events}
    text = json.dumps(trace, separators=(",", ":")).encode("ascii")
    replace_file(path, lambda file: file.write(text))


def _trace_events(
    records: Sequence[RankRecord], messages: Sequence[TracedMessage]
) -> Iterator[dict[str, Any]]:
    tracks: list[dict[float, dict[str, int]]] = []
    ranks = {record.identity: record.rank for record in records}
    for record in records:
        rank, threads = record.rank, record.calls["thread"].tolist()
        for name, value in ("name", f"rank {rank}"), ("sort_index", rank):
            yield {"ph": "M", "name": f"process_{name}", "pid": rank, "args": {name: value}}
        track = {
            thread: {"pid": rank, "tid": rank + number * (records[-1].rank + 1)}
            for number, thread in enumerate(dict.fromkeys(threads))
        }
        for thread, call in zip(threads, record.traced(record.calls, ranks), strict=True):
            yield {"ph": "X", "name": call.call, "cat": "call"} | track[thread] | _slice(call)
        tracks.append(track)
    in_calls = [record.calls_around_events() for record in records]
    for number, (sender, sent, receiver, received) in enumerate(messages):
        if sent in in_calls[sender] and received in in_calls[receiver]:
            for phase, index, event in ("s", sender, sent), ("f", receiver, received):
                time, _, _, thread, _ = records[index].events[event].item()
                flow = {"ph": phase, "name": "message", "cat": "message", "id": number, "bp": "e"}
                yield flow | tracks[index][thread] | {"ts": _microseconds(time)}


def _slice(call: TracedCall) -> dict[str, Any]:
    facts = {"file": call.file, "line": call.line, "waiting_us": _microseconds(call.waiting)}
    facts |= {"bytes_sent": call.sent, "bytes_received": call.received}
    if call.late_rank is not None:
        facts["late_rank"] = call.late_rank
    start, end = _microseconds(call.start), _microseconds(call.start + call.seconds)
    return {"ts": start, "dur": round(end - start, 3), "args": facts}


def _microseconds(seconds: float) -> float:
    return round(1e6 * seconds, 3)


def read_trace(path: Path) -> tuple[Profile, list[TracedCall]]:
    """Return the totals and the calls of a trace, or raise FormatError or OSError."""
    try:
        trace = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise FormatError(f"it is damaged, or no trace: it is not JSON ({error})") from None
    if not (isinstance(trace, dict) and isinstance(totals := trace.get("mpjpy"), dict)):
        raise FormatError('it is no trace of mpjpy\'s: it lacks the totals under the key "mpjpy"')
    if totals.get("version") != _VERSION:
        raise FormatError(f"its version is not {_VERSION}; upgrade mpjpy, unless it is damaged")
    try:
        size = _number(totals, "size", int, 1 << 24)
        ranks = [_rank(rank, size) for rank in totals["ranks"]]
        calls = [event for event in trace["traceEvents"] if event["ph"] == "X"]
        return Profile(size, ranks), [_traced_call(call, size) for call in calls]
    except KeyError as error:
        raise FormatError(f"it is damaged: an entry lacks {error}") from None
    except (TypeError, IndexError, ValueError) as error:
        raise FormatError(f"it is damaged: {error}") from None


def _number(entry: Any, key: Any, kind: type, limit: float = 1e30) -> Any:
    value = entry[key]
    if type(value) not in (int, kind) or not 0 <= value < limit:
        raise ValueError(f"{key!r} is {ascii(value)[:40]}, which it cannot be")
    return value


def _pairs(entries: Any, kind: type, size: int) -> list[tuple[int, Any]]:
    return [(_number(pair, 0, int, size), _number(pair, 1, kind)) for pair in entries]


def _line(line: Any, size: int) -> LineTotals:
    return LineTotals(
        str(line["file"]),
        _number(line, "line", int),
        str(line["call"]),
        _number(line, "calls", int),
        _number(line, "sent", int),
        _number(line, "received", int),
        _number(line, "seconds", float),
        _number(line, "waiting", float),
        _pairs(line["waited_for"], float, size),
    )


def _rank(entry: Any, size: int) -> RankTotals:
    entry = {"start_up": 0, "in_start_up": []} | entry  # which release 2 did not write
    return RankTotals(
        _number(entry, "rank", int, size),
        str(entry["host"]),
        _number(entry, "seconds", float),
        _number(entry, "kept", int),
        [_line(line, size) for line in entry["lines"]],
        _pairs(entry["sent_to"], int, size),
        _number(entry, "start_up", float),
        [_line(line, size) for line in entry["in_start_up"]],
    )


def _traced_call(call: Any, size: int) -> TracedCall:
    facts = call["args"]
    return TracedCall(
        _number(call, "pid", int, size),
        str(facts["file"]),
        _number(facts, "line", int),
        str(call["name"]),
        _number(call, "ts", float) / 1e6,
        _number(call, "dur", float) / 1e6,
        _number(facts, "waiting_us", float) / 1e6,
        _number(facts, "late_rank", int, size) if "late_rank" in facts else None,
        _number(facts, "bytes_sent", int),
        _number(facts, "bytes_received", int),
    )
