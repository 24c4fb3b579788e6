"""Watches a program's own mpi4py calls, for `--profile`, `--trace` and `--debug`.

Every call still goes to MPI, and its messages carry nothing extra.

1. `mpjpy run` calls `start` as soon as MPI runs. That gives the rank an engine, as `world()` would.
2. wrappers.py makes a wrapper for each of mpi4py's methods, and patching.py puts those in place.
3. A wrapper describes its call as operations, and tells the observers when each starts and ends.
   That part runs at every call, and is compiled: start with _calls.pyx.
4. One observer, profiler.pxi, feeds mpjpy's recorder. `checks/` has the other, that of `--debug`.

Private: those options are the interface.
"""

import importlib
import sys
from collections.abc import Callable

from mpi4py import MPI

from mpjpy import LaunchError, settings
from mpjpy_mpi4py import patching


def start(checks: bool, stacks_to: int) -> Callable[[bool], None] | None:
    """Start to watch, and return the function for the exit. lifecycle.py describes both."""
    if not (checks or settings.PROFILE or settings.TRACE):
        return None
    if not (problem := patching.problem()):
        lifecycle = importlib.import_module("mpjpy_mpi4py.lifecycle")
        lifecycle.start(checks, stacks_to)
        return lifecycle.at_exit  # type: ignore[no-any-return]
    if checks:
        raise LaunchError(f"--debug {problem}")
    if MPI.COMM_WORLD.rank == 0:
        print(
            f"mpjpy: mpi4py's calls are left out, since recording them {problem}", file=sys.stderr
        )
    return None
