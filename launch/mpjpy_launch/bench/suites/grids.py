"""A Grid's steps for asymmetric halos, staggered fields, accumulation and redistribution."""

import itertools
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy import Grid
from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.subarrays import Box, box_message, ring
from mpjpy_launch.bench.trials import (
    OURS,
    Method,
    Pair,
    Selection,
    Suite,
    Trial,
    method_of_step,
    persistent,
)

_BLOCKS = {
    "48x48-cut1": ((48, 48), 1),
    "32x32x32-cut0": ((32,) * 3, 0),
    "96x96x24-cut1": ((96, 96, 24), 1),
}
_FIELDS = 2


def _ring_of(everyone: Pair, block: tuple[int, ...], cut: int, halo: Any) -> Grid:
    is_cut = [axis == cut for axis in range(len(block))]
    dims = [everyone.mpi.size if flag else 1 for flag in is_cut]
    halos = [halo if flag else 0 for flag in is_cut]
    return Grid(
        everyone.comm, np.multiply(block, dims).tolist(), dims=dims, periodic=is_cut, halo=halos
    )


def _plain(everyone: Pair, block: tuple[int, ...], cut: int, halo: int) -> Method:
    """Return the baseline: a plain exchange of as many bytes."""
    grid = _ring_of(everyone, block, cut, halo)
    fields = [grid.empty() for _ in range(_FIELDS)]

    def reset() -> None:
        for field in fields:
            field.fill(0)
            field[grid.interior] = 1

    edges = list(itertools.product(fields, _slabs(cut, [halo, block[cut]], [halo] * 2)))
    return replace(
        method_of_step(lambda: grid.exchange(*fields), reset, lambda: np.min(fields) == 1, edges),
        is_peer=False,
    )


def _methods(
    steps: Mapping[str, Callable[[], object]],
    fields: list[NDArray[Any]],
    start: Any,
    end: Any,
    sources: list[Selection],
) -> dict[str, Method]:
    def reset() -> None:
        for field in fields:
            field[...] = start

    return {
        name: method_of_step(
            step, reset, lambda: all((field == end).all() for field in fields), sources
        )
        for name, step in steps.items()
    }


def _slabs(cut: int, starts: list[int], widths: list[int]) -> list[Box]:
    return [(*[slice(None)] * cut, slice(a, a + n)) for a, n in zip(starts, widths, strict=True)]


def _exchange(kind: str, block: tuple[int, ...], cut: int, everyone: Pair) -> Trial:
    (low, high), width = {"lopsided": ((1, 3), None), "width": ((3, 3), 2)}.get(
        kind, ((2, 2), None)
    )
    grid, shared = _ring_of(everyone, block, cut, (low, high)), int(kind == "staggered")
    grid = grid.staggered(cut) if shared else grid
    below, above, n, own = width or low, width or high, block[cut], grid.slices[cut]
    starts = [low - below, low + shared, low + n - below, low + n + shared]
    boxes = _slabs(cut, starts, [below, above, below, above])
    values = sample(0, grid.shape).take(range(own.start - low, own.stop + high), cut, mode="wrap")
    start = np.zeros(grid.local_shape)
    start[grid.interior] = values[grid.interior]
    end, fields, resources = start.copy(), [grid.empty() for _ in range(_FIELDS)], ExitStack()
    end[boxes[0]], end[boxes[3]] = values[boxes[0]], values[boxes[3]]
    messages = [box_message(fields, box, resources) for box in boxes]
    steps = {
        OURS: lambda: grid.exchange(*fields, width=width),
        "datatype": ring(everyone.mpi, grid.neighbors[cut], messages, resources),
    }
    methods = _methods(steps, fields, start, end, list(itertools.product(fields, boxes[1:3])))
    methods["plain"] = _plain(everyone, block, cut, 2)
    return Trial(_FIELDS * (start[boxes[0]].nbytes + start[boxes[3]].nbytes), methods, resources)


def _accumulate(block: tuple[int, ...], cut: int, everyone: Pair) -> Trial:
    grid, resources = _ring_of(everyone, block, cut, 2), ExitStack()
    low_ghost, low_edge, high_edge, high_ghost = _slabs(
        cut, [0, 2, block[cut], block[cut] + 2], [2] * 4
    )
    start, fields = sample(0, grid.local_shape), [grid.empty() for _ in range(_FIELDS)]
    end = start.copy()
    end[low_edge] += start[high_ghost]
    end[high_edge] += start[low_ghost]
    staging = np.empty((2, _FIELDS, *start[low_edge].shape))
    ghosts = [box_message(fields, box, resources) for box in (low_ghost, high_ghost)]
    transfer = ring(everyone.mpi, grid.neighbors[cut], [staging[0], *ghosts, staging[1]], resources)
    edges = [field[box] for box in (low_edge, high_edge) for field in fields]
    pairs = list(zip(edges, [*staging[0], *staging[1]], strict=True))

    def by_datatypes() -> None:
        transfer()
        for edge, deposit in pairs:
            edge += deposit

    steps = {OURS: lambda: grid.accumulate(*fields), "datatype": by_datatypes}
    sources = list(itertools.product(fields, (low_ghost, high_ghost)))
    methods = _methods(steps, fields, start, end, sources)
    methods["plain"] = _plain(everyone, block, cut, 2)
    return Trial(staging.nbytes, methods, resources)


def _redistribute(kind: str, block: tuple[int, ...], cut: int, everyone: Pair) -> Trial:
    mpi, grid, resources = everyone.mpi, _ring_of(everyone, block, cut, 0), ExitStack()
    dims: list[Any] = [1] * len(block)
    if kind == "pencils":
        dims[cut - 1] = mpi.size
    else:
        dims[cut] = [block[cut]] * mpi.size
        dims[cut][0] += block[cut] // 8
        dims[cut][-1] -= block[cut] // 8
    to, whole = Grid(everyone.comm, grid.shape, dims=dims), sample(0, grid.shape).astype(float)
    field, out = whole[grid.slices].copy(), to.empty()
    requests, kept = [], []
    for make, array, ours, theirs in (
        (mpi.Recv_init, out, to, grid),
        (mpi.Send_init, field, grid, to),
    ):
        for rank in range(mpi.size):
            box = tuple(
                slice(max(b.start - a.start, 0), max(b.stop - a.start, 0))
                for a, b in zip(ours.slices, theirs.slices_of(rank), strict=True)
            )
            if rank == mpi.rank:
                kept.append(array[box])
            elif array[box].size:
                requests.append(make(box_message([array], box, resources), rank))
    transfer = persistent(requests, resources)

    def by_datatypes() -> None:
        kept[0][...] = kept[1]
        transfer()

    steps = {OURS: lambda: grid.redistribute(field, to, out=out), "datatype": by_datatypes}
    return Trial(
        field.nbytes, _methods(steps, [out], 0, whole[to.slices], [(field, ...)]), resources
    )


_KINDS: dict[str, Callable[[tuple[int, ...], int, Pair], Trial]] = {
    **{kind: partial(_exchange, kind) for kind in ("lopsided", "width", "staggered")},
    "accumulate": _accumulate,
    **{kind: partial(_redistribute, kind) for kind in ("pencils", "rebalance")},
}
SUITE = Suite(
    "a Grid's other steps, by block and cut axis; against persistent requests and a plain exchange",
    {
        f"{kind}-{name}": partial(trial, *place)
        for kind, trial in _KINDS.items()
        for name, place in _BLOCKS.items()
    },
    uses_all_ranks=True,
)
