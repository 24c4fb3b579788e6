"""Decides which waits get a `Watch`: long blocking waits, and long loops of `test` or `iprobe`."""

import time
from collections.abc import Callable, Hashable
from typing import ClassVar

from mpjpy.diagnostics.deadlock.outside import OutsideWait
from mpjpy.diagnostics.deadlock.watch import GRACE_FACTOR, DetectorState, Watch
from mpjpy.diagnostics.deadlock.wording import WaitPart
from mpjpy.engine import Endpoint, Engine, Operation

_SHORT_TIMEOUT = 1.0  # seconds; a wait with such a timeout is about to end by itself
_IDLE_LOOP_SECONDS = 150e-6  # of CPU between two tests; a loop that takes more is doing work


class Detector:
    """One rank's deadlock detector. `DeadlockDetector` in engine/observers.py has its interface."""

    def __init__(self, engine: Engine) -> None:
        self._state = DetectorState(engine)
        self._busy_wait: BusyWait | None = None

    def watch(self, operation: Operation, timeout: float) -> Watch | None:
        if operation.context is None or 0 <= timeout <= _SHORT_TIMEOUT:
            return None
        self._end_busy_wait()
        if not self._state.watching.acquire(blocking=False):
            return None
        doubt = f"its wait has a timeout of {timeout:g} s" if timeout >= 0 else ""
        return Watch(self._state, operation, doubt)

    def watch_outside(self, wait: OutsideWait) -> Watch | None:
        """Like `watch`, for a caller that takes the steps while another thread waits."""
        self._end_busy_wait()
        return (
            Watch(self._state, wait, "") if self._state.watching.acquire(blocking=False) else None
        )

    def call_before_answers(self, function: Callable[[Endpoint], None]) -> None:
        """Have `function` called with each peer that is about to be told that this rank waits."""
        self._state.before_answer = function

    def observe_test(self, operation: Operation) -> None:
        busy_wait = self._busy_wait
        if busy_wait is None or busy_wait.events != self._state.engine.events:
            self._end_busy_wait()
            busy_wait = self._busy_wait = BusyWait(self._state)
        busy_wait.add_test(operation)

    def _end_busy_wait(self) -> None:
        busy_wait, self._busy_wait = self._busy_wait, None
        if busy_wait is not None and busy_wait.watch is not None:
            busy_wait.watch.close()


class BusyWait:
    """A loop of `test` or `iprobe` that does little else. It is a wait for any of what it tests."""

    needs_any: ClassVar[bool] = True

    def __init__(self, state: DetectorState) -> None:
        self.events = state.engine.events
        self.watch: Watch | None = None
        self._state = state
        self._parts: dict[Hashable, WaitPart] = {}
        self._start_measuring()

    def _start_measuring(self) -> None:
        self._tests, self._start, self._cpu_at_start = 0, time.monotonic(), time.process_time()

    def unfinished(self) -> list[WaitPart]:
        return list(self._parts.values())

    def add_test(self, operation: Operation) -> None:
        for part in operation.unfinished():
            self._parts[part.kind, part.context, part.peer, part.tag] = part
        self._tests += 1
        if self.watch is not None:
            self.watch.step(is_quiet=True)
        elif time.monotonic() - self._start > self._state.engine.deadlock_after * GRACE_FACTOR / 2:
            is_idle = time.process_time() - self._cpu_at_start < self._tests * _IDLE_LOOP_SECONDS
            if is_idle and self._state.watching.acquire(blocking=False):
                self.watch = Watch(self._state, self, "its loop may still end", is_busy_wait=True)
            self._start_measuring()
