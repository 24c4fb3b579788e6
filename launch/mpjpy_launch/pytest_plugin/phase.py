"""Brings the ranks together after a phase of a test, however it has ended on each."""

import contextlib
import signal
import threading
from typing import Any, NoReturn

import pytest

import mpjpy
from mpjpy.comm import engine_and_members
from mpjpy.engine import has_ended, name_ranks
from mpjpy_launch.pytest_plugin.abort import JobAbort
from mpjpy_launch.pytest_plugin.outcomes import (
    ENDED_BY_PEER,
    MergedFailures,
    RankOutcome,
    Severity,
    most_severe,
)

_OUTCOME_TAG = 0


class RunPhase:
    """The setup, the call or the teardown of one test.

    A rank that fails or skips sends the others a notice, which ends their mpjpy waits.
    """

    def __init__(self, comm: mpjpy.Comm, number: int, item: pytest.Item, abort: JobAbort) -> None:
        self.comm, self.item, self.abort = comm, item, abort
        self.others = [rank for rank in range(comm.size) if rank != comm.rank]
        self.overdue = False
        self.timeout_handler: Any = None
        # A tag for each phase, since a fast rank can fail the next before this one has left.
        self.tag = number + 1
        self.notice = comm.irecv(tag=self.tag)
        self.engine = engine_and_members(comm)[0]
        self.engine.wait_hook = self._leave_wait_if_told

    def _leave_wait_if_told(self) -> None:
        __tracebackhide__ = True
        if self.overdue or has_ended(self.notice):
            # As a skip it passes through `except Exception`, and Hypothesis does not shrink it.
            pytest.skip(ENDED_BY_PEER)

    def suspend_timeout(self) -> None:
        """Keep pytest-timeout from raising between two phases, which would end the session."""
        on_main = threading.current_thread() is threading.main_thread()
        if on_main and callable(signal.getsignal(signal.SIGALRM)):
            self.timeout_handler = signal.signal(signal.SIGALRM, self._note_timeout)

    def resume_timeout(self) -> None:
        if signal.getsignal(signal.SIGALRM) == self._note_timeout:
            signal.signal(signal.SIGALRM, self.timeout_handler)

    def _note_timeout(self, *_: object) -> None:
        self.overdue = True

    def exchange_outcomes(self, own: RankOutcome) -> dict[int, RankOutcome]:
        """Return every rank's outcome, or end the job if a rank cannot leave the test."""
        self.engine.wait_hook = None
        for rank in self.others:
            if own.severity >= Severity.SECONDARY_ERROR:
                self.comm.isend(None, rank, self.tag)
            self.comm.isend(tuple(own), rank, _OUTCOME_TAG)
        requests = {rank: self.comm.irecv(rank, _OUTCOME_TAG) for rank in self.others}
        if own.severity < Severity.ENDED_BY_PEER:
            self._wait_for_running_ranks(list(requests.values()))
        with contextlib.suppress(TimeoutError):
            mpjpy.wait_all(requests.values(), self.abort.patience)
        outcomes = {rank: RankOutcome(*got.wait()) for rank, got in requests.items() if got.test()}
        notices = sum(outcome.severity >= Severity.SECONDARY_ERROR for outcome in outcomes.values())
        outcomes[self.comm.rank] = own
        if len(outcomes) < self.comm.size:
            self._end_job(outcomes)
        self.notice.cancel()
        for _ in range(notices - 1):
            self.comm.recv(tag=self.tag)
        return outcomes

    def _wait_for_running_ranks(self, requests: list[mpjpy.Request]) -> None:
        """Wait with no timeout, so that a rank that waits for this one learns of the deadlock."""
        self.engine.wait_hook = self._leave_wait_if_told
        try:
            while not all(map(has_ended, requests)):
                with contextlib.suppress(mpjpy.DeadlockError):
                    mpjpy.wait_all(requests)
        except pytest.skip.Exception:
            pass
        finally:
            self.engine.wait_hook = None

    def _end_job(self, outcomes: dict[int, RankOutcome]) -> NoReturn:
        missing = name_ranks([rank for rank in self.others if rank not in outcomes])
        ended = {rank: one for rank, one in most_severe(outcomes).items() if one.longrepr}
        cause = (
            str(MergedFailures(ended, self.comm.size))
            if ended
            else "The test's timeout has passed."
        )
        self.abort.end_job(self.item, cause, missing, sorted(outcomes).index(self.comm.rank))
