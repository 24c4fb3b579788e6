"""Ends a rank that is stuck where no timeout reaches: inside a call of the MPI library."""

import faulthandler
import os
import sys
import threading
import time
from collections.abc import Callable

_LAST_WORDS_SECONDS = 5
_FORWARDING_SECONDS = 0.3  # for the launcher to pass on what was printed


class Watchdog:
    def __init__(self) -> None:
        self._alarm: tuple[float, Callable[[], str]] | None = None
        # Started now, since no thread can be started once the interpreter is exiting.
        threading.Thread(target=self._watch, daemon=True).start()

    def arm(self, seconds: float, complaint: Callable[[], str]) -> None:
        """Print the complaint and exit after `seconds`, unless armed anew or disarmed."""
        self._alarm = time.monotonic() + seconds, complaint
        # This one needs no GIL, which mpi4py keeps while MPI starts and ends.
        faulthandler.dump_traceback_later(seconds + _LAST_WORDS_SECONDS, exit=True, file=2)

    def disarm(self) -> None:
        self._alarm = None
        faulthandler.cancel_dump_traceback_later()

    def _watch(self) -> None:
        while not (alarm := self._alarm) or time.monotonic() < alarm[0]:
            time.sleep(0.5)
        print(f"mpjpy check: error: {alarm[1]()}", file=sys.stderr, flush=True)
        time.sleep(_FORWARDING_SECONDS)
        os._exit(1)
