"""Tells whether another thread or a signal handler could still send for a rank that waits."""

import contextlib
import functools
import sys
import threading
import time

from mpjpy.engine.handlers import handler_that_may_send

RANK_THREADS: dict[threading.Thread, frozenset[threading.Thread]] = {}
"""Each thread that is a rank, with the threads that were there before its job began."""

OWN_THREADS: set[threading.Thread] = set()
"""Threads of a transport, which send nothing of their own."""

CALLERS: set[int] = set()
"""The native ids of the threads that have used an engine."""

_IDLE_SHARE = 0.005  # of a core: a thread that wakes now and then, like tqdm's, takes far less


def none() -> bool:
    """Tell whether this thread is the only one that can act for its rank."""
    return not _threads() and not _handler()


class Observation:
    """Watches the bystanders of one wait. An idle one counts for `grace` seconds."""

    def __init__(self, grace: float) -> None:
        self.grace, self.busy = grace, ""
        self._restart({})

    def _restart(self, used: dict[threading.Thread, float]) -> None:
        self.since, self.used = time.monotonic(), used

    def look(self) -> tuple[str, bool]:
        """Return in words who may still act, or ""; and whether idle threads still count."""
        threads = _threads()
        for thread in threads:
            if thread.native_id in CALLERS or not (thread.daemon or _is_idle_worker(thread)):
                self._restart({})
                return f"its thread {thread.name!r} may still send", False
        used = {thread: _cpu_seconds(thread) for thread in threads}
        if not used.keys() <= self.used.keys():
            self._restart(used)
        for thread in threads:
            if used[thread] - self.used[thread] > _IDLE_SHARE * self.grace:
                self.busy = f"its thread {thread.name!r} is at work, and may still send"
                self._restart(used)
        if not threads or time.monotonic() - self.since > self.grace:
            self.busy = ""
            return self.handler, False
        return self.busy or self.handler, True

    @functools.cached_property
    def handler(self) -> str:
        return _handler()


def _threads() -> list[threading.Thread]:
    current = threading.current_thread()
    outsiders = RANK_THREADS.get(current)
    return [
        thread
        for thread in threading.enumerate()
        if thread is not current
        and (outsiders is None or not (thread in outsiders or thread in RANK_THREADS))
        and thread not in OWN_THREADS
        and not isinstance(thread, threading._DummyThread)
        and thread.is_alive()
    ]


def _handler() -> str:
    name = None if threading.current_thread() in RANK_THREADS else handler_that_may_send()
    return f"its handler of {name} may still send" if name else ""


def _is_idle_worker(thread: threading.Thread) -> bool:
    if type(thread).__module__ == "concurrent.futures.process":
        return not getattr(thread, "pending_work_items", True)
    frame = sys._current_frames().get(thread.ident or 0)
    return (
        frame is not None
        and frame.f_globals.get("__name__") == "concurrent.futures.thread"
        and frame.f_code.co_name == "_worker"
    )


def _cpu_seconds(thread: threading.Thread) -> float:
    # Linux's clock of a thread. pthread_getcpuclockid can crash on one that has just ended.
    with contextlib.suppress(OSError):
        return time.clock_gettime(~(thread.native_id or 0) << 3 | 6)
    return 0.0
