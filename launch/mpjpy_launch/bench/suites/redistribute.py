"""The global transpose of a parallel FFT."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, in_step

_SIDE = 256


def _block(axis: int, rank: int) -> NDArray[np.complex128]:
    """Return a rank's half of a cube whose every element tells its place."""
    ranges = [np.arange(_SIDE)] * 3
    ranges[axis] = np.split(ranges[axis], 2)[rank]
    x, y, z = np.ix_(*ranges)
    return np.asarray((x * _SIDE + y + 1) + 1j * z, np.complex128)


def _halves(array: NDArray[Any], axis: int, types: ExitStack) -> list[Any]:
    """Return the argument of `Alltoallw` that gives each rank its half of `axis`."""
    shape, start = list(array.shape), [0, 0, 0]
    shape[axis] //= 2
    halves = []
    for rank in 0, 1:
        start[axis] = rank * shape[axis]
        halves.append(MPI.C_DOUBLE_COMPLEX.Create_subarray(array.shape, shape, start).Commit())
        types.callback(halves[-1].Free)
    return [array, ([1, 1], [0, 0]), halves]


def _trial(before: int, after: int, pair: Pair) -> Trial:
    comm, mpi, types = pair.comm, pair.mpi, ExitStack()
    source, expected = _block(before, mpi.rank), _block(after, mpi.rank)
    out = np.empty_like(expected)
    outgoing, incoming = _halves(source, after, types), _halves(out, before, types)
    steps = {
        OURS: lambda: comm.redistribute(source, after, before, out=out),
        "Alltoallw": lambda: mpi.Alltoallw(outgoing, incoming),
    }
    methods = {
        name: in_step(step, lambda: out.fill(0), lambda: np.array_equal(out, expected))
        for name, step in steps.items()
    }
    return Trial(source.nbytes, methods, types)


SUITE = Suite(
    "256**3 complex128, against Alltoallw with subarray types",
    {f"axis-{axis}-to-{axis + 1}": partial(_trial, axis, axis + 1) for axis in (0, 1)},
)
