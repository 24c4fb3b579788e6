"""The calls that the harness of collectives makes, each with NumPy's result."""

import functools
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ghosts import exchanged, local_of
from mpjpy import Grid

LARGE = 1100  # so many doubles do not go inline in the handshake


class Collective(NamedTuple):
    """`part` gives a rank's argument. `result` has all ranks' parts, and the caller's rank."""

    name: str
    options: dict[str, Any]
    part: Callable[[int, int], Any]
    result: Callable[[list[Any], int], Any]
    into_out: bool = False

    def expected(self, calls, rank):
        """Raise LookupError if `calls`, one for each rank, can have no result."""
        if any(call[:2] != self[:2] for call in calls):
            raise LookupError
        return self.result([call.part(r, len(calls)) for r, call in enumerate(calls)], rank)

    def prepared(self, comm):
        options = dict(self.options)
        if self.into_out:
            options["out"] = np.zeros_like(self.expected([self] * comm.size, comm.rank))
        return lambda: getattr(comm, self.name)(self.part(comm.rank, comm.size), **options)


def arrays(dtype, *shape):
    """An extent of None is the number of ranks."""

    def part(rank, size):
        extents = [size if extent is None else extent for extent in shape]
        return (np.arange(np.prod(extents, dtype=int)) % 5 + rank).astype(dtype).reshape(extents)

    return part


def combined(function, parts):
    if isinstance(parts[0], dict):
        return {key: combined(function, [part[key] for part in parts]) for key in parts[0]}
    return functools.reduce(function, parts)


def reduction(op, function, part, name="allreduce", into_out=False):
    def result(parts, rank):
        total = combined(function, parts[: rank + 1] if name == "scan" else parts)
        return np.array_split(total, len(parts))[rank] if name == "reduce_scatter" else total

    return Collective(name, {"op": op}, part, result, into_out)


def tree(rank, size):
    return {"n": rank, "x": rank / 2, "a": arrays("i4", 3)(rank, size), "b": np.ones(2, "f4")}


def objects(rank, size):
    return [{"rank": rank, "a": np.arange(rank)}] * size


def located(parts, rank):
    return np.max(parts, 0), np.argmax(parts, 0)


def total(parts, rank):
    return sum(np.sum(np.asarray(part, object)) for part in parts)


def transposed(parts, rank):
    return np.array_split(np.concatenate(parts, 1), len(parts))[rank]


COLLECTIVES = [
    *(
        reduction("sum", np.add, part)
        for part in (
            lambda rank, size: rank + 1, lambda rank, size: rank / 4, tree,
            lambda rank, size: {"n": rank, "x": np.float32(rank)},
            lambda rank, size: np.complex64(rank + 1j), lambda rank, size: np.int16(rank),
            arrays("i4", 3), arrays("f2", 2, 2), arrays("g", 2), arrays("f8", LARGE),
        )
    ),
    reduction("prod", operator.mul, lambda rank, size: 2**70 + rank),
    reduction("min", np.minimum, arrays("f8", 4), into_out=True),
    reduction("lor", np.logical_or, arrays("?", 4)),
    reduction("sum", np.add, arrays("i8", None, 2), "reduce_scatter"),
    *(reduction("sum", np.add, part, "scan") for part in (arrays("i4", 3), tree)),
    Collective("allreduce", {"op": "mean"}, lambda r, _: np.uint8(r), lambda p, _: np.mean(p)),
    Collective("allreduce", {"op": "maxloc"}, lambda rank, size: rank / 2, located),
    Collective("allreduce", {"op": "maxloc"}, arrays("f4", 3), located),
    *(
        Collective("exact_sum", {}, part, total)
        for part in (arrays("f8", 3), arrays("c16", 2), lambda rank, size: rank - 2**40)
    ),
    *(
        Collective("bcast", {"root": 1}, part, lambda parts, rank: parts[1])
        for part in (arrays("i2", 3), arrays("f8", LARGE), objects)
    ),
    *(
        Collective("scatter", {}, part, lambda parts, rank: parts[0][rank])
        for part in (arrays("f4", None, 2), arrays("f8", None, LARGE), objects)
    ),
    Collective("gather", {}, objects, lambda parts, rank: None if rank else parts),
    Collective("allgather", {}, lambda rank, size: rank, lambda parts, rank: parts),
    *(
        Collective("allgather", {"axis": 0}, part, lambda parts, _: np.concatenate(parts), out)
        for part, out in (
            (arrays("i4", 2, 2), False), (arrays("u1", 3), True), (arrays("f8", LARGE), False),
            (lambda rank, size: np.array(["a" * (rank + 1)]), False),
        )
    ),
    *(
        Collective("alltoall", {}, part, lambda parts, rank: [p[rank] for p in parts], out)
        for part, out in ((arrays("f8", None, 2), True), (arrays("f8", None, LARGE), False))
    ),
    Collective("redistribute", {"split_axis": 0, "concat_axis": 1}, arrays("f8", 4, 2), transposed),
]  # fmt: skip


class Step(NamedTuple):
    """A call on a periodic grid. It is made twice, so that the second uses the cached layouts."""

    name: str
    options: dict[str, Any]
    dtype: str

    def prepared(self, comm):
        grid = Grid(comm, (6, 4), dims=(comm.size, 1), periodic=True, halo=2)
        whole = arrays(self.dtype, 6, 4)(0, 1)

        def call():
            for _ in range(2):
                field = local_of(whole, grid)
                if self.name == "accumulate":
                    field = exchanged(whole, grid)
                getattr(grid, self.name)(field, **self.options)
            return field

        return call

    def expected(self, calls, rank):
        """Raise LookupError if `calls`, one for each rank, can have no result."""
        if any(call != self for call in calls):
            raise LookupError
        rows, whole = 6 // len(calls), arrays(self.dtype, 6, 4)(0, 1)
        local = np.pad(whole, 2, "wrap")[rank * rows : (rank + 1) * rows + 4]
        if self.options.get("width"):
            return np.pad(local[1:-1, 1:-1], 1, constant_values=-1)
        return local


STEPS = [
    Step("exchange", {}, "f8"),
    Step("exchange", {}, "i4"),
    Step("exchange", {"width": 1}, "f8"),
    Step("accumulate", {"op": "max"}, "f8"),
    Step("accumulate", {"op": "min"}, "f8"),
]
