"""What agreeing on the call costs a small collective, and whether a large one pays anything."""

from dataclasses import replace
from functools import partial

import numpy as np

from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, in_step

_SIZES = {"8B": 8, "8MiB": 8 << 20}


def _allreduce(nbytes: int, pair: Pair) -> Trial:
    comm, mpi = pair.comm, pair.mpi
    parts = [sample(rank, (nbytes // 8,)).astype("f8") for rank in (0, 1)]
    mine, total, out = parts[mpi.rank], parts[0] + parts[1], np.empty(nbytes // 8)
    steps = {
        OURS: lambda: comm.allreduce(mine, out=out),
        "Allreduce": lambda: mpi.Allreduce(mine, out),
    }
    methods = {
        name: in_step(step, lambda: out.fill(0), lambda: np.array_equal(out, total))
        for name, step in steps.items()
    }
    return Trial(nbytes, methods)


def _bcast(nbytes: int, pair: Pair) -> Trial:
    comm, mpi = pair.comm, pair.mpi
    values, array = sample(0, (nbytes // 8,)), np.empty(nbytes // 8)
    payload, out = (None, array) if mpi.rank else (array, None)
    steps = {OURS: lambda: comm.bcast(payload, out=out), "Bcast": lambda: mpi.Bcast(array)}
    methods = {
        name: in_step(
            step,
            lambda: np.copyto(array, 0 if mpi.rank else values),
            lambda: np.array_equal(array, values),
        )
        for name, step in steps.items()
    }
    if nbytes == 8:
        # The root of a small Bcast waits for nobody. Allreduce synchronises, as mpjpy does.
        methods["Bcast"] = replace(methods["Bcast"], rival=False)
        methods["Allreduce"] = _allreduce(nbytes, pair).methods["Allreduce"]
    return Trial(nbytes, methods)


SUITE = Suite(
    "float64 into out; at 8 bytes against Allreduce, at 8 MiB against the same call",
    {
        f"{name}-{size}": partial(build, nbytes)
        for name, build in {"allreduce": _allreduce, "bcast": _bcast}.items()
        for size, nbytes in _SIZES.items()
    },
)
