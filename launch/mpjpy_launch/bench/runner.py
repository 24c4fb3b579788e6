"""Runs the chosen cases on two ranks of the job."""

import argparse
import sys
import time
from dataclasses import asdict, replace
from fnmatch import fnmatchcase

from mpi4py import MPI

import mpjpy
from mpjpy.app import outputs
from mpjpy_launch import launcher
from mpjpy_launch.bench import report, suites, timing
from mpjpy_launch.bench.trials import Pair, Suite

_IDLE_SECONDS = 0.05


def _choose(names: list[str], patterns: list[str]) -> dict[str, Suite]:
    chosen = {name: suites.load(name) for name in names}
    known = [case for suite in chosen.values() for case in suite.cases]
    wanted = set()
    for pattern in patterns:
        matches = [case for case in known if fnmatchcase(case, pattern)]
        if not matches:
            raise ValueError(f"no case matches {pattern!r}; the cases are {', '.join(known)}")
        wanted.update(matches)
    return {
        name: replace(suite, cases=cases)
        for name, suite in chosen.items()
        if (cases := {case: build for case, build in suite.cases.items() if case in wanted})
    }


def _run_suite(pair: Pair, suite: Suite, effort: timing.Effort) -> report.SuiteResult:
    results = {}
    for name, build in suite.cases.items():
        trial = build(pair)
        try:
            with trial.resources:
                results[name] = timing.measure(pair, trial, effort)
        except timing.WrongValuesError as error:
            raise timing.WrongValuesError(f"case {name}: {error}") from None
    return report.SuiteResult.of(suite.title, results, suite.averaged)


def _run_suites(pair: Pair, chosen: dict[str, Suite], options: argparse.Namespace) -> None:
    effort = timing.QUICK if options.quick else timing.FULL
    leader = pair.mpi.rank == 0
    setting = {**report.describe_setting(pair.mpi), "effort": asdict(effort)}
    if leader:
        report.print_setting(setting)
    results = {}
    for name, suite in chosen.items():
        results[name] = _run_suite(pair, suite, effort)
        if leader:
            report.print_suite(name, results[name])
    if leader and options.json:
        report.write_json(options.json, setting, results)


def _fail(problem: object) -> int:
    if MPI.COMM_WORLD.rank == 0:
        print(f"mpjpy bench: error: {problem}", file=sys.stderr, flush=True)
    return 1


def run(options: argparse.Namespace) -> int:
    """Measure between the first and last ranks, which are the likeliest to be on two hosts."""
    world = MPI.COMM_WORLD
    problem = None
    try:
        chosen = _choose(options.suites or suites.names(), options.cases or ["*"])
        if options.json and world.rank == 0:
            outputs.check_writable(options.json)
    except (OSError, ValueError) as error:
        problem = str(error)
    if problem := world.bcast(problem):
        return _fail(problem)
    if launcher.started_alone():
        launcher.relaunch(2, options.argv)
    comm = mpjpy.world()
    if comm.size == 1:
        return _fail("needs 2 ranks but has 1; use `-n 2`, or start it without a launcher")

    status = 0
    measuring = world.rank in (0, world.size - 1)
    mpi = MPI.Intracomm(world.Split(int(measuring), world.rank))
    if measuring:
        try:
            pair = Pair(comm if comm.size == 2 else mpjpy.Comm.from_mpi(mpi), mpi)
            _run_suites(pair, chosen, options)
        except timing.WrongValuesError as error:
            status = _fail(error)
    # MPI's own waits spin, and would take cores from the two ranks that measure.
    finished = world.Ibarrier()
    while not finished.Test():
        time.sleep(_IDLE_SECONDS)
    return status
