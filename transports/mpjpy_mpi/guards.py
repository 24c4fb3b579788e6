"""What `world` does for the whole process: it ends a job that has failed."""

import contextlib
import os
import sys
import time
import traceback
from types import TracebackType

from mpi4py import MPI

from mpjpy.errors import PeerError

_FORWARDING_SECONDS = 0.2  # for the launcher to pass on what was printed
_TURNS = 5


def abort_on_exception() -> None:
    """Make an uncaught exception end every rank, so that none is left waiting."""
    earlier, rank, size = sys.excepthook, MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    process = os.getpid()

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if MPI.Is_finalized() or hasattr(sys, "ps1") or os.getpid() != process:
            earlier(kind, error, trace)
            return
        try:
            with contextlib.suppress(OSError, ValueError):
                sys.stdout.flush()
            # When many ranks fail together, the lowest speaks and ends the others. A PeerError
            # comes last, since the peer may have left because of an exception of its own.
            turn = min(rank, _TURNS - 1) + _TURNS * issubclass(kind, PeerError)
            time.sleep(turn * 2 * _FORWARDING_SECONDS)
            text = f"mpjpy: rank {rank} of {size} failed, which ends the job.\n"
            if earlier is sys.__excepthook__:
                text += "".join(traceback.format_exception(kind, error, trace))
            print(text, end="", file=sys.stderr, flush=True)
            if earlier is not sys.__excepthook__:
                earlier(kind, error, trace)
            time.sleep(_FORWARDING_SECONDS)
        finally:
            MPI.COMM_WORLD.Abort(130 if issubclass(kind, KeyboardInterrupt) else 1)

    if size > 1 and earlier.__module__ != __name__:
        sys.excepthook = hook
