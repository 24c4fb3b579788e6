"""Takes one long wait through the steps of the outline in __init__.py."""

import itertools
import math
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NoReturn

from mpjpy.diagnostics.deadlock import wording
from mpjpy.diagnostics.deadlock.doubts import OtherSenders
from mpjpy.diagnostics.deadlock.gathering import GatherTree, PackedRecord
from mpjpy.diagnostics.deadlock.notes import DetectorNote, NoteChannel, NoteKind, WaitId
from mpjpy.diagnostics.deadlock.outside import OutsideWait
from mpjpy.diagnostics.deadlock.queries import PeerQuery, QueryProtocol
from mpjpy.diagnostics.deadlock.wait_for_graph import (
    GraphNode,
    WaitFacts,
    WaitRecord,
    deadlocked,
    reachable,
)
from mpjpy.diagnostics.deadlock.wording import ReportParagraph
from mpjpy.engine import Awaited, Endpoint, Engine
from mpjpy.errors import DeadlockError

GRACE_FACTOR = 10  # the grace period of doubts.py, as a multiple of MPJPY_DEADLOCK_AFTER
_UPDATES = 8  # how often a wait updates its record in MPJPY_DEADLOCK_AFTER seconds
_PRIORITIES = 2**30
_MOST_WARNINGS = 256


@dataclass
class DetectorState:
    """The state of a rank's detector that lasts from one watch to the next."""

    engine: Engine
    queries: dict[Endpoint, PeerQuery] = field(default_factory=dict)
    wait_numbers: Iterator[int] = field(default_factory=itertools.count)
    watching: threading.Lock = field(default_factory=threading.Lock)
    """Held by the rank's one watch. If several threads wait, each puts the others in doubt."""
    warnings: set[str] = field(default_factory=set)
    before_answer: Callable[[Endpoint], None] = lambda peer: None
    """Tells a peer what its OutsideWait must know about this rank."""


