"""Acts at a chosen point of a call, so that no test has to hit that point with a timer.

A rank that waits looks up now and then, for signals, and calls its engine's wait_hook at each look.
A job's program gets this module from the line IMPORT.
"""

import contextlib
import ctypes
import operator
import os
import time
from functools import partial
from itertools import chain, repeat

from mpjpy.comm import engine_and_members

IMPORT = f"import sys; sys.path.append({os.path.dirname(__file__)!r}); import waits"
LOOKS = 50


@contextlib.contextmanager
def at_each_look(comm, action):
    engine = engine_and_members(comm)[0]
    engine.wait_hook = action
    try:
        yield
    finally:
        engine.wait_hook = None


def once_waiting(comm, action):
    """Within this context, call `action` once, from inside a wait that is well under way."""
    steps = chain(repeat(None, LOOKS), map(operator.call, [action]), repeat(None))
    return at_each_look(comm, steps.__next__)


def after_waiting(comm, seconds, action):
    """Like `once_waiting`, but only when the wait has been seen to go on for so many seconds."""

    def steps():
        start = time.monotonic()
        while time.monotonic() - start < seconds:
            yield
        yield from repeat(None, 3)  # on a busy machine, those seconds may have held no look
        action()
        yield from repeat(None)

    return at_each_look(comm, steps().__next__)


# Python runs a signal's handler in the next Python code. There is none in `signalling`, in
# `once_waiting` or between the two calls below, so the signal is left for mpjpy to find.


def signalling(number):
    """Return a function that sends this thread a signal."""
    return partial(getattr(ctypes.CDLL(None), "raise"), number)


def with_signal_pending(number, call, *arguments, **options):
    """Make a compiled call as if the signal had come during its first step."""
    _, result = map(operator.call, [signalling(number), partial(call, *arguments, **options)])
    return result
