"""The wait-for graph: each wait's record of its edges, and which waits are deadlocked.

A node is a wait, or a communicator. Its edges are grouped into needs: the node is blocked until
every need is met, and a need is met as soon as any one of its nodes has ended. So a receive has
one need of one node, `wait_all` several such needs, and `wait_any` one need of several nodes.

A wait for ANY_SOURCE has an edge to its communicator, and the communicator one to the wait of each
member. With P such waits, that makes 2 P edges and not P * P. These edges are not proved by an
answer from each member. Instead, the members' message counts show that nothing is in flight.
"""

import itertools
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, Self, TypeAlias

import msgpack

from mpjpy.diagnostics.deadlock.notes import WaitId
from mpjpy.diagnostics.deadlock.wording import ReportParagraph, WaitDescription

CommunicatorId: TypeAlias = tuple[Hashable, int]
"""The identity of a communicator's rank 0, and that rank's number for its context."""
GraphNode: TypeAlias = WaitId | CommunicatorId
Needs: TypeAlias = Sequence[Sequence[GraphNode]]


class MessageCounts(NamedTuple):
    """How many messages one member of a communicator has sent to each peer, or received from it."""

    communicator: CommunicatorId
    size: int
    rank: int
    by_peer: Sequence[tuple[int, int]]


class WaitFacts(NamedTuple):
    """The edges of one wait, and the message counts that prove the edges for ANY_SOURCE."""

    needs: Needs
    is_in_doubt: bool
    sent: Sequence[MessageCounts]
    """This rank's counts, in each communicator in which a wait for ANY_SOURCE may depend on it."""
    sent_by_departed: Sequence[MessageCounts] = ()
    """The counts of members that have closed such a communicator, and so have no record."""
    received: Sequence[MessageCounts] = ()
    """This rank's counts, in each communicator in which it waits for ANY_SOURCE."""


class WaitRecord(NamedTuple):
    """A wait's facts, with its lines for a report."""

    facts: WaitFacts
    description: WaitDescription
    report: Sequence[ReportParagraph] = ()
    """The report, if this wait has already raised DeadlockError."""

    def pack(self) -> bytes:
        return bytes(msgpack.packb(self))

    @classmethod
    def unpack(cls, packed: bytes) -> Self:
        (needs, is_in_doubt, *counts), description, report = msgpack.unpackb(packed, use_list=False)
        facts = WaitFacts(needs, is_in_doubt, *([MessageCounts(*c) for c in of] for of in counts))
        return cls(facts, WaitDescription(*description), [ReportParagraph(*p) for p in report])


def deadlocked(records: Mapping[WaitId, WaitRecord]) -> dict[GraphNode, Needs]:
    """Return the nodes that can never end, each with the needs that can never be met.

    This is graph reduction. Every node starts as blocked, and stays so only while it has a need
    whose nodes are all blocked. A wait without a record may end, so it never counts as blocked.
    """
    graph = _graph({wait: record.facts for wait, record in records.items()})
    dependents = defaultdict(list)
    for node, needs in graph.items():
        for needed in itertools.chain(*needs):
            dependents[needed].append(node)
    blocked, to_check = set(graph), list(graph)
    while to_check:
        node = to_check.pop()
        if node in blocked and not any(map(blocked.issuperset, graph[node])):
            blocked.remove(node)
            to_check += dependents[node]
    return {node: list(filter(blocked.issuperset, graph[node])) for node in blocked}


def reachable(graph: Mapping[GraphNode, Needs], starts: Iterable[GraphNode]) -> set[GraphNode]:
    """Return `starts`, and all the nodes that they wait for directly or through others."""
    to_visit = list(starts)
    found = set(to_visit)
    while to_visit:
        new = set(itertools.chain(*graph[to_visit.pop()])) - found
        found |= new
        to_visit += new
    return found


def _graph(waits: Mapping[WaitId, WaitFacts]) -> dict[GraphNode, Needs]:
    # The wait of each member, or None if the member has closed the communicator.
    members: dict[CommunicatorId, dict[int, WaitId | None]] = defaultdict(dict)
    # By communicator and receiver: how many messages each member has sent there.
    sent_to: dict[tuple[CommunicatorId, int], dict[int, int]] = defaultdict(dict)
    for wait, facts in waits.items():
        for counts in facts.sent:
            members[counts.communicator].setdefault(counts.rank, wait)
        for counts in facts.sent_by_departed:
            members[counts.communicator][counts.rank] = None
        for counts in *facts.sent, *facts.sent_by_departed:
            for receiver, count in counts.by_peer:
                sent_to[counts.communicator, receiver][counts.rank] = count

    graph: dict[GraphNode, Needs] = {}
    for wait, facts in waits.items():
        in_flight: set[GraphNode] = set()
        for communicator, size, rank, by_peer in facts.received:
            received, sent = dict(by_peer), sent_to[communicator, rank]
            if any(received.get(sender, 0) < count for sender, count in sent.items()):
                in_flight.add(communicator)
            if communicator not in graph and len(members[communicator]) == size:
                graph[communicator] = [list(filter(None, members[communicator].values()))]
        # A message in flight may meet a need, whatever its sender now waits for.
        graph[wait] = list(filter(in_flight.isdisjoint, facts.needs))
    return graph
