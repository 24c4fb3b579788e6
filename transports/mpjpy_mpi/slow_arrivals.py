"""Says on standard error what a rank waits for, if the other ranks are slow to make a Comm.

The deadlock detector cannot: a rank that is missing may have no engine yet to answer it.
"""

import contextlib
import math
import sys
import time
from collections.abc import Iterator

from mpi4py import MPI

from mpjpy.engine import Engine, users_frame

_LEAST_SECONDS = 5.0
_TURNS = 64  # the ranks report one second apart, so that a large job does not print all at once


@contextlib.contextmanager
def reporting_long_wait(engine: Engine, comm: MPI.Intracomm) -> Iterator[None]:
    """Within this context, a wait of the engine's that lasts long prints one report."""
    seconds = max(_LEAST_SECONDS, 2 * engine.deadlock_after) + comm.rank % _TURNS
    due = time.monotonic() + seconds if engine.deadlock_after else math.inf
    earlier_wait_hook = engine.wait_hook

    def wait_hook() -> None:
        nonlocal due
        if earlier_wait_hook is not None:
            earlier_wait_hook()
        if time.monotonic() > due:
            due = math.inf
            print(_report(engine.rank, comm.size, seconds), end="", file=sys.stderr, flush=True)

    engine.wait_hook = wait_hook
    try:
        yield
    finally:
        due = math.inf
        if engine.wait_hook is wait_hook:  # another thread may have set its own meanwhile
            engine.wait_hook = earlier_wait_hook


def _report(rank: int, size: int, seconds: float) -> str:
    frame = users_frame()
    return (
        f"mpjpy: rank {rank} has waited {seconds:g} s at {frame.f_code.co_filename}:"
        f"{frame.f_lineno} for other ranks to make a Comm, and goes on waiting. world(), "
        f"Comm.from_mpi and the first Comm.of are collective: all {size} ranks of the "
        "communicator must make the call.\n"
    )
