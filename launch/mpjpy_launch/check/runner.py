"""Starts the ranks of the check, reports, and ends the job even if a rank no longer answers."""

import argparse
import contextlib
import json
import os
import platform
import sys
import tempfile
import time
from pathlib import Path
from typing import NoReturn

import mpjpy
from mpjpy_launch import launcher
from mpjpy_launch.check import report
from mpjpy_launch.check.results import Results
from mpjpy_launch.check.tournament import LEAST_START_SECONDS, Follower, Leader, Silence
from mpjpy_launch.check.watchdog import Watchdog, watched_start

_FORWARDING_SECONDS = 0.3  # for the launcher to pass on what was printed


def _complain(*lines: str) -> None:
    print("".join(f"{line}\n" for line in lines), end="", file=sys.stderr, flush=True)


def _unwritable(path: Path) -> str | None:
    try:
        if path.is_dir():
            return f"cannot write {path}: it is a directory"
        if path.is_file() or not path.exists():
            tempfile.TemporaryFile(dir=path.resolve().parent).close()
    except OSError as error:
        return f"cannot write {path}: {error.strerror}"
    return None


def _save(results: Results, path: Path) -> None:
    text = json.dumps(report.as_json(results)) + "\n"
    if path.exists() and not path.is_file():
        path.write_text(text)
        return
    path = path.resolve()
    partial = path.with_name(f".{path.name[:64]}.{os.getpid()}.part")
    try:
        partial.write_text(text)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _abandon(comm: mpjpy.Comm, delay: float) -> NoReturn:
    """End the job without the farewells, for which a silent rank would keep everyone waiting."""
    time.sleep(delay)
    if comm.mpi is not None:
        comm.mpi.Abort(1)
    os._exit(1)


def _lead(leader: Leader, path: Path | None) -> int:
    if path and (problem := _unwritable(path)):
        _complain(f"mpjpy check: error: {problem}")
        return 1
    results = leader.lead()
    leader.watchdog.disarm()
    status = int(bool(results.failures))
    if path:
        try:
            _save(results, path)
        except OSError as error:
            _complain(f"mpjpy check: error: cannot write {path}: {error.strerror}")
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
        _abandon(comm, 3 * _FORWARDING_SECONDS)
    return status


def _join(options: argparse.Namespace) -> mpjpy.Comm:
    # The bridge has timeouts of its own, and a lone process is one of its jobs.
    if os.environ.get("MPJPY_BRIDGE") or os.environ.get("MPJPY_BRIDGE_JOB"):
        return mpjpy.world()
    if launcher.started_alone():
        launcher.relaunch(2, options.argv)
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
            _abandon(comm, _FORWARDING_SECONDS)
    watchdog.arm(
        max(options.timeout, LEAST_START_SECONDS),
        lambda: f"rank {comm.rank} ({platform.node()}) waited in vain for the others to end",
    )
    return status
