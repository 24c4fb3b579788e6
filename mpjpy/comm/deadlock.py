"""Finds ranks that wait for each other. It starts only when a rank has waited for seconds.

A waiting rank asks those that it waits for whether they are stuck too. Notes travel in order with
the messages, so an answer proves a fact that needs no snapshot and never goes stale: "my wait
cannot end before that wait of yours does". Each rank makes a record of its facts and passes on all
the records that it learns. If records form a closed set, none of their waits can be the first to
end, and that is a deadlock.
"""

import itertools
import threading
import time
import warnings
from collections import defaultdict
from collections.abc import Hashable
from typing import Any, NamedTuple

import msgpack

from mpjpy import settings
from mpjpy.comm._context import Pending
from mpjpy.comm._engine import Engine
from mpjpy.comm._transport import Link
from mpjpy.comm.dependencies import dependencies
from mpjpy.comm.threads import other_threads
from mpjpy.comm.wording import describe_stuck
from mpjpy.errors import DeadlockError

WaitId = tuple[Hashable, int]
_ASK, _DONE, _STUCK = range(3)
_SHOWN = 32


class Record(NamedTuple):
    """A wait cannot end until, for each of its `needs`, one of the waits in it has ended."""

    needs: tuple[tuple[WaitId, ...], ...]
    threaded: bool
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


class Detector:
    """One rank's part. It watches one wait at a time: where there are more, it could only warn."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.askers: dict[Link, int] = {}
        self.numbers = itertools.count()
        self.busy = threading.Lock()

    def __call__(self, pending: Pending) -> "Watch | None":
        if pending.context is None and not hasattr(pending, "members"):
            return None
        return Watch(self, pending) if self.busy.acquire(blocking=False) else None


class Watch:
    def __init__(self, detector: Detector, pending: Pending) -> None:
        self.detector, self.engine, self.pending = detector, detector.engine, pending
        self.pause = settings.DEADLOCK_AFTER / 8
        self.asked: set[Link] = set()
        self.warned = False
        self._start(other_threads())

    def _start(self, threaded: bool) -> None:
        self.threaded, self.number = threaded, next(self.detector.numbers)
        self.id: WaitId = (self.engine.local.identity, self.number)
        self.asked.clear()
        self.answers: dict[Link, tuple[int, float]] = {}
        self.told: dict[Link, tuple[int, int]] = {}  # the wait that asked, and how much of `log`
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

    def _send(self, link: Link, *note: Any) -> None:
        self.engine.send_note(link, msgpack.packb(note))

    def _read(self, link: Link, note: bytes) -> None:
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
        if other_threads() != self.threaded:  # what was said of this wait no longer holds
            self._start(not self.threaded)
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
            record = Record(needs, self.threaded, describe_stuck(self.engine, self.pending))
            self._learn(self.id, self.versions.get(self.id, 0) + 1, msgpack.packb(record))

    def _tell(self, settled: bool) -> None:
        for link, asker in self.detector.askers.items():
            told, known = self.told.get(link, (None, 0))
            if told != asker:
                if not settled or self.engine.traffic.is_receiving(link):
                    continue
                known = 0
            elif known == len(self.log):
                continue
            self.told[link] = (asker, len(self.log))
            self._send(link, _STUCK, asker, self.number, self.log[known:])

    def _judge(self) -> None:
        certain = {wait: record for wait, record in self.records.items() if not record.threaded}
        if waits := closed_set(certain, self.id):
            raise DeadlockError(f"these ranks wait for each other:\n{self._report(waits)}")
        if not self.warned and (waits := closed_set(self.records, self.id)):
            self.warned = True
            warnings.warn(
                "these ranks wait for each other, and only another thread can still end that:\n"
                + self._report(waits),
                RuntimeWarning,
                stacklevel=3,
            )

    def _report(self, waits: list[WaitId]) -> str:
        lines = [f"  {self.records[wait].text}" for wait in sorted(waits[:_SHOWN])]
        more = [f"  and {len(waits) - _SHOWN} more ranks"] * (len(waits) > _SHOWN)
        return "\n".join(lines + more)
