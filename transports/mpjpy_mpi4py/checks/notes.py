"""Sends and reads the notes with which ranks describe their calls to each other."""

import functools
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from enum import IntEnum
from typing import Any, NoReturn

import msgpack

from mpjpy.engine import Endpoint, poll_transports, send_checker_note
from mpjpy_mpi.aborts import end_job, seconds_until_turn
from mpjpy_mpi.network import Network
from mpjpy_mpi4py.checks.c_callers import is_called_from_c
from mpjpy_system.flushing import flush_open_files

_TEXT = "surrogatepass"  # a file's name need not be valid Unicode
_SECONDS_FOR_ANSWER, _SECONDS_FOR_ABORT, _SECONDS_FOR_CROSSING = 1.0, 10.0, 0.1

Place = tuple[str, int]


class CheckNote(IntEnum):
    """A note is a list of its kind, its sender's rank in the world, and what is given here."""

    MESSAGE = 0  # a SentMessage of messages.py
    COLLECTIVE = 1  # a Call of collectives.py
    STATE = 2  # a PeerState of waits.py
    QUESTION = 3  # its number, and MPI functions: "has C code of yours perhaps called one?"
    ANSWER = 4  # the same number, and yes or no
    FAILED = 5  # the sender prints a finding, so nobody else need


def at(place: Sequence[Any]) -> str:
    return f"at {place[0]}:{place[1]}"


class Notes:
    """One rank's notes. Its `lock` guards the state of all checks."""

    def __init__(self, world: Network) -> None:
        self.engine, self.rank, self.lock = world.engine, world.rank, threading.RLock()
        self.endpoint, self._nodes = functools.cache(world.endpoint), world.nodes
        self._failed_ranks: set[int] = set()
        self.readers: dict[int, Callable[..., None]] = {
            CheckNote.QUESTION: self._answer,
            CheckNote.ANSWER: lambda _, number, answer: self._answers.update({number: answer}),
            CheckNote.FAILED: self._failed_ranks.add,
        }
        self._is_spread = not world.shares_memory or len(set(world.nodes)) > 1
        self._pack = msgpack.Packer(unicode_errors=_TEXT).pack
        self._answers: dict[int, bool] = {}
        self._questions = itertools.count()

    def is_off_node(self, rank: int) -> bool:
        return bool(self._nodes[rank] != self._nodes[self.rank])

    def rank_at(self, endpoint: Endpoint) -> int | None:
        """Return the peer's rank in MPI's world, or None if it belongs to a bridged job."""
        rank = endpoint.identity[0] if isinstance(endpoint.identity, tuple) else None
        return rank if rank in range(len(self._nodes)) and self.endpoint(rank) is endpoint else None

    def send(self, ranks: Sequence[int], kind: CheckNote, *content: Any) -> None:
        note = self._pack((kind, self.rank, *content))
        for rank in ranks:
            send_checker_note(self.engine, self.endpoint(rank), note)

    def read(self, is_thorough: bool = True) -> None:
        """Pass the notes to their readers. Unless it `is_thorough`, it may miss a few."""
        arrived = self.engine.checker_notes
        with self.lock:
            poll_transports(self.engine, is_thorough or self._is_spread)
            while arrived:
                note = msgpack.unpackb(arrived.popleft(), use_list=False, unicode_errors=_TEXT)
                self.readers[note[0]](*note[1:])

    def read_until(self, is_over: Callable[[], object], seconds: float) -> None:
        deadline = time.monotonic() + seconds
        self.read()
        while not is_over() and time.monotonic() < deadline:
            time.sleep(1e-3)
            self.read()

    def fail(self, finding: str) -> NoReturn:
        """End the job. Of several ranks that find a fault, the lowest prints."""
        with self.lock:  # which this thread keeps, so that no other checks any more
            failed = self.readers[CheckNote.FAILED]
            self.readers.update(dict.fromkeys(CheckNote, lambda *_: None))
            self.readers[CheckNote.FAILED] = failed
            flush_open_files()
            self.read_until(lambda: self._failed_ranks, seconds_until_turn())
            if not self._failed_ranks:
                self._failed_ranks.add(self.rank)
                self.send(range(len(self._nodes)), CheckNote.FAILED)
                # Another rank may have sent the same note at the same time.
                self.read_until(lambda: False, _SECONDS_FOR_CROSSING)
            if min(self._failed_ranks) != self.rank:
                self.read_until(lambda: False, _SECONDS_FOR_ABORT)
            end_job(f"mpjpy --debug: {finding}")

    def may_call_from_c(self, peer: int, functions: Sequence[str]) -> bool:
        """Tell whether C code here or on `peer` may have called one of those MPI functions."""
        if is_called_from_c(functions):
            return True
        number = next(self._questions)
        self.send([peer], CheckNote.QUESTION, number, functions)
        self.read_until(lambda: number in self._answers, _SECONDS_FOR_ANSWER)
        return self._answers.pop(number, False)

    def _answer(self, asker: int, number: int, functions: Sequence[str]) -> None:
        self.send([asker], CheckNote.ANSWER, number, is_called_from_c(functions))
