"""Counts what calls cost on many ranks, which are threads, so that one core is enough."""

import threading
import tracemalloc
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import mpjpy
from mpjpy.arena import message_arena
from mpjpy.comm import engine_and_members


@dataclass(frozen=True)
class Call:
    """`prepare` makes the arguments on each rank, and returns the call itself."""

    prepare: Callable[[mpjpy.Comm], Callable[[], object]]
    most_ranks: int = 1024
    """Fewer, if the results of all ranks would not fit in one process."""


@dataclass(frozen=True)
class Census:
    """A suite that counts, and has no peers."""

    title: str
    cases: Mapping[str, Call]


@dataclass(frozen=True)
class Cost:
    """Messages are all that a rank sends, its notes to other engines included."""

    messages: int
    most_messages: int
    """Of the rank that sends most."""
    bytes: int
    most_bytes: int
    memory: int
    """What all ranks together add to the peak of Python's memory and of the message pool."""


def count(call: Call, ranks: int) -> Cost:
    """Make `call` once on a new communicator of so many ranks."""
    memory: list[int] = []

    def weigh() -> None:
        memory.append(tracemalloc.get_traced_memory()[1] + message_arena.take_peak())

    def start() -> None:
        tracemalloc.start()
        message_arena.take_peak()
        weigh()

    before, after = threading.Barrier(ranks, start), threading.Barrier(ranks, weigh)

    def program(comm: mpjpy.Comm) -> tuple[int, int]:
        try:
            engine, make = engine_and_members(comm)[0], call.prepare(comm)
            before.wait()
            messages, nbytes = engine.packets_sent, engine.bytes_sent
            make()
            after.wait()
        except BaseException:
            before.abort()
            after.abort()
            raise
        return engine.packets_sent - messages, engine.bytes_sent - nbytes

    try:
        messages, nbytes = zip(*mpjpy.run_threads(program, ranks), strict=True)
    finally:
        tracemalloc.stop()
    return Cost(sum(messages), max(messages), sum(nbytes), max(nbytes), memory[1] - memory[0])
