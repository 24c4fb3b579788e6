"""Tells which threads could still act for a rank that waits."""

import threading

RANK_THREADS: dict[threading.Thread, frozenset[threading.Thread]] = {}
"""Each thread that is a rank, with the threads that were there before its job began."""

OWN_THREADS: set[threading.Thread] = set()
"""Threads of a transport, which send nothing of their own."""


def other_threads() -> bool:
    """Tell whether a thread other than this one is alive and might send for this rank."""
    current = threading.current_thread()
    outsiders = RANK_THREADS.get(current)
    return any(
        thread is not current
        and (outsiders is None or not (thread in outsiders or thread in RANK_THREADS))
        and thread not in OWN_THREADS
        and thread.is_alive()
        and not isinstance(thread, threading._DummyThread)
        for thread in threading.enumerate()
    )
