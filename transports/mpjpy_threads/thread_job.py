"""Runs one function on several ranks, each a thread with an engine of its own."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from mpjpy.comm import Comm, connect
from mpjpy.diagnostics import with_diagnostics
from mpjpy.diagnostics.tracing import publish_threads
from mpjpy.engine import (
    RANK_THREADS,
    Context,
    LocalTransport,
    create_engine,
    first_of,
    last_failures,
    leave,
    stop_engine,
    take_arrived_messages,
    wait_until,
)
from mpjpy.errors import CollectiveMismatchError, PeerError
from mpjpy_threads.thread_members import ThreadMembers

_GRACE_SECONDS = 5.0


class _Aborted(BaseException):
    """The exception that ends a rank after another has failed. `except Exception` misses it."""


def _abort() -> None:
    raise _Aborted


class _ThreadJob:
    """The engines, results and errors of the ranks of one call of `run`."""

    def __init__(
        self, function: Callable[[Comm], Any], size: int, nodes: Sequence[int] | None
    ) -> None:
        self.function, self.nodes = function, nodes
        self.transports = [LocalTransport((rank, 0), True) for rank in range(size)]
        for transport in self.transports:
            transport.ends = self.transports
        self.engines = [with_diagnostics(create_engine(transport)) for transport in self.transports]
        self.contexts = [Context(engine) for engine in self.engines]
        self.numbers = [context.number for context in self.contexts]
        self.results: list[Any] = [None] * size
        self.errors: list[BaseException] = []
        self.running = set(range(size))
        self.any_ended = threading.Event()

    def run_rank(self, rank: int) -> None:
        engine = self.engines[rank]
        members = ThreadMembers(self.transports, self.transports[rank], self.nodes)
        try:
            comm = connect(self.contexts[rank], members, rank, self.numbers)
            self.results[rank] = self.function(comm)
            leave(engine)
            wait_until(engine, lambda: engine.idle)
            self.running.discard(rank)
            if not self.running:
                self.wake_all()
            # The other ranks may still send to this one, so it goes on receiving until they end.
            wait_until(engine, lambda: not self.running)
            take_arrived_messages(engine)
            if failures := last_failures(engine):
                raise first_of(failures)
        except _Aborted as aborted:
            # A rank with a bad argument tells the other ranks before it raises, so their errors may
            # come first and abort it. Its own error is the more useful one.
            own, first = aborted.__context__, self.errors[0]
            if own and isinstance(first, CollectiveMismatchError) and str(own) in str(first):
                self.fail_on(rank, own)
        except BaseException as error:
            self.fail_on(rank, error)
        finally:
            stop_engine(engine)
            self.any_ended.set()

    def fail_on(self, rank: int, error: BaseException) -> None:
        error.add_note(f"This was raised on rank {rank} of {len(self.transports)}.")
        self.fail(error)

    def fail(self, error: BaseException) -> None:
        self.errors.append(error)
        for engine in self.engines:
            engine.wait_hook = _abort
        self.wake_all()

    def wake_all(self) -> None:
        for transport in self.transports:
            transport.wake()


def run(
    function: Callable[[Comm], Any], size: int, nodes: Sequence[int] | None = None
) -> list[Any]:
    """Return the result of `function` on each of `size` ranks.

    `nodes` gives each rank a node, and collectives then choose their algorithms as on those nodes.
    """
    if type(size) is not int or size < 1:
        raise ValueError(f"size must be a whole number of ranks from 1 up, not {size!r}")
    if not callable(function):
        raise ValueError(f"expected a function that takes a Comm, not {function!r}")
    job = _ThreadJob(function, size, nodes)
    threads = [
        threading.Thread(target=job.run_rank, args=(rank,), name=f"rank {rank}", daemon=True)
        for rank in range(size)
    ]
    # Threads that were there before belong to the caller, and hold no rank's communicator.
    RANK_THREADS.update(dict.fromkeys(threads, frozenset(threading.enumerate())))
    try:
        for thread in threads:
            thread.start()
        job.any_ended.wait()
    except BaseException as error:
        job.fail(error)
    try:
        # A rank that is computing learns of a failure only at its next wait.
        timeout = _GRACE_SECONDS / size if job.errors else None
        for thread in threads:
            if thread.ident is not None:
                thread.join(timeout)
    finally:
        for thread in threads:
            del RANK_THREADS[thread]
    publish_threads(job.engines)
    if job.errors:
        # An error that another rank's failure has caused may be recorded before that failure.
        raise min(job.errors, key=lambda e: isinstance(e, PeerError | CollectiveMismatchError))
    return job.results
