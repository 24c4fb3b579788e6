"""The benchmark's results as tables and as JSON, with the environment of the measurement."""

import json
import os
import platform
import statistics
import sys
from dataclasses import asdict, dataclass
from importlib import metadata
from typing import Any

from mpi4py import MPI
from rich import box
from rich.table import Table

import mpjpy_system
from mpjpy import settings
from mpjpy.app import outputs, terminal
from mpjpy_launch.bench.counting import Cost
from mpjpy_launch.bench.timing import Result, thread_level
from mpjpy_launch.bench.trials import OURS


@dataclass(frozen=True)
class SuiteResult:
    """The cases of one suite that were run."""

    title: str
    cases: dict[str, Result]
    geometric_mean: float
    lowest_case: str
    thread_levels: list[str]
    """The levels at which every case was measured."""
    growth: dict[str, dict[str, float]]
    """How much more time and memory mpjpy takes in a case NAME-10x than in NAME-1x."""

    @classmethod
    def of(cls, title: str, cases: dict[str, Result]) -> "SuiteResult":
        """Add the geometric mean of the speed-ups, the lowest case and the growth."""
        mean = statistics.geometric_mean(case.speedup for case in cases.values())
        lowest = min(cases, key=lambda name: cases[name].speedup)
        levels = set.intersection(*(set(case.speedups) for case in cases.values()))
        growth = {}
        for name, small in cases.items():
            stem = name.removesuffix("-1x")
            if (large := cases.get(f"{stem}-10x")) and large.peak_bytes and small.peak_bytes:
                growth[stem] = {
                    "time": large.microseconds[OURS] / small.microseconds[OURS],
                    "memory": large.peak_bytes / small.peak_bytes,
                }
        return cls(title, cases, mean, lowest, sorted(levels), growth)


@dataclass(frozen=True)
class CountingResult:
    """The cost of each call, by the number of ranks."""

    title: str
    cases: dict[str, dict[int, Cost]]


def _version(distribution: str) -> str:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return "(not installed)"


def _setting(vendor: str, hosts: set[str]) -> str:
    if len(hosts) > 1:
        return "network"
    if settings.WINDOW:
        return "shared memory"
    # Open MPI's own shared memory has about the latency of a cluster's fabric.
    return "fast network" if vendor == "Open MPI" else "no shared segment"


def describe_environment(mpi: MPI.Intracomm) -> dict[str, Any]:
    """Return the versions, and the hardware of these ranks. Collective."""
    vendor, release = MPI.get_vendor()
    machine = {
        "host": platform.node(),
        "processor": mpjpy_system.processor_name(),
        "cores": os.cpu_count(),
        "memory_bytes": settings.total_physical_bytes(),
        "system": platform.platform(),
    }
    hardware = mpi.allgather(machine)
    return {
        "versions": {
            **{name: _version(name) for name in ("mpjpy", "numpy", "mpi4py")},
            "python": platform.python_version(),
            "mpi": f"{vendor} {'.'.join(map(str, release))}",
        },
        "ranks": MPI.COMM_WORLD.size,
        "hardware": hardware,
        "setting": _setting(vendor, {each["host"] for each in hardware}),
        "thread_level": thread_level(),
        "settings": {name: os.environ[name] for name in os.environ if name.startswith("MPJPY_")},
    }


def print_environment(environment: dict[str, Any]) -> None:
    """Print what `describe_environment` found."""
    console = terminal.console(sys.stdout)
    console.print(
        ", ".join(f"{name} {version}" for name, version in environment["versions"].items())
    )
    for rank, machine in zip((0, environment["ranks"] - 1), environment["hardware"], strict=True):
        console.print("rank {}: {host}, {processor}, {cores} cores".format(rank, **machine))
    for name, value in environment["settings"].items():
        console.print(f"{name}={value}")
    console.print(
        "setting: {setting}; times are from the thread level {thread_level}".format(**environment)
    )
    console.print(
        "Times are median microseconds, one way or one step. Speed-up is best peer / mpjpy."
    )


