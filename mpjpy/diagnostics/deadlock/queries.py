"""Asks the ranks that a wait depends on whether they wait too, and answers their queries.

A wait for ANY_SOURCE depends on every member of its communicator, but does not ask them all. It
asks the members after its own rank, up to the next one that waits for ANY_SOURCE too. So all such
waits together ask each member once.
"""

import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

from mpjpy.diagnostics.deadlock.gathering import GatherTree
from mpjpy.diagnostics.deadlock.notes import DetectorNote, NoteChannel, NoteKind, WaitId
from mpjpy.diagnostics.deadlock.outside import OutsideWait
from mpjpy.diagnostics.deadlock.wait_for_graph import (
    CommunicatorId,
    GraphNode,
    MessageCounts,
    Needs,
    WaitFacts,
)
from mpjpy.diagnostics.deadlock.wording import WaitPart
from mpjpy.engine import (
    Awaited,
    Context,
    Endpoint,
    Engine,
    Receive,
    is_receiving,
    received_counts,
    sent_counts,
)
from mpjpy.schedule import Channel

Partner: TypeAlias = Endpoint | Context
"""Who must act to end a send or a receive: one peer, or any member of a communicator."""


class PeerQuery(NamedTuple):
    """A peer's query, which holds until its `wait` ends. It wants message counts in `contexts`."""

    wait: WaitId
    contexts: Sequence[int]


class PeerAnswer(NamedTuple):
    """A peer's answer that it is in `wait`. `since` is the time at which that first arrived."""

    wait: WaitId
    since: float
    waits_for_any_in: Sequence[CommunicatorId]


class QueryProtocol:
    """The queries and answers of one wait. `queries` has those from peers, and outlasts it.

    `before_answer` may send a peer more, which then arrives before the answer.
    """

    def __init__(
        self,
        channel: NoteChannel,
        tree: GatherTree,
        queries: dict[Endpoint, PeerQuery],
        before_answer: Callable[[Endpoint], None],
    ) -> None:
        self._before_answer = before_answer
        self._channel, self._tree, self._queries = channel, tree, queries
        self._engine = channel.engine
        self._unanswered = set(queries)
        self._asked: dict[Endpoint, set[int]] = {}
        self._answers: dict[Endpoint, PeerAnswer] = {}
        self._waits_for_any_in: dict[Context, CommunicatorId] = {}

    def read(self, note: DetectorNote) -> None:
        peer = note.endpoint
        if note.kind == NoteKind.QUERY:
            self._queries[peer] = PeerQuery(note.sender, note.content)
            self._unanswered.add(peer)
        elif note.kind == NoteKind.END_QUERY:
            self._queries.pop(peer, None)
            self._unanswered.discard(peer)
        elif (earlier := self._answers.get(peer)) and earlier.wait == note.sender:
            self._answers[peer] = earlier._replace(waits_for_any_in=note.content)
        else:
            self._answers[peer] = PeerAnswer(note.sender, time.monotonic(), note.content)
            self._tree.add_neighbour(note.sender)
            self._tree.join(note.sender)

    def answer_queries(self) -> None:
        """Say that this rank waits, except to a peer whose message it is still taking in."""
        for peer in [peer for peer in self._unanswered if not is_receiving(self._engine, peer)]:
            self._unanswered.remove(peer)
            asker, communicators = self._queries[peer].wait, list(self._waits_for_any_in.values())
            self._tree.add_neighbour(asker)
            self._before_answer(peer)
            self._channel.send_to_peer(peer, asker, NoteKind.ANSWER, communicators)

    def query_peers(
        self, awaited: Awaited | OutsideWait, is_in_doubt: bool, min_age: float
    ) -> WaitFacts:
        """Ask the peers that have not been asked yet, and return what the answers prove so far.

        An answer can overtake MPI's notice that a send is complete, so it only counts once it is
        `min_age` seconds old.
        """
        needed = _needed_partners(self._engine, awaited, list(self._queries))
        partners = dict.fromkeys(itertools.chain(*needed))
        for_any = {each: _id_of(each) for each in partners if isinstance(each, Context)}
        if for_any != self._waits_for_any_in:  # then this rank's earlier answers are out of date
            self._waits_for_any_in, self._unanswered = for_any, set(self._queries)
        for partner in partners:
            if isinstance(partner, Endpoint):
                self._ask(partner)
        needs = self._proved_needs(needed, min_age)
        departed = [counts for context in for_any for counts in self._query_members(context)]
        received = [_counts(context, of_sent=False) for context in for_any]
        return WaitFacts(needs, is_in_doubt, self.sent_counts(), departed, received)

    def sent_counts(self) -> list[MessageCounts]:
        """Return what this rank has sent in each communicator with a wait for ANY_SOURCE."""
        numbers = {context.number for context in self._waits_for_any_in}
        numbers.update(*(query.contexts for query in self._queries.values()))
        contexts = filter(None, map(self._engine.contexts.get, sorted(numbers)))
        return [_counts(context, of_sent=True) for context in contexts if context.size]

    def close(self) -> None:
        for peer in self._asked:
            self._channel.send_to_peer(peer, None, NoteKind.END_QUERY)

    def _ask(self, peer: Endpoint, *contexts: int) -> None:
        if peer not in self._asked or not self._asked[peer].issuperset(contexts):
            self._asked.setdefault(peer, set()).update(contexts)
            self._channel.send_to_peer(peer, None, NoteKind.QUERY, list(self._asked[peer]))

    def _query_members(self, context: Context) -> Iterator[MessageCounts]:
        """Ask the members after this rank, and yield the counts of those that have left."""
        communicator, limit = self._waits_for_any_in[context], context.size
        for distance in range(1, context.size):
            if distance == limit:
                return
            rank = (context.rank + distance) % context.size
            close_notice, peer = context.departed.get(rank), context.peer(rank)
            if close_notice is not None and close_notice.sent is not None:
                yield MessageCounts(communicator, context.size, rank, close_notice.sent)
                continue
            context.engine.departures.ask_for_notice(context, rank, with_counts=True)
            self._ask(peer.endpoint, peer.context)
            answer = self._answers.get(peer.endpoint)
            if close_notice is not None or answer is None:
                # If it waits for ANY_SOURCE, it asks the rest. So go only twice as far for now.
                limit = min(limit, 2 * distance)
            elif communicator in answer.waits_for_any_in:
                return

    def _proved_needs(self, needed: list[list[Partner]], min_age: float) -> Needs:
        nodes: dict[Partner, GraphNode] = {}
        for context, communicator in self._waits_for_any_in.items():
            nodes[context] = communicator
        for peer, answer in self._answers.items():
            if time.monotonic() - answer.since >= min_age:
                nodes[peer] = answer.wait
        return [
            [nodes[partner] for partner in partners]
            for partners in needed
            if all(partner in nodes for partner in partners)
        ]


