"""Runs one session on all the ranks of a job, in step. Rank 0 reports for all."""

import contextlib
import itertools
import sys
import warnings
from collections.abc import Generator, Iterator
from typing import Any

import pytest

import mpjpy
from mpjpy.comm import engine_and_members
from mpjpy_launch.pytest_plugin.abort import JobAbort
from mpjpy_launch.pytest_plugin.internals import request_comm_last, takes_comm
from mpjpy_launch.pytest_plugin.outcomes import (
    IDLE,
    RankOutcome,
    Severity,
    merge,
    most_severe,
    outcome_of,
)
from mpjpy_launch.pytest_plugin.phase import RunPhase
from mpjpy_launch.pytest_plugin.shared_paths import SharedPaths


@contextlib.contextmanager
def _exiting_on_loss() -> Iterator[None]:
    try:
        yield
    except mpjpy.PeerError as error:
        pytest.exit(f"a rank has left the session: {error}", pytest.ExitCode.INTERRUPTED)


def _close_quietly(comm: mpjpy.Comm | None) -> None:
    if comm is not None:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
            comm.close()


class MpiSession:
    """The pytest plugin that is active while all ranks of a job run one session."""

    def __init__(self, config: pytest.Config, patience: float) -> None:
        self.patience = patience
        try:
            with _exiting_on_loss():
                self.control = mpjpy.world().dup()
        except mpjpy.LaunchError as error:
            raise pytest.UsageError(str(error)) from None
        self.rank = self.control.rank
        self.from_rank_0 = self.control.dup()
        self.abort = JobAbort(config, self.control, self.patience)
        config.pluginmanager.register(self.abort)
        config.pluginmanager.register(SharedPaths(self.from_rank_0))
        self.numbers = itertools.count()
        self.phase: RunPhase | None = None
        self.comm: mpjpy.Comm | None = None
        self.idle = False  # the current test does not need this rank
        self.ended_early = (
            False  # a phase of the current test has failed or was skipped on some rank
        )
        self.report_is_due = False  # a phase has ended, and its report has not been merged yet
        self.failed_subtest: pytest.TestReport | None = None
        self.warnings: list[tuple[str, str, str, str, int]] = []

    def compare_collections(self, tests: list[str], errors: dict[str, str]) -> None:
        """End the session unless every rank will run the same tests in the same order."""
        first_tests, first_errors = self.control.bcast((tests, list(errors)))
        fault = None
        if extra := [text for name, text in errors.items() if name not in first_errors]:
            fault = f"rank {self.rank} failed to collect what rank 0 collected:\n{extra[0]}"
        elif len(errors) < len(first_errors):
            fault = f"rank 0 failed to collect {first_errors[0]}, unlike rank {self.rank}"
        elif tests != first_tests:
            pairs = itertools.zip_longest(tests, first_tests, fillvalue="no test")
            own, first = next(pair for pair in pairs if pair[0] != pair[1])
            fault = (
                f"rank {self.rank} has {own} where rank 0 has {first}. Every rank must collect "
                "the same tests in the same order: sort sets, and seed what is random"
            )
        if faults := [fault for fault in self.control.allgather(fault) if fault]:
            pytest.exit(faults[0], pytest.ExitCode.USAGE_ERROR)

    def comm_fixture(self) -> Iterator[mpjpy.Comm]:
        """Provide the `comm` fixture's value."""
        if self.idle:
            pytest.skip(IDLE)
        if self.comm is None:
            pytest.fail("comm must be an argument of the test or of a fixture", pytrace=False)
        yield self.comm
        if not self.ended_early:  # a test that ends early leaves messages unreceived
            self.comm.close()

    def _close_leftover_comm(self) -> None:
        """The errors of the requests that a failed test has left belong to no other test."""
        with contextlib.suppress(mpjpy.Error, OverflowError):
            _close_quietly(self.comm)

    def _prepare(self, item: pytest.Item) -> None:
        """Make the test's Comm now, when no rank can have failed. A fixture would be too late."""
        self._close_leftover_comm()
        self.comm, self.idle, self.ended_early = None, False, False
        if takes_comm(item):
            parameters = item.callspec.params if hasattr(item, "callspec") else {}
            size = parameters.get("comm", self.control.size)
            if size > self.control.size:
                pytest.skip(f"needs {size} ranks, and the job has {self.control.size}")
            if size < self.control.size:
                request_comm_last(item)
            self.idle = self.rank >= size
            with _exiting_on_loss():
                self.comm = self.control.split(None if self.idle else 0)

    def _run_phase(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        if self.phase is not None:
            self.phase.resume_timeout()
        self.phase = RunPhase(self.control, next(self.numbers), item, self.abort)
        self.failed_subtest = None
        try:
            try:
                return (yield)
            finally:
                self.phase.suspend_timeout()
                self.report_is_due = True
        except (KeyboardInterrupt, pytest.exit.Exception) as stop:
            text = f"rank {self.rank} has stopped: {stop!r}"
            with contextlib.suppress(mpjpy.PeerError):
                self.phase.exchange_outcomes(
                    RankOutcome(Severity.STOPPED.value, "failed", text, text)
                )
            raise

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        self._prepare(item)
        return (yield from self._run_phase(item))

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_call(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        phase = self._run_phase(item)
        if self.idle:
            next(phase)
            phase.throw(pytest.skip.Exception(IDLE))
        return (yield from phase)

    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_runtest_teardown(self, item: pytest.Item) -> Generator[None, Any, Any]:
        __tracebackhide__ = True
        return (yield from self._run_phase(item))

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if (
            not self.report_is_due or self.phase is None
        ):  # a subtest's report, in the middle of a phase
            if report.failed and self.rank:
                self.failed_subtest = self.failed_subtest or report
            return report
        self.report_is_due = False
        own = outcome_of(report, call.excinfo.value if call.excinfo else None, self.ended_early)
        if self.failed_subtest is not None and own.severity < Severity.FAILED:
            own = outcome_of(self.failed_subtest, AssertionError(), False)
        with _exiting_on_loss():
            outcomes = self.phase.exchange_outcomes(own)
        worst = next(iter(most_severe(outcomes).values()))
        if worst.severity == Severity.STOPPED:
            pytest.exit(worst.summary, pytest.ExitCode.INTERRUPTED)
        self.ended_early |= worst.severity >= Severity.ENDED_BY_PEER
        merge(report, outcomes)
        return report

    def pytest_warning_recorded(self, warning_message: Any, nodeid: str) -> None:
        kind, text = warning_message.category.__name__, str(warning_message.message)
        self.warnings.append((kind, text, nodeid, warning_message.filename, warning_message.lineno))

    def pytest_internalerror(self, excrepr: object) -> None:
        if self.rank:
            print(f"pytest failed on rank {self.rank}:\n{excrepr}", file=sys.stderr, flush=True)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        """Give rank 0 the warnings that only other ranks had."""
        result = yield
        with _exiting_on_loss():
            everyones = self.control.gather(self.warnings) or []
        seen = set(self.warnings)
        for rank, warning in ((rank, one) for rank, own in enumerate(everyones) for one in own):
            if warning not in seen:
                seen.add(warning)
                kind, text, nodeid, path, line = warning
                category = type(kind, (Warning,), {})
                message = warnings.WarningMessage(f"{text} (on rank {rank})", category, path, line)
                session.config.hook.pytest_warning_recorded.call_historic(
                    kwargs={
                        "warning_message": message,
                        "when": "runtest",
                        "nodeid": nodeid,
                        "location": None,
                    }
                )
        return result

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self) -> None:
        engine_and_members(self.control)[0].wait_hook = None
        if self.phase is not None:
            self.phase.resume_timeout()
        self._close_leftover_comm()
        _close_quietly(self.control)

    @pytest.hookimpl(trylast=True)
    def pytest_unconfigure(self) -> None:
        """Stay until rank 0 has reported, since an exit with a failure may end the job."""
        if self.rank:
            with contextlib.suppress(mpjpy.Error, TimeoutError):
                self.from_rank_0.probe(0, 0, timeout=self.patience)  # ends when rank 0 closes
        _close_quietly(self.from_rank_0)
