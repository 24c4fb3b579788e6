"""Makes one report of what a phase of a test did on each rank."""

from __future__ import annotations

import enum
import sys
import traceback
from collections.abc import Mapping
from typing import Any, NamedTuple

import pytest

import mpjpy
from mpjpy.engine import name_ranks

RELEASED = "the test has ended on another rank"
IDLE = "the test does not need this rank"

_ECHOES = (mpjpy.PeerError, mpjpy.CollectiveMismatchError)
_AFTERMATH = (*_ECHOES, mpjpy.WrongStateError, mpjpy.DeadlockError)
_LIBRARY = ("mpjpy", "mpjpy_bridge", "mpjpy_mpi")
_RUNNER = ("_pytest", "mpjpy_launch", "pytest_timeout")


class Weight(enum.IntEnum):
    """The heaviest outcomes of a phase are reported, and the others dropped."""

    IDLE = enum.auto()
    PASSED = enum.auto()
    PASSED_UNEXPECTEDLY = enum.auto()
    RELEASED = enum.auto()
    ECHO = enum.auto()  # an error that another rank's outcome may have caused
    SKIPPED = enum.auto()
    KEPT_WAITING = enum.auto()  # timed out inside mpjpy, so another rank is the likelier cause
    FAILED = enum.auto()
    STOPPED = enum.auto()  # by pytest.exit or Ctrl-C


class Outcome(NamedTuple):
    """What one rank tells the others."""

    weight: int
    verdict: Any = "passed"
    summary: str = ""
    longrepr: Any = None
    wasxfail: str | None = None
    sections: Any = ()
    place: str = ""
    """The line of the user's code at which it ended."""


def _trace(error: BaseException | None) -> tuple[str, bool]:
    """Return the last line of the user's code that `error` left, and whether it called mpjpy."""
    place, in_mpjpy = "", False
    for frame, line in traceback.walk_tb(error.__traceback__ if error else None):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _LIBRARY:
            in_mpjpy = True
        elif package not in _RUNNER and not (in_mpjpy and package in sys.stdlib_module_names):
            place, in_mpjpy = f"{frame.f_code.co_filename}:{line}", False
    return place, in_mpjpy


def outcome_of(report: pytest.TestReport, error: BaseException | None, troubled: bool) -> Outcome:
    """Describe this rank's `report`. `troubled`: an earlier phase left messages under way."""
    reason = error.msg if isinstance(error, pytest.skip.Exception) else None
    if reason == IDLE or (troubled and (reason == RELEASED or isinstance(error, _AFTERMATH))):
        return Outcome(Weight.IDLE.value)
    if reason == RELEASED:
        return Outcome(Weight.RELEASED.value, "failed", RELEASED, RELEASED)
    place, in_mpjpy = _trace(error)
    if error is None:
        weight = Weight.PASSED_UNEXPECTEDLY if report.failed else Weight.PASSED
    elif isinstance(error, _ECHOES):
        weight = Weight.ECHO
    elif report.failed and in_mpjpy and isinstance(error, pytest.fail.Exception):
        weight = Weight.KEPT_WAITING  # pytest-timeout raises it, and mpjpy never does
    else:
        weight = Weight.FAILED if report.failed else Weight.SKIPPED
    crash = getattr(report.longrepr, "reprcrash", None)
    return Outcome(
        weight.value,
        report.outcome,
        crash.message if crash else report.longreprtext,
        report.longrepr if isinstance(report.longrepr, tuple) else report.longreprtext,
        getattr(report, "wasxfail", None),
        report.sections if report.failed else (),
        place,
    )


class Failures:
    """A report's `longrepr`: each different failure once, under the ranks that had it."""

    def __init__(self, outcomes: Mapping[int, Outcome], size: int) -> None:
        alike: dict[tuple[str, str], list[int]] = {}
        for rank, outcome in outcomes.items():
            alike.setdefault((outcome.summary, outcome.place), []).append(rank)
        self.parts = [
            (f"{name_ranks(ranks)} of {size}", str(outcomes[ranks[0]].longrepr))
            for ranks in alike.values()
        ]
        (summary, _), ranks = next(iter(alike.items()))
        self.reprcrash = _Crash(f"{name_ranks(ranks)}: {summary}")

    def toterminal(self, writer: Any) -> None:
        for ranks, text in self.parts:
            writer.sep("-", f"on {ranks}", red=True)
            writer.line(text)

    def __str__(self) -> str:
        return "\n\n".join(f"on {ranks}:\n{text}" for ranks, text in self.parts)


class _Crash(NamedTuple):
    message: str

    def __str__(self) -> str:
        return self.message


def heaviest(outcomes: Mapping[int, Outcome]) -> dict[int, Outcome]:
    most = max(outcome.weight for outcome in outcomes.values())
    return {rank: outcome for rank, outcome in sorted(outcomes.items()) if outcome.weight == most}


def merge(report: pytest.TestReport, outcomes: Mapping[int, Outcome]) -> None:
    """Rewrite `report` as that of the whole job. Every rank comes to the same verdict."""
    chosen = heaviest(outcomes)
    first = next(iter(chosen.values()))
    report.outcome, report.longrepr = first.verdict, first.longrepr or None
    vars(report).pop("wasxfail", None)
    if first.wasxfail is not None:
        report.wasxfail = first.wasxfail
    if report.failed:
        report.longrepr = Failures(chosen, len(outcomes))  # type: ignore[assignment]
        report.sections = [
            (f"{title} on rank {rank}", text)
            for rank, outcome in chosen.items()
            for title, text in outcome.sections
        ]
        if done := [rank for rank in sorted(outcomes) if outcomes[rank].weight == Weight.PASSED]:
            report.sections.append(
                ("Other ranks", f"{name_ranks(done)} had finished the {report.when}")
            )
    elif isinstance(first.longrepr, tuple) and len(chosen) < len(outcomes):
        path, line, reason = first.longrepr
        report.longrepr = (path, line, f"{reason} (on {name_ranks(list(chosen))})")
