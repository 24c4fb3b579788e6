"""The checks of `--debug`. Each finding ends the job.

The program's messages carry nothing extra, so C code can send or receive them. Instead each rank
describes its calls to its partners in *notes*, which travel through mpjpy's engine (notes.py). No
rank ever waits for a note before a call.

| file | what it finds |
|---|---|
| messages.py | ends of a message that disagree, and pending buffers that change or are freed |
| collectives.py | collectives that differ between ranks, described by signatures.py |
| waits.py | deadlocks, by telling the detector what each blocked call needs |
| long_calls.py | calls that last long where nothing above sees them |

A rank reads its notes in each call. Its *watcher thread* reads them meanwhile, and runs the last
two.
"""

import threading
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any

from mpi4py import MPI

from mpjpy import settings
from mpjpy.engine import OWN_THREADS
from mpjpy_mpi.network import Network
from mpjpy_mpi4py import communicators
from mpjpy_mpi4py._calls import (
    COLLECTIVE,
    RECEIVE,
    SEND,
    Communicator,
    MpiOperation,
    active_requests,
)
from mpjpy_mpi4py.checks.collectives import CollectiveChecks
from mpjpy_mpi4py.checks.long_calls import LongCalls
from mpjpy_mpi4py.checks.messages import MessageChecks
from mpjpy_mpi4py.checks.notes import Notes, at
from mpjpy_mpi4py.checks.waits import Waits

_PAUSE, _PAUSE_IN_LONG_WAIT = 0.05, 0.002


class Checker:
    """One rank's checks."""

    def __init__(self, world: Network, stacks_to: int) -> None:
        self._notes = Notes(world)
        self._messages = MessageChecks(self._notes)
        self._collectives = CollectiveChecks(self._notes)
        self._waits = Waits(self._notes, self._messages, self._collectives)
        self._starters: dict[int, Callable[[MpiOperation], None]] = {
            SEND: self._messages.send_started,
            RECEIVE: self._messages.receive_started,
            COLLECTIVE: self._collectives.started,
        }
        self._long_calls = LongCalls(stacks_to)
        self._has_left, self._is_stopped = False, threading.Event()
        self._thread = threading.Thread(target=self._watch, name="mpjpy debug", daemon=True)
        OWN_THREADS.add(self._thread)
        self._thread.start()

    def _watch(self) -> None:
        is_watched = False
        # Below the thread level "multiple", this thread must not call MPI.
        may_communicate = not self._notes.engine.only_thread
        while not self._is_stopped.wait(_PAUSE_IN_LONG_WAIT if is_watched else _PAUSE):
            if may_communicate and not self._notes.engine.silent:
                self._notes.read()
                is_watched = self._waits.step()
            if settings.DEADLOCK_AFTER:
                self._long_calls.step(may_communicate and self._waits.has_main_thread())
        self._long_calls.stop()

    def started(self, parts: list[MpiOperation], frame: FrameType) -> None:
        place = frame.f_code.co_filename, frame.f_lineno
        with self._notes.lock:
            for part in parts:
                part.place = place
                self._starters[part.kind](part)

    def ended(self, parts: list[MpiOperation], status: MPI.Status, is_later: bool) -> None:
        with self._notes.lock:
            for part in parts:
                part.is_done = True
                if is_later:
                    self._messages.check_unchanged(part)
                if part.kind == COLLECTIVE:
                    self._collectives.latest.pop(part.on.name, None)
                elif part.kind == RECEIVE:
                    self._messages.received(part, status, is_later)

    def wait_in(
        self,
        call: Callable[[], Any],
        name: str,
        frame: FrameType,
        parts: Sequence[MpiOperation],
        needs_any: bool = False,
    ) -> Any:
        """Return `call()`, which blocks until all the `parts` have ended, or any one."""
        current, thread = self._waits.current, threading.get_ident()
        outer, current[thread] = current.get(thread), (name, frame, parts, needs_any)
        try:
            return call()
        finally:
            current[thread] = outer

    def failed(self, parts: Sequence[MpiOperation], status: MPI.Status | None) -> None:
        """Look for the cause of the exception that the call of the `parts` has raised."""
        for part in parts:
            if part.kind == COLLECTIVE:
                self._collectives.failed()
            elif part.kind != SEND:
                self._messages.receive_failed(part, status)
        self.forget(parts)

    def pending(self, parts: Sequence[MpiOperation]) -> None:
        """Guard the buffers of operations that go on after their call has returned."""
        for part in parts:
            self._messages.guard(part)

    def forget(self, parts: Sequence[MpiOperation]) -> None:
        with self._notes.lock:
            for part in parts:
                part.is_done = True
                self._messages.forget(part)

    def freeing(self, on: Communicator, frame: FrameType) -> None:
        with self._notes.lock:
            self._collectives.ended_with(on, "Free", (frame.f_code.co_filename, frame.f_lineno))

    def freeing_memory(self, memory: Any) -> None:
        for each in active_requests():
            for part in each.parts:
                if part.buffer is not None and part.buffer.lies_in(memory):
                    self._messages.was_freed(part)

    def leave(self) -> None:
        """Make the checks that are due at the end of the program."""
        if self._has_left:
            return
        self._has_left = True
        for each in active_requests():
            for part in each.parts:
                how = "is still pending" if each.request() else "was dropped without a wait"
                self._notes.fail(
                    f"a request is never completed: that of rank {self._notes.rank}'s {part.name} "
                    f"{at(part.place)} {how}. Keep it, and call its Wait"
                )
        with self._notes.lock:
            for on in list(communicators.living.values()):
                self._collectives.ended_with(on, "", ("", 0))
        self._waits.current[threading.get_ident()] = "", None, (), False

    def stop(self) -> None:
        self._is_stopped.set()
        self._thread.join()
        self._messages.stop()
