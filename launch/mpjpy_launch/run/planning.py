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
from mpjpy_launch.run.keeper import USER_SIGNALS, keeper_words
from mpjpy_launch.run.launcher import find_launcher
from mpjpy_launch.run.library import find_library
from mpjpy_launch.run.machine import cores
from mpjpy_launch.run.supervisor import Job
from mpjpy_launch.run.tuning import launcher_words, library_settings


@dataclass(frozen=True)
class Wish:
    """What the options ask of one job."""

    ranks: int | None = None
    hosts: str | Path | None = None
    python: str = sys.executable
    launcher: str | None = None
    launcher_args: list[str] = field(default_factory=list)


def placement(wish: Wish) -> dict[str, int]:
    """Return the number of ranks on each host, or nothing if no host is named."""
    if wish.hosts is None:
        return {}
    if isinstance(wish.hosts, Path):
        return hosts.place(hosts.read_file(wish.hosts), wish.ranks)
    return hosts.place(hosts.parse_list(wish.hosts), wish.ranks)


def plan(
    wishes: Sequence[Wish],
    placements: Sequence[dict[str, int]],
    program: Sequence[str],
    *,
    label: bool = False,
    bridge: dict[str, str] | None = None,
) -> list[Job]:
    """Return the jobs that run `python *program`."""
    sizes = [
        sum(placed.values()) or wish.ranks or cores()
        for wish, placed in zip(wishes, placements, strict=True)
    ]
    jobs = []
    for number, (wish, placed, ranks) in enumerate(zip(wishes, placements, sizes, strict=True)):
        if not (python := shutil.which(wish.python)):
            raise LaunchError(f"found no Python {wish.python!r}")
        python = os.path.abspath(python)
        job = Job(keeper_words(python, program, sum(sizes[:number]), label), ranks, bool(placed))
        jobs.append(job)
        if bridge:
            job.variables = {**bridge, "MPJPY_BRIDGE_JOB": f"{number}/{len(wishes)}"}
            if ranks == 1 and not (placed or wish.launcher or wish.launcher_args):
                continue  # a lone process needs no MPI
        library = find_library(python)
        launcher = find_launcher(library, python, wish.launcher)
        job.variables |= library_settings(library, len(placed))
        job.loses_input = launcher.open_mpi and int(launcher.version.partition(".")[0]) >= 5
        job.own_options = bool(wish.launcher_args)
        job.relays = frozenset(USER_SIGNALS if launcher.open_mpi else [signal.SIGUSR1])
        job.command[:0] = launcher_words(
            launcher,
            ranks,
            placed,
            sharing=bool(placed) or ranks > cores() or len(wishes) > 1,
            environment={**os.environ, **job.variables},
            extra=wish.launcher_args,
        )
    return jobs