class Watch:
    """The detector's state for one long wait. It releases `state.watching` when it is closed.

    A doubt is a sentence for the report that says why the wait may end by itself, or else "". The
    `lasting_doubt` holds for the whole wait, as a timeout does.
    """

    def __init__(
        self,
        state: DetectorState,
        awaited: Awaited | OutsideWait,
        lasting_doubt: str,
        is_busy_wait: bool = False,
    ) -> None:
        self._state, self._engine, self._awaited = state, state.engine, awaited
        self._lasting_doubt, self._is_busy_wait = lasting_doubt, is_busy_wait
        self._interval = state.engine.deadlock_after / _UPDATES
        waiter = awaited.thread if isinstance(awaited, OutsideWait) else threading.current_thread()
        self._other_senders = OtherSenders(state.engine.deadlock_after * GRACE_FACTOR, waiter)
        self._start(self._current_doubt())

    def _start(self, doubt: str) -> None:
        """Begin as a wait of which no other rank has heard."""
        identity = self._engine.local.identity
        # The priority is pseudo-random. A busy-wait may stop at any time without telling anyone, so
        # it gets a lower one than any blocking wait, and never becomes the parent of one.
        priority = hash((*identity, 0)) % _PRIORITIES - _PRIORITIES * self._is_busy_wait
        self._id = WaitId(priority, identity, next(self._state.wait_numbers))
        self._channel = NoteChannel(self._engine, self._id)
        self._tree = GatherTree(self._channel)
        self._protocol = QueryProtocol(
            self._channel, self._tree, self._state.queries, self._state.before_answer
        )
        self._task_moves = self._engine.task_moves
        self._doubt, self._versions = doubt, itertools.count(1)
        self._facts: WaitFacts | None = None
        self._reported: set[WaitId] = set()
        self._stalled_after = time.monotonic() + self._other_senders.grace
        self._next_update, self._warning_may_be_due = 0.0, False

    def _current_doubt(self) -> str:
        return self._lasting_doubt or self._other_senders.doubt()

    def step(self, is_quiet: bool) -> None:
        """Do what is due, or raise DeadlockError. `is_quiet`: no transfer can advance."""
        for note in self._channel.receive():
            self._read(note)
        updates_now = is_quiet and time.monotonic() >= self._next_update
        if updates_now:
            self._update_record()
        if is_quiet:
            self._protocol.answer_queries()
        self._tree.send_to_parent()
        if self._tree.has_new_records and (updates_now or self._tree.has_new_report):
            self._find_deadlock()
        elif updates_now and self._warning_may_be_due and self._tree.is_root:
            self._warn_of_doubtful_cycle()

    def close(self) -> None:
        try:
            self._tree.disband()
            self._protocol.close()
        finally:
            self._state.watching.release()

    def _read(self, note: DetectorNote) -> None:
        if note.kind in (NoteKind.QUERY, NoteKind.END_QUERY, NoteKind.ANSWER):
            self._protocol.read(note)
        elif note.kind == NoteKind.RAISE:
            self._raise([ReportParagraph(*paragraph) for paragraph in note.content])
        elif note.kind == NoteKind.WARN:
            self._warn_once(note.content)
        else:
            self._tree.read(note)

    def _warn_once(self, text: str) -> None:
        printed = self._state.warnings
        if text and text not in printed and len(printed) < _MOST_WARNINGS:
            printed.add(text)
            print(text, file=sys.stderr, flush=True)

    def _update_record(self) -> None:
        """Query the peers, and make a new record of this wait if its edges have changed."""
        for context in list(self._engine.contexts.values()):
            for queue in list(context.task_queues):
                queue.leave_direct_routes()
        doubt = self._current_doubt()
        if doubt != self._doubt or self._engine.task_moves != self._task_moves:
            # Other ranks rely on a record to stay true, so the wait goes on under a new id.
            self._tree.disband()
            self._start(doubt)
        self._next_update = time.monotonic() + self._interval
        self._tree.rejoin()
        facts = self._protocol.query_peers(self._awaited, bool(doubt), min_age=self._interval)
        if (
            doubt
            and isinstance(self._awaited, OutsideWait)
            and time.monotonic() < self._stalled_after
        ):
            return  # a program that was not written for mpjpy gets no early warnings
        if (facts.needs or facts.sent_by_departed) and facts != self._facts:
            self._facts = facts
            self._tree.add(self._packed(WaitRecord(facts, self._description())))
        elif not facts.needs and time.monotonic() > self._stalled_after:
            self._warn_of_stall()

    def _warn_of_stall(self) -> None:
        if not isinstance(self._awaited, OutsideWait):
            self._stalled_after = math.inf
            self._warn_once(wording.stalled_collective(self._engine, self._awaited))

    def _description(self) -> wording.WaitDescription:
        if isinstance(self._awaited, OutsideWait):
            return wording.describe_lines(self._engine.rank, *self._awaited.describe(), self._doubt)
        verb = "polls for" if self._is_busy_wait else "waits in"
        return wording.describe_long_wait(self._engine, self._awaited, verb, self._doubt)

    def _packed(self, record: WaitRecord) -> PackedRecord:
        return PackedRecord(self._id, next(self._versions), record.pack())

    def _find_deadlock(self) -> None:
        """Reduce the graph of the waits that are not in doubt, and have all that remain raise.

        Every wait tries this on the records that it has. The root of the tree gets them all.
        """
        tree = self._tree
        tree.has_new_records = tree.has_new_report = False
        self._warning_may_be_due = True
        self._reported &= tree.records.keys()
        certain = {wait: each for wait, each in tree.records.items() if not each.facts.is_in_doubt}
        stuck = deadlocked(certain)
        new = [
            wait
            for wait, record in certain.items()
            if wait in stuck and wait not in self._reported and not record.report
        ]
        if not new:
            return
        report = self._paragraphs(reachable(stuck, new))
        self._reported.update(new)
        for wait in new:
            if wait != self._id:
                self._channel.send(wait, NoteKind.RAISE, report)
        if self._id in new:
            self._raise(report)

    def _warn_of_doubtful_cycle(self) -> None:
        """Have the lowest rank print a report of a cycle that goes through a wait in doubt."""
        self._warning_may_be_due, records = False, self._tree.records
        stuck = deadlocked(records)
        doubtful = {wait for wait in records if wait in stuck and records[wait].facts.is_in_doubt}
        involved = reachable(stuck, doubtful - self._reported)
        if waits := [wait for wait in records if wait in involved]:
            self._reported |= doubtful
            lines = wording.deadlock_report(self._paragraphs(involved), None)
            text = f"mpjpy: these ranks wait for each other, and go on waiting:\n{lines}"
            lowest = min(waits, key=lambda wait: records[wait].description.rank)
            self._channel.send(lowest, NoteKind.WARN, text)

    def _paragraphs(self, nodes: set[GraphNode]) -> list[ReportParagraph]:
        records = [record for wait, record in self._tree.records.items() if wait in nodes]
        earlier = next((record.report for record in records if record.report), ())
        new = [record.description for record in records if not record.report]
        return wording.extend_report(earlier, new)

    def _raise(self, report: Sequence[ReportParagraph]) -> NoReturn:
        """Tell the ranks that wait for this one, and raise DeadlockError.

        The root may not have heard of those ranks. They get a record in which this wait needs
        itself, and so find that they are deadlocked too.
        """
        description = self._description()
        facts = WaitFacts(needs=[[self._id]], is_in_doubt=False, sent=self._protocol.sent_counts())
        record = self._packed(WaitRecord(facts, description, report))
        for peer, query in self._state.queries.items():
            self._channel.send_to_peer(peer, query.wait, NoteKind.RECORDS, [record])
        lines = wording.deadlock_report(report, description)
        raise DeadlockError(f"these ranks wait for each other:\n{lines}")
