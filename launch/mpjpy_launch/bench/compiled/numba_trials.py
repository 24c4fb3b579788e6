"""Each method's loop is one numba function. The peers send rows, and wrap columns in a loop."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numba_mpi
import numpy as np
from numpy.typing import NDArray

from mpjpy_launch.bench.compiled import torus
from mpjpy_launch.bench.trials import OURS, Method, Pair, Trial, method_of_loop

_OUR_HALOS = {
    1: lambda grid, fields: grid.exchange(fields[0]),
    3: lambda grid, fields: grid.exchange(fields[0], fields[1], fields[2]),
}


@numba.njit
def _wrap_columns(u: Any) -> None:
    for row in range(1, u.shape[0] - 1):
        u[row, 0], u[row, -1] = u[row, -2], u[row, 1]


@numba.njit
def _swap_rows(rows: Any, beside: Any, requests: Any) -> None:
    """The first and last two of `rows` are the low ghost and edge, and the high edge and ghost."""
    requests[0] = numba_mpi.irecv(rows[0], beside[0], 0)[1][0]
    requests[1] = numba_mpi.irecv(rows[-1], beside[1], 1)[1][0]
    requests[2] = numba_mpi.isend(rows[1], beside[0], 1)[1][0]
    requests[3] = numba_mpi.isend(rows[-2], beside[1], 0)[1][0]
    numba_mpi.waitall(requests)


@numba.njit
def _field_by_field(work: Any, fields: Any) -> None:
    for u in fields:
        _wrap_columns(u)
        _swap_rows(u, work[0], work[1])


@numba.njit
def _staged(work: Any, fields: Any) -> None:
    beside, requests, staging = work
    for n, u in enumerate(fields):
        _wrap_columns(u)
        for column in range(u.shape[1]):
            staging[1, n, column], staging[2, n, column] = u[1, column], u[-2, column]
    _swap_rows(staging, beside, requests)
    for n, u in enumerate(fields):
        for column in range(u.shape[1]):
            u[0, column], u[-1, column] = staging[0, n, column], staging[3, n, column]


def _loop(step: Any, *arguments: Any) -> Callable[[int], object]:
    """Compile a loop that calls `step` with the arguments."""
    compiled = step if hasattr(step, "py_func") else numba.njit(step)

    @numba.njit
    def loop(arguments: Any, count: int) -> None:
        for _ in range(count):
            compiled(*arguments)

    return partial(loop, arguments)


def _peers_work(grid: Any, count: int) -> tuple[Any, ...]:
    staging = np.empty((4, count, grid.local_shape[1]))
    return grid.neighbors[0], np.empty(4, numba_mpi.RequestType), staging


def halo(side: int, count: int, everyone: Pair) -> Trial:
    grid, expected = torus(everyone, side, count)
    fields, work = tuple(map(np.copy, expected)), _peers_work(grid, count)

    def reset() -> None:
        for field, values in zip(fields, expected, strict=True):
            field[...] = np.pad(values[grid.interior], 1)

    def method(step: Any, first: Any) -> Method:
        loop = _loop(step, first, fields)
        return method_of_loop(loop, reset, lambda: np.array_equal(fields, expected))

    methods = {OURS: method(_OUR_HALOS[count], grid)}
    methods |= {"by field": method(_field_by_field, work), "staged": method(_staged, work)}
    return Trial(2 * count * fields[0][0].nbytes, methods)


def allreduce(length: int, everyone: Pair) -> Trial:
    comm, out = everyone.comm, np.empty(length)
    mine = np.arange(length) + float(comm.rank)
    total = comm.size * np.arange(length) + sum(range(comm.size))
    loops = {
        OURS: _loop(lambda comm, x, out: comm.allreduce(x, out=out), comm, mine, out),
        "numba-mpi": _loop(lambda x, out: numba_mpi.allreduce(x, out), mine, out),
    }
    methods = {
        name: method_of_loop(loop, lambda: out.fill(0), lambda: np.array_equal(out, total))
        for name, loop in loops.items()
    }
    return Trial(mine.nbytes, methods)


@numba.njit
def _diffuse(u: Any, new: Any) -> float:
    squares = 0.0
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            change = 0.2 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1] - 4 * u[i, j])
            new[i, j] = u[i, j] + change
            squares += change * change
    return squares


@numba.njit
def _our_heat(comm: Any, grid: Any, u: Any, new: Any, steps: int) -> float:
    for _ in range(steps):
        grid.exchange(u)
        squares: float = comm.allreduce(_diffuse(u, new))
        u, new = new, u
    return squares


@numba.njit
def _peers_heat(work: Any, u: Any, new: Any, steps: int) -> float:
    mine, total = np.empty(1), np.empty(1)
    for _ in range(steps):
        _field_by_field(work, (u,))
        mine[0] = _diffuse(u, new)
        numba_mpi.allreduce(mine, total)
        u, new = new, u
    return float(total[0])


def heat(side: int, everyone: Pair) -> Trial:
    """The time step of examples/compiled_heat.py: a halo exchange, a stencil and an allreduce."""
    grid, (start,) = torus(everyone, side, 1)
    u, new = start.copy(), np.zeros_like(start)
    expected = everyone.mpi.allreduce(_diffuse(start, new))

    def method(loop: Callable[[NDArray[Any], NDArray[Any], int], float]) -> Method:
        def verify() -> bool:
            u[...] = np.pad(start[grid.interior], 1)
            return bool(np.isclose(loop(u, new, 1), expected, rtol=1e-12))

        return Method(verify, partial(loop, u, new))

    ours, peers = partial(_our_heat, grid.comm, grid), partial(_peers_heat, _peers_work(grid, 1))
    return Trial(2 * u[0].nbytes, {OURS: method(ours), "numba-mpi": method(peers)})
