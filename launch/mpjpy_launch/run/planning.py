"""Turns the options of each job into the command that starts it."""

import os
import shutil
import signal
import sys
from collections import Counter
from collections.abc import Sequence

import mpjpy_system
from mpjpy import LaunchError
from mpjpy_launch.run import slurm, tuning
from mpjpy_launch.run.launcher import Launcher, find_launcher
from mpjpy_launch.run.library import find_library
from mpjpy_launch.run.machine import cores
from mpjpy_launch.run.monitor import HIDDEN_PREFIX, USER_SIGNALS, monitor_command
from mpjpy_launch.run.placement import JobOptions, Placement, is_this_host
from mpjpy_launch.run.shares import HostUse, Shares
from mpjpy_launch.run.supervisor import Job

_HERE = "localhost"


def plan(
    per_job: Sequence[JobOptions],
    placements: Sequence[Placement],
    allocation: slurm.Allocation | None,
    program: Sequence[str],
    *,
    label: bool,
    dry_run: bool,
    bridge: dict[str, str] | None,
) -> list[Job]:
    """Return the jobs that run `python *program`."""
    loads = [_load(place.hosts or {_HERE: place.ranks}) for place in placements]
    oversubscribed = sum(load[_HERE] for load in loads) > cores()
    granted = _load(allocation.cpus) if allocation else Counter()
    in_slurm = allocation is not None and allocation.by_slurm
    jobs: list[Job] = []
    for number, (asked, place) in enumerate(zip(per_job, placements, strict=True)):
        if not (python := shutil.which(asked.python or sys.executable)):
            raise LaunchError(f"found no Python {asked.python!r}")
        python = os.path.abspath(python)
        job, names_hosts = Job([], place.ranks), place.elsewhere if in_slurm else bool(place.hosts)
        if bridge:
            job.variables = {**bridge, "MPJPY_BRIDGE_JOB": f"{number}/{len(per_job)}"}
        if in_slurm:
            _prepare_for_slurm(job, place)
        wants_launcher = asked.hosts or asked.launcher or asked.launcher_args
        launcher, binds, extra = None, False, asked.launcher_args
        if bridge and place.ranks == 1 and not wants_launcher and (in_slurm or not place.elsewhere):
            _start_without_mpi(job, place)
        else:
            library = find_library(python)
            launcher = find_launcher(library, python, asked.launcher)
            if len(place.hosts) > 1:
                job.variables |= mpjpy_system.network_settings(library.description)
            job.relays = frozenset(USER_SIGNALS if launcher.open_mpi else [signal.SIGUSR1])
            job.command = tuning.launcher_command(
                launcher,
                place.ranks,
                place.hosts if names_hosts and not place.by_launcher else {},
                names_hosts=names_hosts,
                oversubscribed=oversubscribed and not place.elsewhere,
                environment=(environment := job.environment()),
                extra=extra,
            )
            binds = launcher.open_mpi and not tuning.user_binds(job.command, extra, environment)
        stdin = "launcher" if dry_run else _route_streams(job, launcher, place, extra, not number)
        exact = names_hosts and not tuning.user_places(extra)
        shares = Shares(binds, asked.threads, _host_uses(loads, number, granted, exact=exact))
        first_rank = sum(earlier.ranks for earlier in jobs)
        job.command += monitor_command(python, program, first_rank, label, stdin, shares)
        jobs.append(job)
    return jobs


def _load(counts: dict[str, int]) -> Counter[str]:
    """Return `counts`, with all the names of this host merged into one."""
    load = Counter[str]()
    for name, count in counts.items():
        load[_HERE if is_this_host(name) else name] += count
    return load


def _host_uses(
    loads: Sequence[Counter[str]], job: int, granted: Counter[str], *, exact: bool
) -> list[HostUse]:
    """Return an entry for each host of the job that differs from the one before it.

    `loads` has each job's ranks per host. It is `exact` unless the launcher places the ranks.
    """
    uses, first_rank = [HostUse()], 0
    for host, ranks in loads[job].items():
        others = [load[host] for load in loads]
        before, after = sum(others[:job]), sum(others[job + 1 :])
        use = HostUse(first_rank, ranks if exact else 0, before, after, granted[host])
        if use[1:] != uses[-1][1:]:
            uses.append(use)
        first_rank += ranks
    return uses[1:]


def _prepare_for_slurm(job: Job, place: Placement) -> None:
    """Change what the launcher sees of Slurm's variables. The monitors restore them."""
    job.hidden = slurm.misleading_variables(one_node=not place.elsewhere)
    ranks = {} if place.by_launcher else place.hosts
    settings = slurm.step_settings(ranks) if place.elsewhere else {}
    changed = [name for name in (*job.hidden, *settings) if name in os.environ]
    job.variables |= settings | {HIDDEN_PREFIX + name: os.environ[name] for name in changed}


def _start_without_mpi(job: Job, place: Placement) -> None:
    """Start a bridged job of one rank, which needs no MPI, even on another node of Slurm's."""
    if place.elsewhere:
        (node,) = place.hosts
        job.command = ["srun", "--export=ALL", "--disable-status", "-u", "-N1", "-n1", "-w", node]
        job.relays = frozenset(USER_SIGNALS)


def _route_streams(
    job: Job, launcher: Launcher | None, place: Placement, extra: Sequence[str], first: bool
) -> str:
    """Decide which streams rank 0 gets directly, and return where its input comes from.

    Open MPI holds back a prompt until its line ends, and version 5 can lose input or its end.
    MPICH's launcher fails if the rank reads slowly. So a rank on this host uses none of these.
    """
    if not first:
        return "none"
    if not extra:  # options of the launcher may redirect the output
        job.streams = list(filter(os.isatty, (1, 2)))
    if sys.stdin is None or os.path.samestat(os.fstat(0), os.stat(os.devnull)):
        return "none"
    starts_here = not place.elsewhere or (
        is_this_host(next(iter(place.hosts))) and not tuning.user_places(extra)
    )
    is_lossy = launcher and launcher.open_mpi and int(launcher.version.partition(".")[0]) >= 5
    job.reads_input = not (starts_here or is_lossy or _is_in_background())
    job.streams += [] if job.reads_input else [0]
    return "launcher" if job.reads_input else "supervisor"


def _is_in_background() -> bool:
    try:
        return os.tcgetpgrp(0) != os.getpgrp()
    except OSError:  # the input is not the controlling terminal
        return False
