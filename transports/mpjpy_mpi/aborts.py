"""Ends the whole job when one of its ranks has an uncaught exception."""

import contextlib
import os
import sys
import time
import traceback
from types import TracebackType
from typing import NoReturn

from mpi4py import MPI

from mpjpy.diagnostics import tracing
from mpjpy.errors import PeerError
from mpjpy_system.flushing import flush_open_files

_FORWARDING_SECONDS = 0.2  # for the launcher to pass on what was printed
_TURNS = 5  # ranks from 4 on all wait equally long before they print
_hooked, _aborts = False, True


def abort_on_exception() -> None:
    """Make an uncaught exception end every rank, so that none is left waiting."""
    global _hooked
    earlier, rank, size = sys.excepthook, MPI.COMM_WORLD.rank, MPI.COMM_WORLD.size
    process = os.getpid()

    def hook(kind: type[BaseException], error: BaseException, trace: TracebackType | None) -> None:
        if MPI.Is_finalized() or hasattr(sys, "ps1") or os.getpid() != process:
            earlier(kind, error, trace)
            return
        try:
            with contextlib.suppress(OSError, ValueError):  # the program may have replaced it
                sys.stdout.flush()
            flush_open_files()  # an abort runs no clean-up, here or on ranks that fail too
            # When many ranks fail together, the lowest prints first and ends the others. A
            # PeerError comes last, since the peer may have left because of its own exception.
            delay = _TURNS * 2 * _FORWARDING_SECONDS * issubclass(kind, PeerError)
            time.sleep(seconds_until_turn() + delay)
            text = f"mpjpy: rank {rank} of {size} failed, which ends the job.\n"
            if earlier is sys.__excepthook__:
                text += "".join(traceback.format_exception(kind, error, trace))
            print(text, end="", file=sys.stderr, flush=True)
            if earlier is not sys.__excepthook__:
                earlier(kind, error, trace)
            tracing.after_failure()
        finally:
            if _aborts:
                time.sleep(_FORWARDING_SECONDS)
                MPI.COMM_WORLD.Abort(130 if issubclass(kind, KeyboardInterrupt) else 1)

    if size > 1 and earlier.__module__ != __name__:
        sys.excepthook, _hooked = hook, True


def seconds_until_turn() -> float:
    """Return how long this rank waits to print, so that a lower one that fails too goes first."""
    return min(MPI.COMM_WORLD.rank, _TURNS - 1) * 2 * _FORWARDING_SECONDS


def end_job(text: str) -> NoReturn:
    """Print `text` and end every rank, from any thread."""
    os.write(2, f"{text}\n".encode(errors="backslashreplace"))
    try:
        tracing.after_failure()
        time.sleep(_FORWARDING_SECONDS)
    finally:
        MPI.COMM_WORLD.Abort(1)


def leave_abort_to_caller() -> bool:
    """Make the hook only print, and return whether it is installed.

    This is for `mpjpy run`, which ends the job itself once the rank has run its exit hooks.
    """
    global _aborts
    _aborts = False
    return _hooked
