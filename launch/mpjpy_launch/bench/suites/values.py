"""Collectives of Python values, against mpi4py's lower-case calls."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mpjpy_launch.bench.trials import OURS, Method, Pair, Suite, Trial

_VALUES: dict[str, Callable[[int], Any]] = {
    "float": lambda rank: rank + 0.5,
    "dict": lambda rank: {"step": 1000 + rank, "dt": 0.25, "name": "ocean", "done": False},
}


def _method(call: Callable[[Any], Any], argument: Any, expected: Any) -> Method:
    def repeat(count: int) -> None:
        for _ in range(count):
            call(argument)

    return Method(lambda: bool(call(argument) == expected), repeat)


def _trial(name: str, value_of: Callable[[int], Any], everyone: Pair) -> Trial:
    rank, values = everyone.mpi.rank, list(map(value_of, range(everyone.mpi.size)))
    own = values[rank]
    if name == "allreduce":
        argument, expected = own, sum(values)
    else:
        argument, expected = {
            "bcast": (own, values[0]),
            "gather": (own, None if rank else values),
            "scatter": (values, own),
            "allgather": (own, values),
            "alltoall": (values, [own] * len(values)),
        }[name]
    comms = {OURS: everyone.comm, "pickle": everyone.mpi}
    return Trial(
        0, {who: _method(getattr(comm, name), argument, expected) for who, comm in comms.items()}
    )


SUITE = Suite(
    "a float, and a dict of 4 items; against the lower-case call of that name",
    {
        "allreduce-float": partial(_trial, "allreduce", _VALUES["float"]),
        **{
            f"{name}-{kind}": partial(_trial, name, value_of)
            for name in ("bcast", "gather", "scatter", "allgather", "alltoall")
            for kind, value_of in _VALUES.items()
        },
    },
    uses_all_ranks=True,
)
