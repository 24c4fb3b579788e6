"""Frees the calls of a compiled program, which may still be running when JAX drops it."""

import threading
import weakref

from mpjpy.compiled import XlaCall
from mpjpy.engine import wait_for_compiled_calls


class _Keepalive:
    """An object that lives as long as JAX keeps a program."""


class Lifetimes(threading.local):
    """A thread's compiled calls. Those of dropped programs are freed at its next compilation."""

    def __init__(self) -> None:
        self._dropped: list[XlaCall] = []

    def keepalive_for(self, call: XlaCall) -> object:
        """Return the object for JAX to keep with the program of `call`."""
        if count := len(self._dropped):
            wait_for_compiled_calls()
            for _ in range(count):
                self._dropped.pop(0).release()
        keepalive = _Keepalive()
        weakref.finalize(keepalive, self._dropped.append, call)
        return keepalive
