"""Brings the ranks together after a phase of a test, however it has ended on each."""

import contextlib
import signal
import threading
from typing import Any, NoReturn

import pytest

import mpjpy
from mpjpy.comm import engine_and_members
from mpjpy.engine import has_ended, name_ranks
from mpjpy_launch.pytest_plugin.abort import Abort
from mpjpy_launch.pytest_plugin.outcomes import RELEASED, Failures, Outcome, Weight, heaviest

_OUTCOME = 0


class Phase:
    """One phase. While it runs, an alarm from another rank ends every mpjpy wait of this one."""

    def __init__(self, comm: mpjpy.Comm, number: int, item: pytest.Item, abort: Abort) -> None:
        self.comm, self.item, self.abort = comm, item, abort
        self.others = [rank for rank in range(comm.size) if rank != comm.rank]
        self.overdue = False
        self.timer: Any = None
        # A tag for each phase, since a fast rank can fail the next before this one has left.
        self.tag = number + 1
        self.alarm = comm.irecv(tag=self.tag)
        self.engine = engine_and_members(comm)[0]
        self.engine.watchdog = self._release

    def _release(self) -> None:
        __tracebackhide__ = True
        if self.overdue or has_ended(self.alarm):
            # As a skip it passes through `except Exception`, and Hypothesis does not shrink it.
            pytest.skip(RELEASED)

    def hold_timer(self) -> None:
        """Keep pytest-timeout from raising between two phases, which would end the session."""
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and callable(signal.getsignal(signal.SIGALRM)):
            self.timer = signal.signal(signal.SIGALRM, self._note_timeout)

    def resume_timer(self) -> None:
        if signal.getsignal(signal.SIGALRM) == self._note_timeout:
            signal.signal(signal.SIGALRM, self.timer)

    def _note_timeout(self, *_: object) -> None:
        self.overdue = True

    def share(self, own: Outcome) -> dict[int, Outcome]:
        """Return every rank's outcome, or end the job if a rank cannot be released."""
        self.engine.watchdog = None
        for rank in self.others:
            if own.weight >= Weight.ECHO:
                self.comm.isend(None, rank, self.tag)
            self.comm.isend(tuple(own), rank, _OUTCOME)
        requests = {rank: self.comm.irecv(rank, _OUTCOME) for rank in self.others}
        if own.weight < Weight.RELEASED:
            self._wait_for_the_slow(list(requests.values()))
        with contextlib.suppress(TimeoutError):
            mpjpy.wait_all(requests.values(), self.abort.patience)
        outcomes = {rank: Outcome(*got.wait()) for rank, got in requests.items() if got.test()}
        alarms = sum(outcome.weight >= Weight.ECHO for outcome in outcomes.values())
        outcomes[self.comm.rank] = own
        if len(outcomes) < self.comm.size:
            self._end_job(outcomes)
        self.alarm.cancel()
        for _ in range(alarms - 1):
            self.comm.recv(tag=self.tag)
        return outcomes

    def _wait_for_the_slow(self, requests: list[mpjpy.Request]) -> None:
        """Wait with no timeout, so that a rank that waits for this one learns of the deadlock."""
        self.engine.watchdog = self._release
        try:
            while not all(map(has_ended, requests)):
                with contextlib.suppress(mpjpy.DeadlockError):
                    mpjpy.wait_all(requests)
        except pytest.skip.Exception:
            pass
        finally:
            self.engine.watchdog = None

    def _end_job(self, outcomes: dict[int, Outcome]) -> NoReturn:
        missing = name_ranks([rank for rank in self.others if rank not in outcomes])
        ended = {rank: one for rank, one in heaviest(outcomes).items() if one.longrepr}
        cause = str(Failures(ended, self.comm.size)) if ended else "The test's timeout has passed."
        self.abort.end_job(self.item, cause, missing, sorted(outcomes).index(self.comm.rank))
