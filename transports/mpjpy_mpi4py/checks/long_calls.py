"""Prints the stack of a main thread that stays long in one call of a C library. The job goes on.

Nothing tells a wait there from work, so each report doubles the time until the next. Python runs a
*pending call* as soon as the main thread runs any Python code, which shows that it has moved on. A
library may also keep the GIL, and with it the watcher thread. Then faulthandler's timer prints.
"""

import ctypes
import faulthandler
import os
import sys
import threading
import time
import traceback

from mpi4py import MPI

from mpjpy import settings

_FACTOR = 10  # of MPJPY_DEADLOCK_AFTER
_STEP_SECONDS = 0.2
_STANDARD_ERROR = 2


class LongCalls:
    """`stacks_to` is standard error, or the pipe through which `mpjpy run` collects stacks."""

    def __init__(self, stacks_to: int) -> None:
        self._stacks_to, self._seconds = stacks_to, _FACTOR * settings.DEADLOCK_AFTER
        self._rank, self._last_step = MPI.COMM_WORLD.rank, time.monotonic()
        self._last_move = self._last_step
        # The pending call pops the 0 that it must return. No Python code runs, so no signal is
        # lost.
        self._unanswered: dict[int, int] = {}
        self._answer = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_ssize_t)(self._unanswered.pop)
        if self._seconds:
            faulthandler.dump_traceback_later(self._seconds + 1, file=stacks_to)

    def step(self, is_watched: bool) -> None:
        """Call this often. `is_watched`: the deadlock detector knows what the main thread does."""
        now = time.monotonic()
        if now < self._last_step + _STEP_SECONDS:
            return
        if now > self._last_step + self._seconds + 1:  # so the timer has printed
            self._seconds, self._last_move = 2 * self._seconds, now
        self._last_step = now
        faulthandler.dump_traceback_later(self._seconds + 1, file=self._stacks_to)
        if is_watched or not self._unanswered:
            self._last_move = now
        if not self._unanswered:
            self._unanswered[1] = 0
            if ctypes.pythonapi.Py_AddPendingCall(self._answer, ctypes.c_ssize_t(1)):
                self._unanswered.clear()
        elif now > self._last_move + self._seconds:
            self._print()
            self._seconds, self._last_move = 2 * self._seconds, now

    def stop(self) -> None:
        faulthandler.cancel_dump_traceback_later()

    def _print(self) -> None:
        frame = sys._current_frames()[threading.main_thread().ident or 0]
        if any(each.f_globals.get("__name__") == "bdb" for each, _ in traceback.walk_stack(frame)):
            return  # it is at a breakpoint
        if self._stacks_to != _STANDARD_ERROR:
            os.write(self._stacks_to, b"Timeout\n")  # as the timer's text starts
            faulthandler.dump_traceback(self._stacks_to)
            return
        print(
            f"mpjpy --debug: rank {self._rank} has been in one call for {self._seconds:g} s, and "
            f"goes on:\n{''.join(traceback.format_stack(frame, 8))}",
            end="",
            file=sys.stderr,
            flush=True,
        )
