"""An Exchange over boxes, views and ids. Each rank has two neighbours, in a ring."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy import Exchange, Grid
from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import OURS, Method, Pair, Suite, Trial, method_of_step, persistent

Array = NDArray[Any]
Step = Callable[[], None]
Ends = tuple[list[Any], list[Any]]
_HALO = 3
_PACK, _UNPACK, _ADD = range(3)
_CASES = [
    # selections, cells along a side, levels, fields, style
    ("boxes", 24, 1, 1, ""),
    ("boxes", 96, 1, 3, "start"),
    ("boxes", 48, 32, 2, ""),
    ("boxes", 48, 1, 2, "reverse"),
    ("turned", 24, 1, 1, ""),
    ("turned", 192, 1, 3, ""),
    ("turned", 48, 8, 1, "start"),
    ("turned", 48, 32, 2, ""),
    ("turned", 48, 8, 2, "reverse"),
    ("ids", 32, 1, 1, ""),
    ("ids", 96, 3, 2, "start"),
    ("ids", 512, 1, 1, ""),
    ("ids", 192, 1, 2, "reverse"),
]


def _views(kind: str) -> Ends:
    """Return the low and the high edge, and the ghosts that they fill: the high and the low."""
    inner, low, high = np.s_[_HALO:-_HALO, _HALO : 2 * _HALO, -2 * _HALO : -_HALO]
    edges: list[Any] = [(low, inner), (high, inner)]
    if kind == "turned":
        edges = [lambda f: np.rot90(f[inner, low]), lambda f: np.rot90(f[inner, high], -1)]
    return edges, [np.s_[-_HALO:, inner], np.s_[:_HALO, inner]]


def _of(field: Array, selection: Any) -> Any:
    return selection(field) if callable(selection) else field[selection]


def _movers(field: Array, selection: Any, staging: Array) -> tuple[Step, Step, Step]:
    """Return NumPy's fastest ways to pack a selection, to unpack it and to add to it."""
    if not isinstance(selection, np.ndarray):
        view = _of(field, selection)
        add = partial(np.add, view, staging, view)
        return partial(staging.__setitem__, ..., view), partial(view.__setitem__, ..., staging), add
    take: Any = partial(field.take, selection, 0, staging, "clip")  # the mode that needs no buffer
    put = partial(field.__setitem__, selection, staging)
    return take, put, partial(np.add.at, field, selection, staging)


def _in_place(fields: Array, selection: Any, resources: ExitStack) -> Any:
    """Return that view of every field as one message."""
    view = _of(fields[0], selection)
    if len(fields) == 1 and view.flags.c_contiguous:
        return view
    datatype, run = MPI.DOUBLE, 1
    for extent, stride in [*zip(view.shape, view.strides, strict=True)][::-1]:
        if datatype == MPI.DOUBLE and stride == run * view.itemsize:
            run *= extent
        else:
            datatype, run = datatype.Create_hvector(extent, run, stride), 1
            resources.callback(datatype.Free)
    starts = [_of(field, selection).ctypes.data for field in fields]
    whole = datatype.Create_hindexed_block(run, starts).Commit()
    resources.callback(whole.Free)
    return MPI.BOTTOM, 1, whole


def _by_requests(
    mpi: MPI.Intracomm, fields: Array, ends: Ends, add: bool, resources: ExitStack, typed: bool
) -> Step:
    """If `typed`, only index lists and sums pass through staging arrays."""
    packs: list[Step] = []
    unpacks: list[Step] = []
    requests: list[MPI.Prequest] = []

    def message(selection: Any, calls: list[Step], move: int) -> Any:
        if typed and move != _ADD and not isinstance(selection, np.ndarray):
            return _in_place(fields, selection, resources)
        staging = np.empty((len(fields), *_of(fields[0], selection).shape))
        calls += [
            _movers(f, selection, part)[move] for f, part in zip(fields, staging, strict=True)
        ]
        return staging

    for tag, (edge, ghost) in enumerate(zip(*ends, strict=True)):
        sent, filled, way = (ghost, edge, 1 - 2 * tag) if add else (edge, ghost, 2 * tag - 1)
        incoming = message(filled, unpacks, _ADD if add else _UNPACK)
        requests.insert(0, mpi.Recv_init(incoming, (mpi.rank - way) % mpi.size, tag))
        requests.append(
            mpi.Send_init(message(sent, packs, _PACK), (mpi.rank + way) % mpi.size, tag)
        )
    calls = [*packs, persistent(requests, resources), *unpacks]

    def step() -> None:
        for call in calls:
            call()

    return step


