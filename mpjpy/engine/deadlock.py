"""Finds ranks that wait for each other. It starts only when a rank has waited for seconds.

A waiting rank asks those that it waits for whether they are stuck too. Notes travel in order with
the messages, so an answer proves a fact that needs no snapshot and never goes stale: "my wait
cannot end before that wait of yours does". Each rank makes a record of its facts and passes on all
the records that it learns. If records form a closed set, none of their waits can be the first to
end, and that is a deadlock.

A wait that a timeout, another thread or a signal handler could end is in doubt. A closed set with
such a wait is only reported, and the ranks go on waiting.
"""

from __future__ import annotations

import itertools
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Hashable
from enum import IntEnum
from typing import Any, NamedTuple

import msgpack

from mpjpy import settings
from mpjpy.engine.bystanders import Observation
from mpjpy.engine.reports import describe_stuck
from mpjpy.errors import DeadlockError

WaitId = tuple[Hashable, int]
_ASK, _DONE, _STUCK = range(3)
_SHOWN = 32
_GRACE = 10  # times MPJPY_DEADLOCK_AFTER, in which an idle thread may still wake and send
_SHORT_TIMEOUT = 1.0
_POLL_SECONDS = 150e-6  # of CPU between two polls; a loop that takes more is at work
_KEPT_REPORTS = 256


class Doubt(IntEnum):
    NONE = 0
    FOR_NOW = 1  # idle threads are being watched
    LASTING = 2


class Record(NamedTuple):
    """A wait cannot end until, for each of its `needs`, one of the waits in it has ended."""

    needs: tuple[tuple[WaitId, ...], ...]
    doubt: int
    text: str


def closed_set(records: dict[WaitId, Record], start: WaitId) -> list[WaitId]:
    """Return the waits that keep `start` from ever ending, itself included; or none."""
    stuck = set(records)
    dependents = defaultdict(list)
    for wait, record in records.items():
        for needed in itertools.chain(*record.needs):
            dependents[needed].append(wait)
    doubted = list(records)
    while doubted:
        wait = doubted.pop()
        if wait in stuck and not any(map(stuck.issuperset, records[wait].needs)):
            stuck.remove(wait)
            doubted += dependents[wait]
    found = [start] if start in stuck else []
    seen = set(found)
    for wait in found:
        new = set().union(*filter(stuck.issuperset, records[wait].needs)) - seen
        seen |= new
        found += new
    return found


def dependencies(pending: Any) -> list[tuple[Any, ...]]:
    """Return sets of links. `pending` cannot end until the rank of one link in each has acted."""
    each = [_senders(part) for part in pending.unfinished()]
    if pending.either:
        return [tuple(dict.fromkeys(itertools.chain(*each)))] if each and all(each) else []
    return list(dict.fromkeys(filter(None, each)))


def _senders(part: Any) -> tuple[Any, ...]:
    context = part.context
    if part.done or (part.kind == "recv" and part.matched):
        return ()
    ranks = [part.peer] if part.peer >= 0 else set(range(context.size)) - context.gone.keys()
    return tuple(context.peer(rank).link for rank in ranks)


