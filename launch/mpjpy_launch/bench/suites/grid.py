"""The halo exchange of a periodic stencil code, with edges and corners."""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy import Grid
from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, in_step

_SHAPE, _HALO, _FIELDS = (128, 128, 128), 2, 3


def _slab(fields: Sequence[NDArray[Any]], axis: int, start: int, resources: ExitStack) -> Any:
    """Return one message of every field's slab, with the halos of the axes already exchanged."""
    shape = fields[0].shape
    starts = [0] * axis + [start] + [_HALO] * (2 - axis)
    extents = [*shape[:axis], _HALO, *(length - 2 * _HALO for length in shape[axis + 1 :])]
    slab = MPI.DOUBLE.Create_subarray(shape, extents, starts)
    addresses = [MPI.Get_address(field) for field in fields]
    whole = MPI.Datatype.Create_struct([1] * _FIELDS, addresses, [slab] * _FIELDS).Commit()
    slab.Free()
    resources.callback(whole.Free)
    return MPI.BOTTOM, 1, whole


def _persistent(
    pair: Pair, fields: Sequence[NDArray[Any]], cut: int, resources: ExitStack
) -> Callable[[], None]:
    mpi, stages = pair.mpi, []
    for axis, length in enumerate(fields[0].shape):
        neighbor = pair.peer if axis == cut else mpi.rank
        slab = partial(_slab, fields, axis, resources=resources)
        requests = [
            mpi.Recv_init(slab(0), neighbor, 0),
            mpi.Recv_init(slab(length - _HALO), neighbor, 1),
            mpi.Send_init(slab(length - 2 * _HALO), neighbor, 0),
            mpi.Send_init(slab(_HALO), neighbor, 1),
        ]
        for request in requests:
            resources.callback(request.Free)
        stages.append(requests)

    def exchange() -> None:
        for requests in stages:
            MPI.Prequest.Startall(requests)
            MPI.Request.Waitall(requests)

    return exchange


def _trial(cut: int, pair: Pair) -> Trial:
    dims = tuple(2 if axis == cut else 1 for axis in range(3))
    grid = Grid(pair.comm, _SHAPE, dims=dims, periodic=True, halo=_HALO)
    fields = [grid.empty("f8") for _ in range(_FIELDS)]
    padded = tuple(slice(part.start, part.stop + 2 * _HALO) for part in grid.slices)
    expected = [np.pad(sample(seed, _SHAPE), _HALO, "wrap")[padded] for seed in range(_FIELDS)]

    def reset() -> None:
        for field, values in zip(fields, expected, strict=True):
            field.fill(0)
            field[grid.interior] = values[grid.interior]

    resources = ExitStack()
    steps: dict[str, Callable[[], object]] = {
        OURS: lambda: grid.exchange(*fields),
        "subarray": _persistent(pair, fields, cut, resources),
    }
    methods = {
        name: in_step(step, reset, lambda: all(map(np.array_equal, fields, expected)))
        for name, step in steps.items()
    }
    nbytes = sum(field.nbytes - field[grid.interior].nbytes for field in fields)
    return Trial(nbytes, methods, resources)


SUITE = Suite(
    "3 periodic fields of 128**3 float64, halo 2, against persistent requests",
    {f"cut-axis-{axis}": partial(_trial, axis) for axis in range(3)},
)
