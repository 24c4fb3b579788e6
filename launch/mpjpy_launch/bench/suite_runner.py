"""Runs the chosen cases on two ranks of the job, or on all."""

import argparse
import sys
import time
from dataclasses import asdict, replace
from fnmatch import fnmatchcase

from mpi4py import MPI

import mpjpy
from mpjpy.app import outputs
from mpjpy_launch import relaunching
from mpjpy_launch.bench import charts, suite_results, suites, thread_levels, timing
from mpjpy_launch.bench.counting import CountingSuite, count
from mpjpy_launch.bench.trials import Pair, Suite

_IDLE_SECONDS = 0.05
_RANKS, _QUICK_RANKS = (4, 16, 64, 256, 1024), (4, 16)


def _choose(names: list[str], patterns: list[str]) -> dict[str, Suite | CountingSuite]:
    # Once JAX is imported, mpjpy's plain calls take longer.
    chosen = {name: suites.load(name) for name in sorted(names, key=lambda name: name == "jax")}
    known = [case for suite in chosen.values() for case in suite.cases]
    wanted = set()
    for pattern in patterns:
        matches = [case for case in known if fnmatchcase(case, pattern)]
        if not matches:
            raise ValueError(f"no case matches {pattern!r}; the cases are {', '.join(known)}")
        wanted.update(matches)
    return {
        name: replace(suite, cases=cases)  # type: ignore[arg-type]
        for name, suite in chosen.items()
        if (cases := {case: build for case, build in suite.cases.items() if case in wanted})
    }


def _run_suite(
    pair: Pair, suite: Suite, effort: timing.Effort, other_run: dict[str, timing.Result]
) -> suite_results.SuiteResult:
    results = {}
    for name, build in suite.cases.items():
        trial = build(pair)
        try:
            with trial.resources:
                results[name] = timing.measure(
                    pair, trial, effort, with_memory=suite.measures_memory
                )
        except timing.WrongValuesError as error:
            raise timing.WrongValuesError(f"case {name}: {error}") from None
        if name in other_run:
            results[name] = thread_levels.combine(results[name], other_run[name])
    return suite_results.SuiteResult.of(suite.title, results)


def _run_counting_suite(
    counting: CountingSuite, sizes: tuple[int, ...]
) -> suite_results.CountingResult:
    costs = {
        name: {ranks: count(call, ranks) for ranks in sizes if ranks <= call.most_ranks}
        for name, call in counting.cases.items()
    }
    return suite_results.CountingResult(counting.title, costs)


def _sleeping_barrier(world: MPI.Intracomm) -> None:
    # MPI's own waits spin, and would take cores from the two ranks that measure.
    arrived = world.Ibarrier()
    while not arrived.Test():
        time.sleep(_IDLE_SECONDS)


def _run_suites(
    everyone: Pair, chosen: dict[str, Suite | CountingSuite], options: argparse.Namespace
) -> int:
    world = everyone.mpi
    effort = timing.QUICK if options.quick else timing.FULL
    measuring = world.rank in (0, world.size - 1)
    mpi = MPI.Intracomm(world.Split(int(measuring), world.rank))
    pair = Pair(mpjpy.Comm.from_mpi(mpi), mpi) if measuring and world.size > 2 else everyone
    environment = {**suite_results.describe_environment(mpi), "effort": asdict(effort)}
    other_run, problem = {}, None
    if world.rank == 0 and options.combine:
        try:
            other_run = thread_levels.read(options.combine, environment)
        except (OSError, ValueError) as error:
            problem = str(error)
    if problem := world.bcast(problem):
        return _fail(problem)
    if world.rank == 0:
        suite_results.print_environment(environment)
    results, counted = {}, {}
    for name, suite in chosen.items():
        if isinstance(suite, CountingSuite):
            if world.rank == 0:
                counted[name] = _run_counting_suite(
                    suite, _QUICK_RANKS if options.quick else _RANKS
                )
                suite_results.print_counts(name, counted[name])
            _sleeping_barrier(world)
            continue
        if skip_reason := suite.skip_reason(everyone):
            if world.rank == 0:
                print(f"\n{name}: skipped, since {skip_reason}", flush=True)
            continue
        problem = None
        try:
            if measuring or suite.uses_all_ranks:
                results[name] = _run_suite(
                    everyone if suite.uses_all_ranks else pair,
                    suite,
                    effort,
                    other_run.get(name, {}),
                )
        except timing.WrongValuesError as error:
            problem = str(error)
        _sleeping_barrier(world)
        if problem := world.bcast(problem):
            return _fail(problem)
        if world.rank == 0:
            suite_results.print_suite(name, results[name])
    if world.rank == 0:
        if results:
            suite_results.print_summary(environment, results)
        files = {}
        if options.json:
            files[options.json] = suite_results.json_writer(environment, {**results, **counted})
        if options.plot:
            files[options.plot] = charts.writer(options.plot, environment, results)
        outputs.write_all(files)
    return 0


def _fail(problem: object) -> int:
    if MPI.COMM_WORLD.rank == 0:
        print(f"mpjpy bench: error: {problem}", file=sys.stderr, flush=True)
    return 1


def run(options: argparse.Namespace) -> int:
    """Measure between the first and last ranks, which are the likeliest to be on two hosts."""
    world = MPI.COMM_WORLD
    problem = None
    try:
        names = options.suites or [name for name in suites.names() if name != "files"]
        chosen = _choose(names, options.cases or ["*"])
        if world.rank == 0:
            outputs.check_writable(*filter(None, (options.json, options.plot)))
            if options.plot:
                charts.check(options.plot, chosen)
    except (OSError, ValueError) as error:
        problem = str(error)
    if problem := world.bcast(problem):
        return _fail(problem)
    if relaunching.started_alone():
        timed = {name: suite for name, suite in chosen.items() if isinstance(suite, Suite)}
        if timed and not options.combine and thread_levels.can_run_both():
            cases = [f"--case={case}" for suite in timed.values() for case in suite.cases]
            first = [*timed, *cases, *["--quick"] * options.quick]
            return thread_levels.run_both(first, options.argv)
        relaunching.relaunch(2, options.argv)
    comm = mpjpy.world()
    if comm.size == 1:
        return _fail("needs 2 ranks but has 1; use `-n 2`, or start it without a launcher")
    return _run_suites(Pair(comm, world), chosen, options)
