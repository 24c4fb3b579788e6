"""Every rank at once. With more ranks than cores, it shows if a waiting rank yields its core."""

from functools import partial

import numpy as np

from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, method_of_step


def _trial(nbytes: int, everyone: Pair) -> Trial:
    comm, mpi = everyone.comm, everyone.mpi
    below, above = (mpi.rank - 1) % mpi.size, (mpi.rank + 1) % mpi.size
    shape = (2, nbytes // 4)
    first, last = edges = sample(mpi.rank, shape)
    expected = np.stack([sample(below, shape)[1], sample(above, shape)[0]])
    low, high = halos = np.empty_like(expected)

    def ours() -> None:
        comm.sendrecv(last, above, below, out=low)
        comm.sendrecv(first, below, above, out=high)

    def raw() -> None:
        mpi.Sendrecv(last, above, recvbuf=low, source=below)
        mpi.Sendrecv(first, below, recvbuf=high, source=above)

    methods = {
        name: method_of_step(
            step, lambda: halos.fill(0), lambda: np.array_equal(halos, expected), [(edges, ...)]
        )
        for name, step in {OURS: ours, "Sendrecv": raw}.items()
    }
    return Trial(halos.nbytes, methods)


SUITE = Suite(
    "all ranks of the job swap halos with both neighbours in a ring",
    {"ring-1KiB": partial(_trial, 1 << 10), "ring-256KiB": partial(_trial, 256 << 10)},
    uses_all_ranks=True,
)