def _time(microseconds: float | None) -> str:
    if microseconds is None:
        return ""
    return f"{microseconds:,.{2 if microseconds < 10 else 1 if microseconds < 100 else 0}f}"


def print_suite(name: str, suite: SuiteResult) -> None:
    """Print one suite's table."""
    methods = list(dict.fromkeys(m for case in suite.cases.values() for m in case.microseconds))
    table = Table(box=box.SIMPLE, show_edge=False, collapse_padding=True)
    table.add_column("case", no_wrap=True)
    levels = suite.thread_levels if len(suite.thread_levels) > 1 else []
    for heading in "bytes", *methods, *levels, "best peer", "speed-up":
        table.add_column(heading, justify="right")
    for case_name, case in suite.cases.items():
        times = (_time(case.microseconds.get(method)) for method in methods)
        ratios = (f"{case.speedups[level]:.2f}x" for level in levels)
        table.add_row(
            case_name, f"{case.nbytes:,}", *times, *ratios, case.best_peer, f"{case.speedup:.2f}x"
        )
    console = terminal.console(sys.stdout)
    console.print(f"\n{name}: {suite.title}", style="bold")
    console.print(table)
    for case_name, case in suite.cases.items():
        if case.peak_bytes is not None:
            console.print(f"{case_name}: mpjpy's peak memory is {case.peak_bytes:,} bytes")
    for stem, growth in suite.growth.items():
        line = "{}: 10x the work takes {time:.1f}x the time and {memory:.1f}x the memory"
        console.print(line.format(stem, **growth))


def print_summary(environment: dict[str, Any], suites: dict[str, SuiteResult]) -> None:
    """Print each suite's mean and lowest speed-up."""
    headings = "suite", "geometric mean", "lowest", "lowest case", "thread levels"
    table = Table(*headings, box=box.SIMPLE, show_edge=False, collapse_padding=True)
    for name, suite in suites.items():
        speedups = suite.geometric_mean, suite.cases[suite.lowest_case].speedup
        levels = ", ".join(suite.thread_levels)
        table.add_row(name, *(f"{each:.2f}x" for each in speedups), suite.lowest_case, levels)
    console = terminal.console(sys.stdout)
    title = "\nsummary: speed-up over the best peer; {versions[mpi]}, {setting}"
    console.print(title.format(**environment), style="bold")
    console.print(table)
    if any("single" not in suite.thread_levels for suite in suites.values()):
        console.print('The peers may be faster at the thread level "single"; see --combine.')


def print_counts(name: str, counting: CountingResult) -> None:
    """Print a row for each call and number of ranks."""
    table = Table("case", box=box.SIMPLE, show_edge=False, collapse_padding=True)
    for heading in "ranks", "messages", "most", "bytes", "most", "control", "memory":
        table.add_column(heading, justify="right")
    for case_name, costs in counting.cases.items():
        for ranks, cost in costs.items():
            numbers = [f"{cost.messages / ranks:,.1f}", f"{cost.most_messages:,}"]
            numbers += [f"{cost.bytes // ranks:,}", f"{cost.most_bytes:,}"]
            numbers += [f"{cost.control_messages / ranks:,.1f}", f"{cost.memory // ranks:,}"]
            table.add_row(case_name, f"{ranks:,}", *numbers)
    console = terminal.console(sys.stdout)
    console.print(f"\n{name}: {counting.title}", style="bold")
    console.print(table)
    console.print("Each is the mean for a rank; 'most' is that of the rank that sends most.")


def json_writer(
    environment: dict[str, Any], suites: dict[str, SuiteResult | CountingResult]
) -> outputs.Writer:
    """Return a writer of the environment and every result."""
    document = {**environment, "suites": {name: asdict(suite) for name, suite in suites.items()}}
    return lambda file: file.write(f"{json.dumps(document, indent=2)}\n".encode())
