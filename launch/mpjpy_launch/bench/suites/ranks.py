"""What each call costs as the number of ranks grows."""

import contextlib
from collections.abc import Callable
from functools import partial

import numpy as np

import mpjpy
from mpjpy import Comm
from mpjpy_launch.bench.counting import CountedCall, CountingSuite

Step = Callable[[], object]


def _ones(nbytes: int, *leading: int) -> object:
    """Return float64 that take no memory, however many ranks have them."""
    return np.broadcast_to(1.0, (*leading, nbytes // 8))


def _on_part(name: str, nbytes: int, most_ranks: int = 1024) -> CountedCall:
    return CountedCall(lambda comm: partial(getattr(comm, name), np.ones(nbytes // 8)), most_ranks)


def _on_parts(name: str, nbytes: int, most_ranks: int = 1024) -> CountedCall:
    return CountedCall(
        lambda comm: partial(getattr(comm, name), _ones(nbytes, comm.size)), most_ranks
    )


def _gather_one_large(comm: Comm) -> Step:
    part = _ones(100 << 20 if comm.rank == comm.size - 1 else 8)
    out = None if comm.rank else np.empty((100 << 17) + comm.size - 1)
    return partial(comm.gather, part, axis=0, out=out)


def _grid(comm: Comm) -> mpjpy.Grid:
    return mpjpy.Grid(comm, (1024, 1024), periodic=True, halo=1)


def _halos(comm: Comm) -> Step:
    grid = _grid(comm)
    return partial(grid.exchange, np.zeros(grid.local_shape))


def _ring(comm: Comm) -> mpjpy.Exchange:
    right, left = (comm.rank + 1) % comm.size, (comm.rank - 1) % comm.size
    return mpjpy.Exchange(comm, {right: [1]}, {left: [0]})


def _sparse(nbytes: int, comm: Comm) -> Step:
    part = np.ones(nbytes // 8)
    return partial(comm.exchange, {(comm.rank + step) % comm.size: part for step in (-1, 1)})


def _on_particles(name: str, comm: Comm) -> Step:
    """Each rank has a particle near each side and corner of its box: outside it for `migrate`."""
    domain = mpjpy.Domain(_grid(comm))
    low, high = domain.bounds
    offsets = np.indices((3, 3)).reshape(2, -1).T - 1
    distance = (high - low) / 2 + (1 if name == "migrate" else -1)
    x = (low + high) / 2 + offsets * distance
    return partial(domain.migrate, x, -x) if name == "migrate" else partial(domain.ghosts, x, 2.0)


def _close(comm: Comm) -> Step:
    comm.barrier()
    return comm.close


def _deadlock(source: Callable[[Comm], int], comm: Comm) -> None:
    with contextlib.suppress(mpjpy.DeadlockError):
        comm.recv(source(comm))


def _with_comm(call: Callable[[Comm], object]) -> CountedCall:
    return CountedCall(lambda comm: partial(call, comm))


SUITE = CountingSuite(
    "one call on thread ranks, each counted as a node",
    {
        "barrier": _with_comm(Comm.barrier),
        "allreduce-8B": _on_part("allreduce", 8),
        "allreduce-80KB": _on_part("allreduce", 80_000),
        "reduce-80KB": _on_part("reduce", 80_000),
        "reduce_scatter-80KB": _on_part("reduce_scatter", 80_000),
        "scan-8B": _on_part("scan", 8),
        "bcast-80KB": _on_part("bcast", 80_000),
        "gather-8B": _on_part("gather", 8),
        "gather-one-100MiB": CountedCall(_gather_one_large),
        "scatter-8B": _on_parts("scatter", 8),
        "allgather-8B": _on_part("allgather", 8, 256),
        "allgather-10KB": _on_part("allgather", 10_000, 64),
        "alltoall-8B": _on_parts("alltoall", 8, 256),
        "alltoall-10KB": _on_parts("alltoall", 10_000, 64),
        "split": _with_comm(lambda comm: comm.split(comm.rank // 4)),
        "Grid": _with_comm(_grid),
        "Grid.exchange": CountedCall(_halos),
        "Exchange": _with_comm(_ring),
        "exchange-8B": CountedCall(partial(_sparse, 8)),
        "exchange-80KB": CountedCall(partial(_sparse, 80_000)),
        "Domain.migrate": CountedCall(partial(_on_particles, "migrate")),
        "Domain.ghosts": CountedCall(partial(_on_particles, "ghosts")),
        "close": CountedCall(_close),
        "deadlock-any": _with_comm(partial(_deadlock, lambda _: mpjpy.ANY_SOURCE)),
        "deadlock-ring": _with_comm(partial(_deadlock, lambda comm: (comm.rank + 1) % comm.size)),
    },
)