class Detector:
    """One rank's part. It watches one wait at a time: where there are more, all are in doubt."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self.askers: dict[Any, int] = {}
        self.numbers = itertools.count()
        self.busy = threading.Lock()
        self.polling: Polling | None = None
        self.reported: set[str] = set()

    def watch(self, pending: Any, timeout: float) -> Watch | None:
        if pending.context is None or 0 <= timeout <= _SHORT_TIMEOUT:
            return None
        self._end_polling()
        doubt = f"its wait has a timeout of {timeout:g} s" if timeout >= 0 else ""
        return Watch(self, pending, "waits in", doubt) if self.busy.acquire(False) else None

    def poll(self, pending: Any) -> None:
        """Learn that the program has tested `pending` in vain, and nothing has moved for long."""
        polling = self.polling
        if polling is None or polling.events != self.engine.events:
            self._end_polling()
            polling = self.polling = Polling(self)
        polling.step(pending)

    def _end_polling(self) -> None:
        polling, self.polling = self.polling, None
        if polling is not None and polling.watch is not None:
            polling.watch.close()

    def report(self, text: str) -> None:
        if text not in self.reported and len(self.reported) < _KEPT_REPORTS:
            self.reported.add(text)
            print(text, file=sys.stderr, flush=True)


class Polling:
    """A loop of `test` or `iprobe` that does little else: a wait for any of what it polls."""

    either = True

    def __init__(self, detector: Detector) -> None:
        self.detector, self.events = detector, detector.engine.events
        self.parts: dict[Hashable, Any] = {}
        self.watch: Watch | None = None
        self._restart()

    def _restart(self) -> None:
        self.polls, self.since, self.used = 0, time.monotonic(), time.process_time()

    def unfinished(self) -> list[Any]:
        return list(self.parts.values())

    def step(self, pending: Any) -> None:
        for part in pending.unfinished():
            self.parts[part.kind, part.context, part.peer, part.tag] = part
        self.polls += 1
        if self.watch is not None:
            self.watch.step(True)
        elif time.monotonic() - self.since > settings.DEADLOCK_AFTER * _GRACE / 2:
            idle = time.process_time() - self.used < self.polls * _POLL_SECONDS
            if idle and self.detector.busy.acquire(False):
                self.watch = Watch(self.detector, self, "polls for", "its loop may still end")
            self._restart()


class Watch:
    def __init__(self, detector: Detector, pending: Any, verb: str, own_doubt: str) -> None:
        self.detector, self.engine, self.pending = detector, detector.engine, pending
        self.verb, self.own_doubt = verb, own_doubt
        self.pause = settings.DEADLOCK_AFTER / 8
        self.bystanders = Observation(settings.DEADLOCK_AFTER * _GRACE)
        self.asked: set[Any] = set()
        self._start(self._doubt())

    def _doubt(self) -> tuple[Doubt, str]:
        reason, idle_threads = (self.own_doubt, False) if self.own_doubt else self.bystanders.look()
        return Doubt.LASTING if reason else Doubt.FOR_NOW if idle_threads else Doubt.NONE, reason

    def _start(self, doubt: tuple[Doubt, str]) -> None:
        self.doubt, self.number = doubt, next(self.detector.numbers)
        self.id: WaitId = (self.engine.local.identity, self.number)
        self.asked.clear()
        self.answers: dict[Any, tuple[int, float]] = {}
        self.told: dict[Any, tuple[int, int]] = {}  # the wait that asked, and how much of `log`
        self.records: dict[WaitId, Record] = {}
        self.versions: dict[WaitId, int] = {}
        self.log: list[tuple[WaitId, int, bytes]] = []
        self.judged = 0
        self.next_look = 0.0

    def step(self, settled: bool) -> None:
        """Do what is due, or raise DeadlockError. `settled`: this rank has taken in all it can."""
        while self.engine.notes:
            self._read(*self.engine.notes.popleft())
        if settled and time.monotonic() >= self.next_look:
            self._look()
        self._tell(settled)
        if self.judged < len(self.log):
            self.judged = len(self.log)
            self._judge()

    def close(self) -> None:
        try:
            for link in self.asked:
                self._send(link, _DONE)
        finally:
            self.detector.busy.release()

    def _send(self, link: Any, *note: Any) -> None:
        self.engine.send_note(link, msgpack.packb(note))

    def _read(self, link: Any, note: bytes) -> None:
        kind, *rest = msgpack.unpackb(note, use_list=False)
        if kind == _ASK:
            self.detector.askers[link] = rest[0]
        elif kind == _DONE:
            self.detector.askers.pop(link, None)
        elif rest[0] == self.number:
            if link not in self.answers or self.answers[link][0] != rest[1]:
                self.answers[link] = (rest[1], time.monotonic())
            for entry in rest[2]:
                self._learn(*entry)

    def _learn(self, wait: WaitId, version: int, record: bytes) -> None:
        if version > self.versions.get(wait, 0):
            self.versions[wait] = version
            self.records[wait] = Record(*msgpack.unpackb(record, use_list=False))
            self.log.append((wait, version, record))

    def _look(self) -> None:
        if (doubt := self._doubt()) != self.doubt:  # what was said of this wait no longer holds
            self._start(doubt)
        now = time.monotonic()
        self.next_look = now + self.pause
        wanted = dependencies(self.pending)
        for link in set().union(*wanted) - self.asked:
            self.asked.add(link)
            self._send(link, _ASK, self.number)
        # An answer can overtake MPI's word that a send is complete, so it must have aged a little.
        sure = {link: wait for link, (wait, at) in self.answers.items() if now - at >= self.pause}
        needs = tuple(
            tuple((link.identity, sure[link]) for link in links)
            for links in wanted
            if all(link in sure for link in links)
        )
        if needs and (self.id not in self.records or self.records[self.id].needs != needs):
            text = describe_stuck(self.engine, self.pending, self.verb, self.doubt[1])
            record = Record(needs, int(self.doubt[0]), text)
            self._learn(self.id, self.versions.get(self.id, 0) + 1, msgpack.packb(record))

    def _tell(self, settled: bool) -> None:
        for link, asker in self.detector.askers.items():
            told, known = self.told.get(link, (None, 0))
            if told != asker:
                if not settled or self.engine.is_receiving(link):
                    continue
                known = 0
            elif known == len(self.log):
                continue
            self.told[link] = (asker, len(self.log))
            self._send(link, _STUCK, asker, self.number, self.log[known:])

    def _judge(self) -> None:
        certain = {wait: record for wait, record in self.records.items() if not record.doubt}
        if waits := closed_set(certain, self.id):
            raise DeadlockError(f"these ranks wait for each other:\n{self._report(waits)}")
        waits = closed_set(self.records, self.id)
        # Every rank of the set finds it, and the first speaks for all.
        if any(self.records[w].doubt == Doubt.LASTING for w in waits) and min(waits) == self.id:
            self.detector.report(
                f"mpjpy: these ranks wait for each other, and go on waiting:\n{self._report(waits)}"
            )

    def _report(self, waits: list[WaitId]) -> str:
        lines = [f"  {self.records[wait].text}" for wait in sorted(waits[:_SHOWN])]
        more = [f"  and {len(waits) - _SHOWN} more ranks"] * (len(waits) > _SHOWN)
        return "\n".join(lines + more)
