"""Exact sums, on one rank and on all. The xsum package is a peer where it is installed."""

import importlib
import importlib.util
import itertools
import math
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy import Comm
from mpjpy_launch.bench.trials import OURS, Method, Pair, Suite, Trial

Part = NDArray[np.float64]
_VALUES: dict[str, Callable[[np.random.Generator, int], Part]] = {
    "normal": lambda rng, count: rng.standard_normal(count),
    "alike": lambda rng, count: rng.uniform(270, 300, count),
    "masked": lambda rng, count: rng.standard_normal(count) * rng.integers(0, 2, count),
    "wide": lambda rng, count: rng.standard_normal(count) * 10 ** rng.uniform(-290, 290, count),
}
_CASES = [
    *((count, "normal") for count in (10, 1000, 7000, 100_000, 1_000_000)),
    *itertools.product((1000, 7000, 1_000_000), ("alike", "masked", "wide")),
]


def _gathered(mpi: MPI.Intracomm, part: Part) -> Callable[[], float]:
    whole = np.empty(mpi.size * len(part))

    def total() -> float:
        mpi.Allgather(part, whole)
        return math.fsum(whole.data)

    return total


def _by_xsum(mpi: MPI.Intracomm, part: Part, size: str) -> Callable[[], float]:
    """Ranks exchange their totals as a few doubles, since xsum's accumulators expose no memory."""
    xsum = importlib.import_module("xsum")
    new, add, rounded = getattr(xsum, f"xsum_{size}_accumulator"), xsum.xsum_add, xsum.xsum_round
    small = xsum.xsum_small_accumulator
    own, everyones = np.empty(40), np.empty(40 * mpi.size)  # 40 times 53 bits span all doubles

    def alone() -> Any:
        accumulator = new()
        add(accumulator, part)
        return rounded(accumulator)

    def together() -> Any:
        accumulator, joined = new(), small()
        add(accumulator, part)
        if size == "large":
            accumulator = xsum.xsum_round_to_small(accumulator)
        own.fill(0)
        for index, leading in enumerate(iter(partial(rounded, accumulator), 0.0)):
            own[index] = leading
            add(accumulator, -leading)
        mpi.Allgather(own, everyones)
        add(joined, everyones)
        return rounded(joined)

    return alone if mpi.size == 1 else together


def _method(total: Callable[[], Any], right: Callable[[Any], bool], is_peer: bool = True) -> Method:
    def repeat(count: int) -> None:
        for _ in range(count):
            total()

    return Method(lambda: right(total()), repeat, is_peer=is_peer)


def _trial(count: int, kind: str, alone: bool, everyone: Pair) -> Trial:
    comm, mpi, resources = everyone.comm, everyone.mpi, ExitStack()
    if alone:
        mpi = MPI.COMM_SELF
        comm = resources.enter_context(Comm.from_mpi(mpi))
    whole = _VALUES[kind](np.random.default_rng(0), mpi.size * count)
    part, expected = whole[mpi.rank * count :][:count], math.fsum(whole.data)
    ways: dict[str, Callable[[], Any]] = {
        OURS: partial(comm.exact_sum, part),
        "fsum": partial(math.fsum, part.data) if alone else _gathered(mpi, part),
    }
    if importlib.util.find_spec("xsum"):
        ways |= {f"xsum-{size}": _by_xsum(mpi, part, size) for size in ("small", "large")}
    methods = {name: _method(way, expected.__eq__) for name, way in ways.items()}
    own, inexact = np.empty(()), np.empty(())

    def rounding() -> float:
        mpi.Allreduce(np.add.reduce(part, out=own), inexact)
        return float(inexact)

    methods["inexact"] = _method(rounding, partial(math.isclose, expected), is_peer=False)
    return Trial(part.nbytes, methods, resources)


SUITE = Suite(
    "exact sums of each rank's doubles; against math.fsum and xsum, with Allgather on all ranks",
    {
        f"{'alone' if alone else 'all'}-{count}-{kind}": partial(_trial, count, kind, alone)
        for alone in (True, False)
        for count, kind in _CASES
    },
    uses_all_ranks=True,
)
