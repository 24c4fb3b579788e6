"""Counts what calls cost on many ranks, which are threads, so that one core is enough."""

import gc
import sys
import threading
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

import mpjpy
from mpjpy.arena import message_arena
from mpjpy.comm import engine_and_members


@dataclass(frozen=True)
class CountedCall:
    """A call whose cost is counted. `prepare` makes its arguments on each rank, and returns it."""

    prepare: Callable[[mpjpy.Comm], Callable[[], object]]
    most_ranks: int = 1024
    """Lower, if the results of all ranks would not fit in one process."""


@dataclass(frozen=True)
class CountingSuite:
    """A suite that counts messages and memory. It takes no times and has no peers."""

    title: str
    cases: Mapping[str, CountedCall]


@dataclass(frozen=True)
class Cost:
    """The cost of one call: totals over all ranks, and the figures of the rank that sends most."""

    messages: int
    most_messages: int
    bytes: int
    most_bytes: int
    control_messages: int
    """The engines' own messages: close notices, credits, and those of the deadlock detector."""
    memory: int
    """What all ranks together add to the peak of Python's memory and of the message pool."""


def count(call: CountedCall, ranks: int) -> Cost:
    """Make `call` once on a new communicator of so many ranks."""
    memory: list[int] = []

    def record_memory() -> None:
        memory.append(tracemalloc.get_traced_memory()[1] + message_arena.take_peak())

    def start() -> None:
        tracemalloc.start()
        message_arena.take_peak()
        record_memory()

    before, after = threading.Barrier(ranks, start), threading.Barrier(ranks, record_memory)

    def program(comm: mpjpy.Comm) -> list[tuple[int, int, int]]:
        engine, counts = engine_and_members(comm)[0], []
        try:
            for step, barrier in (int, before), (call.prepare(comm), after):
                step()
                peers = comm.stats().values()
                messages = sum(peer.messages_sent for peer in peers)
                nbytes = sum(peer.bytes_sent for peer in peers)
                counts.append((messages, nbytes, engine.controls_sent))
                barrier.wait()
        except BaseException:
            before.abort()
            after.abort()
            raise
        return counts

    gc.collect()  # an earlier job that was freed during the call would hide the call's memory
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1)  # each thread that waits for the GIL wakes this often
    try:
        messages, nbytes, control_messages = (
            np.diff(mpjpy.run_threads(program, ranks), axis=1).T[:, 0].tolist()
        )
    finally:
        sys.setswitchinterval(interval)
        tracemalloc.stop()
    added = memory[1] - memory[0]
    return Cost(
        sum(messages), max(messages), sum(nbytes), max(nbytes), sum(control_messages), added
    )
