"""The same work at its usual amount and at ten times that."""

from functools import partial

import numpy as np
from mpi4py import MPI

from mpjpy import wait_all
from mpjpy_launch.bench import selections
from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, in_step


def _size(factor: int, pair: Pair) -> Trial:
    # The pages of np.zeros would become resident in the first run, and count as mpjpy's.
    array = np.full((2048 * factor, 128), 0.0)
    return selections.trial(pair, [(array, np.s_[:, :64])])


def _sections(factor: int, pair: Pair) -> Trial:
    return selections.trial(pair, [(np.zeros(16), np.s_[:]) for _ in range(100 * factor)])


def _requests(factor: int, pair: Pair) -> Trial:
    comm, mpi, peer = pair.comm, pair.mpi, pair.peer
    source = sample(mpi.rank, (300 * factor, 2))
    expected, out = sample(peer, source.shape), np.empty_like(source)
    # Each message matches the receive posted last, which is the worst case for a linear search.
    incoming, outgoing = list(enumerate(out)), list(enumerate(source))[::-1]

    def ours() -> None:
        receives = [comm.irecv(peer, tag, out=row) for tag, row in incoming]
        mpi.Barrier()
        wait_all(receives + [comm.isend(row, peer, tag) for tag, row in outgoing])

    def raw() -> None:
        receives = [mpi.Irecv(row, peer, tag) for tag, row in incoming]
        mpi.Barrier()
        MPI.Request.Waitall(receives + [mpi.Isend(row, peer, tag) for tag, row in outgoing])

    methods = {
        name: in_step(step, lambda: out.fill(0), lambda: np.array_equal(out, expected))
        for name, step in {OURS: ours, "raw": raw}.items()
    }
    return Trial(source.nbytes, methods)


SUITE = Suite(
    "a 1 MiB strided message, 300 pending receives and 100 sections, then 10x each",
    {
        f"{name}-{factor}x": partial(build, factor)
        for name, build in {"size": _size, "requests": _requests, "sections": _sections}.items()
        for factor in (1, 10)
    },
    weighed=True,
)
