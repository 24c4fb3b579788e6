"""Starts the ranks of the check, reports, and ends the job even if a rank no longer answers."""

import argparse
import contextlib
import os
import platform
import sys
import time
from pathlib import Path
from typing import NoReturn

import mpjpy
from mpjpy import settings
from mpjpy.app import outputs
from mpjpy_launch import relaunching
from mpjpy_launch.check import report
from mpjpy_launch.check.tournament import LEAST_START_SECONDS, Follower, Leader, Silence
from mpjpy_launch.check.watchdog import FORWARDING_SECONDS, Watchdog, watched_start


def _complain(*lines: str) -> None:
    print("".join(f"{line}\n" for line in lines), end="", file=sys.stderr, flush=True)


def _abandon(comm: mpjpy.Comm, delay: float) -> NoReturn:
    """End the job without the farewells, for which a silent rank would keep everyone waiting."""
    time.sleep(delay)
    if comm.mpi is not None:
        comm.mpi.Abort(1)
    os._exit(1)


def _lead(leader: Leader, path: Path | None) -> int:
    try:
        if path:
            outputs.check_writable(path)
    except (OSError, ValueError) as error:
        _complain(f"mpjpy check: error: {error}")
        return 1
    results = leader.lead()
    leader.watchdog.disarm()
    status = int(bool(results.failures))
    if path:
        try:
            outputs.write_all({path: report.json_writer(results)})
        except OSError as error:
            _complain(f"mpjpy check: error: {error}")
            status = 1
    with contextlib.suppress(BrokenPipeError):
        report.show(results, sys.stdout)
    _complain(*report.failure_lines(results))
    return status


def _follow(follower: Follower) -> int:
    comm = follower.comm
    try:
        status, stopped = follower.follow()
    except Silence as silence:
        _complain(*report.failure_lines(silence.results))
        _abandon(comm, follower.grace)
    before = follower.results.members[comm.rank - 1]
    if before.job != follower.me.job and before.dtypes:
        print(f"The check {'failed' if status else 'passed'}; job 0 has the report.", flush=True)
    if stopped:
        _abandon(comm, 3 * FORWARDING_SECONDS)
    return status


def _join(options: argparse.Namespace) -> mpjpy.Comm:
    # The bridge has timeouts of its own, and a lone process is one of its jobs.
    if settings.BRIDGE or settings.BRIDGE_JOB:
        return mpjpy.world()
    if relaunching.started_alone():
        relaunching.relaunch(2, options.argv)
    patience = max(options.timeout, LEAST_START_SECONDS)
    complaint = (
        f"a rank on {platform.node()} could not reach all the others within {patience:g} s; "
        "look for a host that is down, a firewall, or a wrong network interface"
    )
    with watched_start(patience, complaint):
        return mpjpy.world()


def run(options: argparse.Namespace) -> int:
    """Play this rank's part, and return the exit status, which is the same on every rank."""
    comm, watchdog = _join(options), Watchdog()
    if comm.size == 1:
        raise mpjpy.LaunchError("needs 2 ranks but has 1; use `-n 2`, or start it with no launcher")
    if comm.rank:
        status = _follow(Follower(comm, options.timeout, watchdog))
    else:
        leader = Leader(comm, options.timeout, watchdog)
        leader.call_roll()
        status = _lead(leader, options.json)
        watchdog.arm(options.timeout, lambda: "rank 0 could not tell the others to end")
        leader.end(status)
        if leader.results.stopped:
            _abandon(comm, FORWARDING_SECONDS)
    watchdog.arm(
        max(options.timeout, LEAST_START_SECONDS),
        lambda: f"rank {comm.rank} ({platform.node()}) waited in vain for the others to end",
    )
    return status
