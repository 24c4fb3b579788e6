"""Records with clocks that no one machine has, and traces that are damaged."""

import copy
import itertools
import json

import numpy as np
import pytest

from mpjpy import FormatError
from mpjpy.diagnostics.tracing import read_trace, report
from mpjpy.diagnostics.tracing.clocks import align
from mpjpy.diagnostics.tracing.profiles import LineTotals
from mpjpy.diagnostics.tracing.records import CALL, EVENT, RankRecord
from mpjpy.diagnostics.tracing.totals import profile_of
from mpjpy.diagnostics.tracing.traces import write_trace
from traces import arrows_of, slices_of


def ring(path, clocks):
    """Trace a token that goes round once a second, in hops of 20 microseconds."""
    size, records = len(clocks), []
    for rank, (offset, rate) in enumerate(clocks):
        calls, events = [], []
        for lap in range(1, 31):
            steps = [(rank + 0.1, 1, lap), (rank or size, 0, -lap)]
            for hop, peer, serial in sorted(steps):
                time = offset + rate * (lap + 20e-6 * hop)
                calls.append((time - 1e-7, time + 1e-7, 0, 0, 1, 8, 8, -1))
                events.append((time, peer, abs(serial), 1, serial < 0))
        sites = [LineTotals("ring.py", 3, "step", 60, 480, 480, 1.0, 0.0, ())]
        peers = [((rank - 1) % size, 0), ((rank + 1) % size, 480)]
        events = (
            np.array(calls, CALL),
            np.array(events, EVENT),
            np.array(calls[:1], CALL),
            [(1, 30)],
        )
        records.append(
            RankRecord(rank, rank, f"h{rank}", offset, offset + 31, 0, sites, peers, *events)
        )
    messages = align(records)
    write_trace(path, profile_of(records, size), records, messages)
    return json.loads(path.read_text())


@pytest.mark.parametrize("drift", [0, 1e-4, -1e-4])
def test_no_message_arrives_before_it_was_sent_whatever_the_clocks(tmp_path, drift):
    trace = ring(tmp_path / "t.json", [(0, 1), (-0.3, 1 + drift), (0.2, 1 - drift)])
    assert len(arrows_of(trace)) == 90
    for rank in range(3):
        calls = slices_of(trace, rank)
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in itertools.pairwise(calls))


def test_hosts_that_talk_both_ways_are_aligned_without_their_wall_clocks(tmp_path):
    trace = ring(tmp_path / "t.json", [(5000, 1), (70, 1)])
    for send, receive in arrows_of(trace):
        assert receive["ts"] - send["ts"] == pytest.approx(18, abs=0.01)


def places_in(value):
    for key in value if type(value) is dict else range(min(len(value), 3)):
        yield value, key
        if type(value[key]) in (dict, list):
            yield from places_in(value[key])


def test_a_damaged_trace_is_a_format_error_or_still_reads(tmp_path):
    path = tmp_path / "t.json"
    good = ring(path, [(0, 1), (0, 1)])
    del good["traceEvents"][3:]
    for data in b"", b"[]", b"\xff\x00", b"[" * 100_000, path.read_bytes()[:-9]:
        path.write_bytes(data)
        with pytest.raises(FormatError, match="no trace"):
            read_trace(path)
    refusals = 0
    for number in range(len(list(places_in(good)))):
        for junk in None, "x", -1, 0, float("nan"), 1e300, [], [[]]:
            holder, key = list(places_in(trace := copy.deepcopy(good)))[number]
            holder[key] = junk
            path.write_text(json.dumps(trace))
            try:
                assert "mpjpy profile" in report(read_trace(path)[0])
            except FormatError:
                refusals += 1
    assert refusals > 200
