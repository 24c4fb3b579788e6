"""The schedules of the collectives on nodes of 128 ranks, counted and played without any data."""

import functools
import math
from collections import Counter, defaultdict, deque

import pytest

from mpjpy.collectives.algorithms import (
    binomial_tree,
    pairwise,
    prefix_doubling,
    recursive_doubling,
    recursive_halving,
)
from mpjpy.collectives.algorithms.topology import Topology
from mpjpy.schedule.builder import StepKind

NODES = {
    "1x128": (0,) * 128,
    "4x128": tuple(rank // 128 for rank in range(512)),
    "uneven": tuple(rank % 3 if rank < 150 else 0 for rank in range(228)),  # 128, 50 and 50
}
SENDS = StepKind.SEND, StepKind.SEND_INLINE


def handshake(topology, _root):
    return recursive_doubling.handshake(topology)


# The most rounds in which a rank has a peer, by the algorithms' papers. L is the sum of the
# logarithms of the number of nodes and of the ranks on the largest, each rounded up.
ROUNDS = {
    handshake: "L + 1",
    binomial_tree.bcast: "L",
    binomial_tree.allgather: "L",
    recursive_halving.allreduce: "2 * L",
    recursive_halving.reduce: "2 * L + 1",
    recursive_halving.reduce_scatter: "L + 1",
    prefix_doubling.scan: "L",
    prefix_doubling.exscan: "L",
    prefix_doubling.inline_scan: "L",
    pairwise.gather: "P / 8 + 1",
    pairwise.scatter: "P / 8 + 1",
    pairwise.alltoall: "P / 8 + 1",
}


@functools.cache
def topologies(nodes):
    return [Topology(rank, len(NODES[nodes]), NODES[nodes]) for rank in range(len(NODES[nodes]))]


def messages_by_round(builder, rank):
    """Return the rounds that have peers, with (is_send, (source, dest), fraction) for each step."""
    fractions = [(name.low, name.high, name.parts) for name in builder.operands] + [None]
    rounds = [
        [
            (True, (rank, step.peer), fractions[step.source])
            if step.kind in SENDS
            else (False, (step.peer, rank), fractions[step.target])
            for step in steps
            if step.peer >= 0
        ]
        for steps in builder.rounds
    ]
    return deque(filter(None, rounds))


def play(schedules):
    """Take every rank's rounds, where a send ends only once its receive has begun.

    Return the length of the longest chain of rounds.
    """
    begun, unmatched = defaultdict(deque), Counter()
    ready, length = range(len(schedules)), 0
    while ready := [rank for rank in ready if schedules[rank]]:
        touched, length = set(), length + 1
        for rank in ready:
            for is_send, ends, fraction in schedules[rank].popleft():
                if begun[not is_send, ends]:
                    assert begun[not is_send, ends].popleft() == fraction, ends
                    unmatched[ends[is_send]] -= 1
                    touched.update(ends)
                else:
                    begun[is_send, ends].append(fraction)
                    unmatched[rank] += 1
        ready = [rank for rank in touched if not unmatched[rank]]
    assert not [key for key, steps in begun.items() if steps], "these steps have no partner"
    return length


def case(build, nodes):
    """A schedule that names every rank takes P * P steps to play."""
    is_long = build.__name__ in ("allgather", "alltoall", "reduce_scatter")
    marks = (
        {"4x128": pytest.mark.heavy, "uneven": pytest.mark.slow}.get(nodes, ()) if is_long else ()
    )
    return pytest.param(build, nodes, marks=marks, id=f"{build.__name__}-{nodes}")


@pytest.mark.parametrize(("build", "nodes"), [case(b, nodes) for b in ROUNDS for nodes in NODES])
def test_the_rounds_are_bounded_and_every_send_has_its_receive(build, nodes):
    counts, size = Counter(NODES[nodes]).values(), len(NODES[nodes])
    logarithm = math.ceil(math.log2(len(counts))) + math.ceil(math.log2(max(counts)))
    schedules = [messages_by_round(build(each, size - 28), each.rank) for each in topologies(nodes)]
    most = eval(ROUNDS[build], {"L": logarithm, "P": size})
    assert 0 < max(map(len, schedules)) <= most
    assert play(schedules) <= 2 * most


@pytest.mark.parametrize("nodes", NODES)
def test_a_small_collective_opens_a_logarithmic_number_of_channels(nodes):
    for topology in topologies(nodes):
        peers = {step.peer for steps in handshake(topology, 0).rounds for step in steps}
        assert len(peers) <= math.ceil(math.log2(topology.size)) + 1
