"""Checks and times the methods of a trial."""

import math
import os
import statistics
import time
import tracemalloc
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from mpi4py import MPI

from mpjpy.comm import engine_and_members
from mpjpy_launch.bench.trials import OURS, Method, Pair, Trial
from mpjpy_system import take_resident_peak

FRESH_BYTES = 8 << 10
"""From this size on, sources are rewritten. A smaller call is too short to be timed singly."""


class WrongValuesError(Exception):
    """A method did not deliver what was sent. All ranks raise it."""


@dataclass(frozen=True)
class Effort:
    """How many samples to take of each method, and how long one should last."""

    rounds: int
    sample_seconds: float


FULL = Effort(rounds=15, sample_seconds=0.01)
QUICK = Effort(rounds=3, sample_seconds=0.001)


@dataclass(frozen=True)
class Result:
    """Each method's median time for one operation, and how mpjpy compares with the best peer."""

    nbytes: int
    microseconds: dict[str, float]
    best_peer: str
    speedup: float
    """The lowest of `speedups`."""
    speedups: dict[str, float]
    """The best peer's time over mpjpy's, for each thread level that was measured."""
    peak_bytes: int | None
    """The most that mpjpy's first run added to one rank's memory."""


def thread_level() -> str:
    """Return the name of this process's thread level."""
    names = "single", "funneled", "serialized", "multiple"
    return {getattr(MPI, f"THREAD_{name.upper()}"): name for name in names}[MPI.Query_thread()]


def _barrier(pair: Pair) -> None:
    """Where ranks share cores, MPICH's own wait would keep one from a rank that is still timed."""
    if not engine_and_members(pair.comm)[0].oversubscribed:
        pair.mpi.Barrier()
        return
    request = pair.mpi.Ibarrier()
    while not request.Test():
        os.sched_yield()


def _in_a_loop(pair: Pair, method: Method, count: int) -> float:
    _barrier(pair)
    # The method before this one has left its own memory in the caches.
    method.repeat(1)
    start = time.perf_counter()
    method.repeat(count)
    seconds = time.perf_counter() - start
    _barrier(pair)
    return seconds


def _on_fresh_data(pair: Pair, method: Method, count: int) -> float:
    """Rewrite the sources before each call, or they would stay in the receiver's cache."""
    seconds = []
    for number in range(1 + count):  # the first call only warms the caches
        for array, index in method.sources:
            array[index] = 1 + number % 100
        # Without the barrier, one rank's call would include its wait for another's rewriting.
        _barrier(pair)
        start = time.perf_counter()
        method.repeat(1)
        seconds.append(time.perf_counter() - start)
    _barrier(pair)
    # A sender may return before its data has arrived, so the slowest rank counts.
    return float(max(pair.mpi.allgather(sum(seconds[1:]))))


def _calibrate(pair: Pair, timer: Callable[[int], float], sample_seconds: float) -> int:
    count = 1
    while (seconds := pair.mpi.bcast(timer(count))) < sample_seconds / 2:
        count *= 4
    return math.ceil(count * sample_seconds / float(seconds))


def _peak_bytes(pair: Pair, method: Method) -> int:
    # Tracing misses the pool's and MPI's memory; the resident size misses memory that is reused.
    take_resident_peak()
    before = take_resident_peak()
    tracemalloc.start()
    try:
        method.repeat(1)
        peak = max(tracemalloc.get_traced_memory()[1], take_resident_peak() - before)
    finally:
        tracemalloc.stop()
    return int(max(pair.mpi.allgather(peak)))


def measure(pair: Pair, trial: Trial, effort: Effort, *, with_memory: bool = False) -> Result:
    """Verify every method, then time them in turns, so that a drifting machine favours none."""
    methods = trial.methods
    # This comes first, since a later run would reuse the memory that the first one keeps.
    peak = _peak_bytes(pair, methods[OURS]) if with_memory else None
    for name, method in methods.items():
        if not all(pair.mpi.allgather(method.verify())):
            raise WrongValuesError(f"{name} delivered wrong values")

    is_large = trial.nbytes >= FRESH_BYTES and any(method.sources for method in methods.values())
    timer = _on_fresh_data if any(pair.mpi.allgather(is_large)) else _in_a_loop
    timers = {name: partial(timer, pair, method) for name, method in methods.items()}
    counts = {name: _calibrate(pair, timers[name], effort.sample_seconds) for name in methods}
    samples: dict[str, list[float]] = {name: [] for name in methods}
    order = list(methods)
    for _ in range(min(effort.rounds, trial.most_rounds or effort.rounds)):
        for name in order:
            seconds = timers[name](counts[name])
            samples[name].append(1e6 * seconds / counts[name] / methods[name].operations)
        order.append(order.pop(0))

    medians = {name: statistics.median(values) for name, values in samples.items()}
    peers = [name for name, method in methods.items() if method.is_peer and name != OURS]
    best = min(peers, key=medians.__getitem__)
    speedup = medians[best] / medians[OURS]
    return Result(trial.nbytes, medians, best, speedup, {thread_level(): speedup}, peak)
