"""Turns what is asked of each job into the command that starts it."""

import os
import shutil
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mpjpy import LaunchError
from mpjpy_launch.run import hosts
from mpjpy_launch.run.launcher import find_launcher
from mpjpy_launch.run.library import find_library
from mpjpy_launch.run.machine import cores
from mpjpy_launch.run.monitor import USER_SIGNALS, monitor_words
from mpjpy_launch.run.standard_input import WITHHELD_VARIABLE, may_have_input
from mpjpy_launch.run.supervisor import Job
from mpjpy_launch.run.tuning import launcher_words, library_settings


@dataclass(frozen=True)
class JobOptions:
    """What the options ask of one job."""

    ranks: int | None = None
    hosts: str | Path | None = None
    python: str = sys.executable
    launcher: str | None = None
    launcher_args: list[str] = field(default_factory=list)


def placement(asked: JobOptions) -> dict[str, int]:
    """Return the number of ranks on each host, or nothing if no host is named."""
    if asked.hosts is None:
        return {}
    if isinstance(asked.hosts, Path):
        return hosts.place(hosts.read_file(asked.hosts), asked.ranks)
    return hosts.place(hosts.parse_list(asked.hosts), asked.ranks)


def plan(
    per_job: Sequence[JobOptions],
    placements: Sequence[dict[str, int]],
    program: Sequence[str],
    *,
    label: bool = False,
    bridge: dict[str, str] | None = None,
) -> list[Job]:
    """Return the jobs that run `python *program`."""
    sizes = [
        sum(placed.values()) or asked.ranks or cores()
        for asked, placed in zip(per_job, placements, strict=True)
    ]
    jobs = []
    for number, (asked, placed, ranks) in enumerate(zip(per_job, placements, sizes, strict=True)):
        if not (python := shutil.which(asked.python)):
            raise LaunchError(f"found no Python {asked.python!r}")
        python = os.path.abspath(python)
        job = Job(monitor_words(python, program, sum(sizes[:number]), label), ranks, bool(placed))
        jobs.append(job)
        if bridge:
            job.variables = {**bridge, "MPJPY_BRIDGE_JOB": f"{number}/{len(per_job)}"}
            if ranks == 1 and not (placed or asked.launcher or asked.launcher_args):
                continue  # a lone process needs no MPI
        library = find_library(python)
        launcher = find_launcher(library, python, asked.launcher)
        job.variables |= library_settings(library, len(placed))
        job.loses_input = launcher.open_mpi and int(launcher.version.partition(".")[0]) >= 5
        if job.loses_input and job.names_hosts and not number and may_have_input():
            job.variables[WITHHELD_VARIABLE] = "1"
        job.own_options = bool(asked.launcher_args)
        job.relays = frozenset(USER_SIGNALS if launcher.open_mpi else [signal.SIGUSR1])
        job.command[:0] = launcher_words(
            launcher,
            ranks,
            placed,
            sharing=bool(placed) or ranks > cores() or len(per_job) > 1,
            environment={**os.environ, **job.variables},
            extra=asked.launcher_args,
        )
    return jobs
