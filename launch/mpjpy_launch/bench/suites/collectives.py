"""Each collective into `out`, against mpi4py's buffer call of that name."""

from collections.abc import Callable
from functools import partial

import numpy as np

from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, method_of_step

_SIZES = {"8B": 8, "2KB": 2000, "100KB": 100_000, "2MB": 2_000_000}
_NAMES = "allreduce", "bcast", "gather", "scatter", "allgather", "alltoall"


def _trial(name: str, nbytes: int, everyone: Pair) -> Trial:
    """`nbytes` are those of the part that one rank has for another."""
    comm, mpi = everyone.comm, everyone.mpi
    table = sample(0, (mpi.size, mpi.size, nbytes // 8)).astype("f8")
    parts, part, is_root = table[mpi.rank], table[mpi.rank, 0], mpi.rank == 0
    expected = {
        "allreduce": table[:, 0].sum(0),
        "bcast": table[0, 0],
        "scatter": table[0, mpi.rank],
        "alltoall": table[:, mpi.rank],
    }.get(name, table[:, 0])
    out = np.empty(expected.shape)
    given, gathered = (parts, out) if is_root else (None, None)
    steps: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        "allreduce": (lambda: comm.allreduce(part, out=out), lambda: mpi.Allreduce(part, out)),
        "bcast": (lambda: comm.bcast(out, out=out), lambda: mpi.Bcast(out)),
        "gather": (lambda: comm.gather(part, out=gathered), lambda: mpi.Gather(part, gathered)),
        "scatter": (lambda: comm.scatter(given, out=out), lambda: mpi.Scatter(given, out)),
        "allgather": (lambda: comm.allgather(part, out=out), lambda: mpi.Allgather(part, out)),
        "alltoall": (lambda: comm.alltoall(parts, out=out), lambda: mpi.Alltoall(parts, out)),
    }

    def reset() -> None:
        out[...] = expected if name == ("bcast" if is_root else "gather") else 0

    sent = {"bcast": [out] * is_root, "scatter": [parts] * is_root, "alltoall": [parts]}
    sources = [(array, ...) for array in sent.get(name, [part])]
    methods = {
        method: method_of_step(step, reset, lambda: np.array_equal(out, expected), sources)
        for method, step in zip((OURS, "mpi4py"), steps[name], strict=True)
    }
    return Trial(nbytes, methods)


def _barrier(everyone: Pair) -> Trial:
    steps: dict[str, Callable[[], object]] = {
        OURS: everyone.comm.barrier,
        "mpi4py": everyone.mpi.Barrier,
    }
    return Trial(0, {name: method_of_step(step, int, lambda: True) for name, step in steps.items()})


SUITE = Suite(
    "float64 into out, by the size of one rank's part; against the buffer call of that name",
    {
        "barrier": _barrier,
        **{
            f"{name}-{size}": partial(_trial, name, nbytes)
            for name in _NAMES
            for size, nbytes in _SIZES.items()
        },
    },
    uses_all_ranks=True,
)
