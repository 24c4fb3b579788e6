"""The halo exchange of a stencil code, on the small blocks that strong scaling leaves."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy import Grid
from mpjpy_launch.bench import petsc
from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.subarrays import Box, Fields, box_message, ring
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, method_of_steps

_CASES = 20


class HaloCase(NamedTuple):
    """The parameters of one case. `block` is the shape on a rank, and `cut` the divided axis."""

    block: tuple[int, ...]
    fields: int
    dtype: str
    halo: int
    cut: int
    torus: bool
    """Whether the axes that are not cut wrap too."""
    style: str
    """With "start" it calls `start_exchange`, and with "swap" two sets of fields alternate."""

    @property
    def name(self) -> str:
        words = ["x".join(map(str, self.block)), f"{self.fields}{self.dtype}", f"h{self.halo}"]
        return "-".join(filter(None, [*words, f"cut{self.cut}", "torus" * self.torus, self.style]))


def _cases() -> Iterator[HaloCase]:
    random = np.random.default_rng(2)
    for number in range(_CASES):
        ndim, (least, most) = (2, (32, 256)) if number % 2 else (3, (16, 128))
        block = np.exp(random.uniform(np.log(least), np.log(most), ndim)).round()
        yield HaloCase(
            tuple(map(int, block)),
            int(np.exp(random.uniform(0, np.log(13)))),
            "f4" if number % 5 == 4 else "f8",
            int(random.integers(1, 4)),
            number // 2 % ndim,
            number % 7 < 2,
            ("", "swap", "", "start")[number // 3 % 4],
        )


def _stages(grid: Grid, halo: int) -> Iterator[tuple[tuple[int, int], list[Box]]]:
    """Yield the neighbours and the low ghost, low edge, high edge and high ghost of each axis."""
    for axis, length in enumerate(grid.local_shape):
        if grid.periodic[axis]:
            starts = 0, halo, length - 2 * halo, length - halo
            before = (slice(None),) * axis
            yield grid.neighbors[axis], [(*before, slice(at, at + halo)) for at in starts]


def _by_datatypes(
    mpi: MPI.Intracomm, grid: Grid, resources: ExitStack, fields: Fields
) -> Callable[[], None]:
    stages = [
        ring(mpi, beside, [box_message(fields, box, resources) for box in boxes], resources)
        for beside, boxes in _stages(grid, grid.halo[0])
    ]
    return stages[0] if len(stages) == 1 else partial(_each, stages)


def _by_staging(
    mpi: MPI.Intracomm, grid: Grid, resources: ExitStack, fields: Fields
) -> Callable[[], None]:
    calls: list[Callable[[], None]] = []
    for beside, boxes in _stages(grid, grid.halo[0]):
        faces = [[field[box] for field in fields] for box in boxes]
        if beside[0] == mpi.rank:
            calls += map(_copier, faces[0] + faces[3], faces[2] + faces[1])
            continue
        staging = np.empty((4, len(fields), *faces[0][0].shape), fields[0].dtype)
        calls += map(_copier, [*staging[1], *staging[2]], faces[1] + faces[2])
        calls.append(ring(mpi, beside, list(staging), resources))
        calls += map(_copier, faces[0] + faces[3], [*staging[0], *staging[3]])
    return partial(_each, calls)


def _copier(target: NDArray[Any], source: NDArray[Any]) -> Callable[[], None]:
    return partial(target.__setitem__, ..., source)


def _each(calls: Sequence[Callable[[], None]]) -> None:
    for call in calls:
        call()


def _trial(case: HaloCase, everyone: Pair) -> Trial:
    comm, mpi, axes = everyone.comm, everyone.mpi, range(len(case.block))
    dims = [mpi.size if axis == case.cut else 1 for axis in axes]
    periodic = [case.torus or axis == case.cut for axis in axes]
    shape = tuple(np.multiply(case.block, dims))
    grid = Grid(comm, shape, dims=dims, periodic=periodic, halo=case.halo)
    expected = []
    for seed in range(case.fields):
        whole = sample(seed, shape).astype(case.dtype)
        for axis in axes:
            widths = [(case.halo * (other == axis),) * 2 for other in axes]
            whole = np.pad(whole, widths, "wrap" if periodic[axis] else "constant")
        padded = tuple(slice(part.start, part.stop + 2 * case.halo) for part in grid.slices)
        expected.append(whole[padded].copy())
    sets = [[grid.empty(case.dtype) for _ in expected] for _ in range(1 + (case.style == "swap"))]

    def reset() -> None:
        for field, values in zip(itertools.chain(*sets), itertools.cycle(expected)):
            field.fill(0)
            field[grid.interior] = values[grid.interior]

    def right() -> bool:
        return all(all(map(np.array_equal, fields, expected)) for fields in sets)

    def ours(fields: Fields) -> Callable[[], object]:
        if case.style == "start":
            return lambda: grid.start_exchange(*fields).wait()
        return lambda: grid.exchange(*fields)

    resources = ExitStack()
    ways: dict[str, Callable[[Fields], Callable[[], object]]] = {
        OURS: ours,
        "datatype": partial(_by_datatypes, mpi, grid, resources),
        "staging": partial(_by_staging, mpi, grid, resources),
    }
    edges = [edge for _, boxes in _stages(grid, case.halo) for edge in boxes[1:3]]
    sources = list(itertools.product(itertools.chain(*sets), edges))
    methods = {
        name: method_of_steps(list(map(way, sets)), reset, right, sources)
        for name, way in ways.items()
    }
    if petsc.INSTALLED and case.dtype == "f8":
        methods["DMDA"] = petsc.dmda(mpi, grid, expected, edges, resources)
    return Trial(case.fields * sum(expected[0][edge].nbytes for edge in edges), methods, resources)


SUITE = Suite(
    "a seeded sweep, named by block, fields, halo and cut axis; against persistent requests",
    {case.name: partial(_trial, case) for case in _cases()},
    uses_all_ranks=True,
)
