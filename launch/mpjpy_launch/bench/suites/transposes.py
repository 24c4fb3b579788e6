"""The global transpose of a parallel FFT."""

from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, method_of_step


def _block(side: int, axis: int, mpi: MPI.Intracomm) -> NDArray[np.complex128]:
    """Return a rank's share of a cube whose every element tells its place."""
    ranges = [np.arange(side)] * 3
    ranges[axis] = np.array_split(ranges[axis], mpi.size)[mpi.rank]
    x, y, z = np.ix_(*ranges)
    return np.asarray((x * side + y + 1) + 1j * z, np.complex128)


def _shares(array: NDArray[Any], axis: int, size: int, types: ExitStack) -> list[Any]:
    """Return the argument of `Alltoallw` that gives each rank its share of `axis`."""
    shape, start, shares = list(array.shape), [0, 0, 0], []
    for share in np.array_split(range(shape[axis]), size):
        start[axis], shape[axis] = int(share[0]), len(share)
        shares.append(MPI.C_DOUBLE_COMPLEX.Create_subarray(array.shape, shape, start).Commit())
        types.callback(shares[-1].Free)
    return [array, ([1] * size, [0] * size), shares]


def _trial(side: int, before: int, after: int, everyone: Pair) -> Trial:
    comm, mpi, types = everyone.comm, everyone.mpi, ExitStack()
    side = max(side, mpi.size)
    source, expected = _block(side, before, mpi), _block(side, after, mpi)
    out = np.empty_like(expected)
    outgoing = _shares(source, after, mpi.size, types)
    incoming = _shares(out, before, mpi.size, types)
    steps = {
        OURS: lambda: comm.redistribute(source, after, before, out=out),
        "Alltoallw": lambda: mpi.Alltoallw(outgoing, incoming),
    }
    methods = {
        name: method_of_step(
            step, lambda: out.fill(0), lambda: np.array_equal(out, expected), [(source, ...)]
        )
        for name, step in steps.items()
    }
    return Trial(source.nbytes, methods, types)


SUITE = Suite(
    "redistribute of a complex128 cube, against Alltoallw with subarray types",
    {
        f"{side}-axis-{axis}-to-{axis + 1}": partial(_trial, side, axis, axis + 1)
        for side in (8, 16, 32, 64, 128)
        for axis in (0, 1)
    },
    uses_all_ranks=True,
)
