"""Tells whether another thread or a signal handler could still send for a rank that waits.

Nothing can prove that they will not. So a thread that the program probably relies on rules out a
DeadlockError for as long as it lives. Any other thread, and any signal handler of the program's,
only delays the error by a grace period.
"""

import signal
import sys
import threading
import time

from mpjpy.engine import CALLERS, RANK_THREADS, other_threads, runs_for_xla

_BUSY_SHARE = 0.02  # of a core; a thread that wakes now and then, like tqdm's, takes far less
_HANDLERS_THAT_NEVER_SEND = ("mpjpy_launch.", "pytest_timeout")  # by their modules


class OtherSenders:
    """The other threads and the signal handlers, as one long wait sees them."""

    _waiting_cpu = 0.0
    """The CPU seconds of all long waits so far. Ranks that are threads share one process."""

    def __init__(self, grace: float, waiter: threading.Thread) -> None:
        """The `waiter` is the thread that waits. Another may watch in its place."""
        self.grace, self._waiter = grace, waiter
        # A plain call of the main thread's would first wait for this call of XLA's.
        self._silent = {waiter, threading.main_thread()} if runs_for_xla() else {waiter}
        self.thread_cpu = self._cpu_of_wait()
        self._restart_grace([])

    def doubt(self) -> str:
        """Return in words who may still send, or "" if nobody is expected to."""
        threads = [thread for thread in other_threads() if thread not in self._silent]
        cpu = self._cpu_outside_waits()
        for thread in threads:
            if thread.native_id in CALLERS or not (thread.daemon or _is_idle_in_pool(thread)):
                self._restart_grace([])
                return f"its thread {thread.name!r} may still send"
        is_busy = threads and cpu - self.cpu_at_start > _BUSY_SHARE * self.grace
        if is_busy or not self.threads.issuperset(threads):
            self._restart_grace(threads)
        if time.monotonic() - self.start > self.grace:
            return ""
        senders = [f"thread {thread.name!r}" for thread in threads] or _programs_handlers()
        if not senders:
            return ""
        return f"its {senders[0]} may still send, which delays the error by {self.grace:g} s"

    def _restart_grace(self, threads: list[threading.Thread]) -> None:
        self.start, self.threads = time.monotonic(), set(threads)
        self.cpu_at_start = self._cpu_outside_waits()

    def _cpu_of_wait(self) -> float:
        main = threading.main_thread()  # the clock of a thread that may end is not safe to read
        is_other = self._waiter is main and threading.current_thread() is not main
        if is_other and main.ident and hasattr(time, "pthread_getcpuclockid"):
            return time.thread_time() + time.clock_gettime(time.pthread_getcpuclockid(main.ident))
        return time.thread_time()

    def _cpu_outside_waits(self) -> float:
        earlier, self.thread_cpu = self.thread_cpu, self._cpu_of_wait()
        OtherSenders._waiting_cpu += self.thread_cpu - earlier
        return time.process_time() - OtherSenders._waiting_cpu


def _programs_handlers() -> list[str]:
    if threading.current_thread() in RANK_THREADS:
        return []
    return [
        f"handler of {number.name}"
        for number in signal.Signals
        if callable(handler := signal.getsignal(number))
        and handler is not signal.default_int_handler
        and not str(getattr(handler, "__module__", "")).startswith(_HANDLERS_THAT_NEVER_SEND)
    ]


def _is_idle_in_pool(thread: threading.Thread) -> bool:
    """Tell whether it is a concurrent.futures thread without work. Those are not daemon threads."""
    frame = sys._current_frames().get(thread.ident or 0)
    runs_in = "" if frame is None else frame.f_globals.get("__name__")
    return runs_in == "concurrent.futures.thread" or (
        type(thread).__module__ == "concurrent.futures.process"
    )
