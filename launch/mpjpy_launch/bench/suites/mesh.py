"""The ghost rows of an unstructured mesh: each rank has shuffled rows of the one before it."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy import Exchange
from mpjpy_launch.bench import petsc
from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, method_of_steps, persistent

Fields = Sequence[NDArray[Any]]
_OWNED_FOR_EACH_GHOST = 10
_CASES = [
    # ghosts, width, fields, dtype, style
    (100, 1, 1, "f8", ""),
    (120, 3, 2, "f8", "swap"),
    (150, 2, 1, "f8", "reverse"),
    (300, 5, 1, "f4", "start"),
    (600, 1, 3, "f8", ""),
    (1000, 4, 2, "f8", "reverse"),
    (1500, 3, 1, "f8", ""),
    (3000, 1, 2, "f4", "swap"),
    (6000, 1, 1, "f8", "start"),
    (6000, 5, 3, "f8", ""),
    (10_000, 1, 1, "f8", "reverse"),
    (10_000, 3, 2, "f8", ""),
]


def _trial(ghosts: int, width: int, count: int, dtype: str, style: str, everyone: Pair) -> Trial:
    comm, mpi, resources = everyone.comm, everyone.mpi, ExitStack()
    before, after = (mpi.rank - 1) % mpi.size, (mpi.rank + 1) % mpi.size
    owned, reverse = _OWNED_FOR_EACH_GHOST * ghosts, style == "reverse"
    rows = np.random.default_rng(0).permutation(owned)[:ghosts]
    shape = (count, owned + ghosts, width)[: 2 + (width > 1)]
    start, expected = (sample(mpi.rank, shape).astype(dtype) for _ in range(2))
    if reverse:
        expected[:, rows] += sample(after, shape)[:, owned:]
    else:
        expected[:, owned:] = sample(before, shape)[:, rows]
    sets = [[field.copy() for field in start] for _ in range(1 + (style == "swap"))]
    plan = Exchange(comm, {after: rows}, {before: slice(owned, owned + ghosts)})

    def ours(fields: Fields) -> Callable[[], object]:
        if style == "start":
            return lambda: plan.start(*fields).wait()
        return (lambda: plan.reverse(*fields)) if reverse else lambda: plan.run(*fields)

    def by_taking(fields: Fields) -> Callable[[], None]:
        pairs = [(field, np.empty_like(field[owned:])) for field in fields]
        requests = []
        for tag, (field, staging) in enumerate(pairs):
            ends = [(field[owned:], before, tag), (staging, after, tag)][:: -1 if reverse else 1]
            requests += [mpi.Recv_init(*ends[0]), mpi.Send_init(*ends[1])]
        transfer = persistent(requests[::2] + requests[1::2], resources)

        def forward() -> None:
            for field, staging in pairs:
                field.take(rows, 0, staging, "clip")  # the mode that needs no buffer
            transfer()

        def back() -> None:
            transfer()
            for field, staging in pairs:
                if width > 1:
                    field[rows] = field.take(rows, 0) + staging
                else:
                    np.add.at(field, rows, staging)

        return back if reverse else forward

    def reset() -> None:
        for fields in sets:
            for field, values in zip(fields, start, strict=True):
                field[...] = values

    def right() -> bool:
        return all(all(map(np.array_equal, fields, expected)) for fields in sets)

    ways: dict[str, Callable[[Fields], Callable[[], object]]] = {OURS: ours, "take": by_taking}
    if petsc.INSTALLED:
        forest = petsc.StarForest(mpi, owned, before, rows, resources)
        ways["PetscSF"] = partial(forest.step, reverse=reverse)
    sources = [(field, np.s_[owned:] if reverse else rows) for fields in sets for field in fields]
    methods = {
        name: method_of_steps(list(map(way, sets)), reset, right, sources)
        for name, way in ways.items()
    }
    return Trial(start[:, owned:].nbytes, methods, resources)


SUITE = Suite(
    "named by ghost rows, width and fields; against np.take with persistent requests",
    {"{}x{}-{}{}-{}".format(*case).rstrip("-"): partial(_trial, *case) for case in _CASES},
    uses_all_ranks=True,
)