def _plain_grid(everyone: Pair, side: int, cell: Sequence[int], count: int, style: str) -> Method:
    """Return a `Grid.exchange` of as many bytes, all of them contiguous."""
    comm = everyone.comm
    grid = Grid(comm, (comm.size * side, side), dims=(comm.size, 1), periodic=True, halo=(_HALO, 0))
    fields = [np.zeros((*grid.local_shape, *cell)) for _ in range(count)]

    def reset() -> None:
        for field in fields:
            field.fill(0)
            field[grid.interior] = 1

    method = method_of_step(
        (lambda: grid.start_exchange(*fields).wait())
        if style == "start"
        else lambda: grid.exchange(*fields),
        reset,
        lambda: all(field.all() for field in fields),
        [
            (field, edge)
            for field in fields
            for edge in np.s_[_HALO : 2 * _HALO, -2 * _HALO : -_HALO]
        ],
    )
    return replace(method, is_peer=False)


def _trial(kind: str, side: int, levels: int, count: int, style: str, everyone: Pair) -> Trial:
    comm, resources, cell = everyone.comm, ExitStack(), (levels,) * (levels > 1)
    beside = (comm.rank - 1) % comm.size, (comm.rank + 1) % comm.size
    if kind == "ids":
        owned, each = side * side, _HALO * side
        shape: tuple[int, ...] = (count, owned + 2 * each, *cell)
        edges = list(np.random.default_rng(0).permutation(owned)[: 2 * each].reshape(2, each))
        ghosts: list[Any] = [slice(owned, owned + each), slice(owned + each, None)]
        wanted = [rank * owned + rows for rank, rows in zip(beside[::-1], edges, strict=True)]
        plan = Exchange.from_ids(comm, comm.rank * owned + np.arange(owned), np.concatenate(wanted))
    else:
        shape = (count, side + 2 * _HALO, side + 2 * _HALO, *cell)
        edges, ghosts = _views(kind)
        send, recv = defaultdict(list), defaultdict(list)
        for way in range(2):
            send[beside[way]].append(edges[way])
            recv[beside[1 - way]].append(ghosts[way])
        plan = Exchange(comm, send, recv)
    reverse = style == "reverse"
    start, expected, stack = (sample(comm.rank, shape).astype(float) for _ in range(3))
    for way in range(2):
        for ours, theirs in zip(expected, sample(beside[way == reverse], shape), strict=True):
            if not reverse:
                _of(ours, ghosts[way])[...] = _of(theirs, edges[way])
            else:
                _movers(ours, edges[way], _of(theirs, ghosts[way]))[_ADD]()
    fields = list(stack)
    calls = {
        "": lambda: plan.run(*fields),
        "start": lambda: plan.start(*fields).wait(),
        "reverse": lambda: plan.reverse(*fields),
    }
    peer = partial(_by_requests, everyone.mpi, stack, (edges, ghosts), reverse, resources)
    steps = {OURS: calls[style], "datatype": peer(typed=True), "staging": peer(typed=False)}
    reset, right = partial(np.copyto, stack, start), partial(np.array_equal, stack, expected)
    sources = [
        (sent(field), ...) if callable(sent) else (field, sent)
        for field in fields
        for sent in (ghosts if reverse else edges)
    ]
    methods = {name: method_of_step(step, reset, right, sources) for name, step in steps.items()}
    methods["Grid"] = _plain_grid(everyone, side, cell, count, style)
    return Trial(2 * _HALO * side * levels * count * stack.itemsize, methods, resources)


SUITE = Suite(
    "named by selections, side, levels and fields; against persistent requests, beside a Grid",
    {"{}-{}x{}-{}f8-{}".format(*case).rstrip("-"): partial(_trial, *case) for case in _CASES},
    uses_all_ranks=True,
)
