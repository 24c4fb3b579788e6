"""Tells which threads could still act for a rank that waits."""

import threading

RANK_THREADS: set[threading.Thread] = set()
"""Threads that are themselves ranks, and the threads that wait for them to end."""


def other_threads() -> bool:
    """Tell whether a thread other than this one is alive and might send for this rank."""
    current = threading.current_thread()
    return any(
        thread is not current
        and thread not in RANK_THREADS
        and thread.is_alive()
        and not isinstance(thread, threading._DummyThread)
        for thread in threading.enumerate()
    )