def _needed_partners(
    engine: Engine, awaited: Awaited | OutsideWait, askers: list[Endpoint]
) -> list[list[Partner]]:
    """Return a list for each need. This rank stays silent until one partner in each list has acted.

    A non-blocking collective sends more as soon as one of its own partners acts. So those are in
    every list.
    """
    needs: Sequence[Sequence[Partner | None]]
    if isinstance(awaited, OutsideWait):
        needs = awaited.needs(askers)
    else:
        partners = list(dict.fromkeys(map(_partner, awaited.unfinished())))
        needs = [partners] if awaited.needs_any and partners else [[each] for each in partners]
    others = [
        _partner(part) for queue in engine.busy_queues for part in queue.awaited_before_sending()
    ]
    needs = [list(dict.fromkeys([*need, *others])) for need in needs]
    return [list(filter(None, need)) for need in needs if None not in need]


def _partner(part: WaitPart) -> Partner | None:
    """Return None for a part that may end without any other rank's help.

    That includes a channel's direct route, whose packets an answer could overtake. Its writer
    closes it when it waits long, and the channel then waits in a receive.
    """
    if part.done or isinstance(part, Channel) or (isinstance(part, Receive) and part.matched):
        return None
    return part.context.peer(part.peer).endpoint if part.peer >= 0 else part.context


def _id_of(context: Context) -> CommunicatorId:
    endpoint, number = context.connect(0)
    return endpoint.identity, number


def _counts(context: Context, of_sent: bool) -> MessageCounts:
    counts = sent_counts(context) if of_sent else received_counts(context)
    return MessageCounts(_id_of(context), context.size, context.rank, counts)
