"""The last line of a profile, from times that are given and not measured."""

import pytest

from mpjpy.diagnostics.tracing import report
from mpjpy.diagnostics.tracing.bottleneck import ProfileRow, bottleneck
from mpjpy.diagnostics.tracing.profiles import LineTotals, Profile, RankTotals


def last_line(call, calls, nbytes, seconds, waited_for=(None, None)):
    """Of a job of 10 s with one line. A rank that waits for another does so for all `seconds`."""
    ranks = []
    for rank, peer in enumerate(waited_for):
        waiting, late_peers = (0, []) if peer is None else (seconds, [(peer, seconds)])
        own = 0 if rank in waited_for else seconds
        line = LineTotals(
            "job.py", 3, call, calls, calls * nbytes, calls * nbytes, own, waiting, late_peers
        )
        ranks.append(RankTotals(rank, "host", 10, calls, [line], []))
    return report(Profile(len(ranks), ranks)).splitlines()[-1]


def test_a_straggler_is_named_with_the_line_where_the_others_wait():
    assert last_line("allreduce", 1, 8, 8, waited_for=(2, 2, None, 2)) == (
        "The others wait for rank 2, most of all in allreduce at job.py:3; "
        "waiting takes 60% of the ranks' time."
    )


def test_a_loop_of_small_calls_is_named():
    assert last_line("sendrecv", 100_000, 8, 5).startswith(
        "Many small calls take 50% of the ranks' time, most of all sendrecv at job.py:3: "
        "200,000 calls of about 8 bytes"
    )


def test_large_messages_are_named():
    assert last_line("sendrecv", 100_000, 1 << 20, 5) == (
        "Moving data takes 50% of the ranks' time, most of all in sendrecv at job.py:3."
    )


def test_a_program_that_mostly_computes_has_no_bottleneck():
    assert last_line("allreduce", 1, 8, 0.5) == (
        "Nothing stands out: the ranks spend 5% of their time communicating."
    )


@pytest.mark.parametrize(
    ("waits", "words"),
    [
        ({0: 1, 1: 2, 2: 3}, "wait for rank 3"),
        ({1: 0, 2: 0, 3: 0, 4: 0, 0: 5}, "wait for rank 5"),
        ({0: 1, 1: 2, 2: 0}, "no one rank"),
    ],
    ids=["chain", "through a hub", "in turns"],
)
def test_a_delay_is_traced_through_ranks_that_waited_themselves(waits, words):
    row = ProfileRow("job.py:3", "recv")
    for rank, peer in waits.items():
        row.add(rank, 1, 0, 8, 1.0, 1.0, [(peer, 1.0)])
    assert words in bottleneck([row], 10)
