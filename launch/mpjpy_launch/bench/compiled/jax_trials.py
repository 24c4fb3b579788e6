"""Each method's loop is one compiled `fori_loop`, so that the time is the call's and not JAX's."""

from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import mpi4jax
import numpy as np
from mpi4py import MPI

import mpjpy.jax
from mpjpy_launch.bench.compiled import torus
from mpjpy_launch.bench.trials import OURS, Method, Pair, Trial

jax.config.update("jax_enable_x64", True)


def _trial(steps: dict[str, Callable[[Any], Any]], start: Any, expected: Any, nbytes: int) -> Trial:
    start = jax.device_put(start)

    def method(step: Callable[[Any], Any]) -> Method:
        loop = jax.jit(lambda count, x: jax.lax.fori_loop(0, count, lambda _, x: step(x), x))

        def repeat(count: int) -> Any:
            return jax.block_until_ready(loop(count, start))

        return Method(lambda: np.array_equal(repeat(1), expected), repeat)

    return Trial(nbytes, {name: method(step) for name, step in steps.items()})


def halo(side: int, count: int, everyone: Pair) -> Trial:
    grid, expected = torus(everyone, side, count)
    low, high = grid.neighbors[0]

    def swapped(low_edge: Any, high_edge: Any) -> tuple[Any, Any]:
        return (
            mpi4jax.sendrecv(high_edge, high_edge, low, high, comm=everyone.mpi),
            mpi4jax.sendrecv(low_edge, low_edge, high, low, comm=everyone.mpi),
        )

    def filled(u: Any, low_ghost: Any, high_ghost: Any) -> Any:
        u = u.at[0].set(low_ghost).at[-1].set(high_ghost)
        return u.at[:, 0].set(u[:, -2]).at[:, -1].set(u[:, 1])

    def staged(fields: list[Any]) -> list[Any]:
        ghosts = swapped(*(jnp.stack([u[row] for u in fields]) for row in (1, -2)))
        return list(map(filled, fields, *ghosts))

    steps: dict[str, Callable[[Any], Any]] = {
        OURS: lambda fields: mpjpy.jax.exchange(grid, fields),
        "by field": lambda fields: [filled(u, *swapped(u[1], u[-2])) for u in fields],
        "staged": staged,
    }
    start = [np.pad(field[grid.interior], 1) for field in expected]
    return _trial(steps, start, expected, 2 * count * start[0][0].nbytes)


def allreduce(length: int, everyone: Pair) -> Trial:
    comm, mpi, values = everyone.comm, everyone.mpi, np.arange(float(length))
    steps: dict[str, Callable[[Any], Any]] = {
        OURS: lambda x: mpjpy.jax.allreduce(comm, x, "max"),
        "mpi4jax": lambda x: mpi4jax.allreduce(x, MPI.MAX, comm=mpi),
    }
    return _trial(steps, values + comm.rank, values + comm.size - 1, values.nbytes)


def sendrecv(length: int, everyone: Pair) -> Trial:
    comm, mpi, values = everyone.comm, everyone.mpi, np.arange(float(length))
    dest, source = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    steps: dict[str, Callable[[Any], Any]] = {
        OURS: lambda x: mpjpy.jax.sendrecv(comm, x, dest, source),
        "mpi4jax": lambda x: mpi4jax.sendrecv(x, x, source, dest, comm=mpi),
    }
    return _trial(steps, values + comm.rank, values + source, values.nbytes)
