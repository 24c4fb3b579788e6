"""A step of a particle code in a periodic box: migration, new ghosts, and forces sent back.

The particles are one unit apart on average, and have moved by a tenth of that since the last step.
A case that ends in "kept" only sends positions and forces, with the ghosts of an earlier step.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy import Domain, Exchange, Grid
from mpjpy_launch.bench.particles_by_hand import Particles
from mpjpy_launch.bench.trials import OURS, Method, Pair, Suite, Trial

Array = NDArray[Any]
_CUTOFF = 2.25
_CASES = [
    # particles on each rank, axes, dtype, style
    (300, 3, "f8", ""),
    (300, 2, "f4", ""),
    (3000, 3, "f8", ""),
    (10_000, 1, "f8", ""),
    (30_000, 3, "f4", ""),
    (30_000, 2, "f8", ""),
    (300_000, 3, "f8", ""),
    (300_000, 2, "f4", ""),
    (300, 3, "f8", "kept"),
    (10_000, 2, "f4", "kept"),
    (300_000, 3, "f8", "kept"),
]


def _grid(everyone: Pair, count: int, ndim: int) -> Grid:
    side, comm = round(count ** (1 / ndim)), everyone.comm
    dims = Grid(comm, (side * comm.size,) * ndim).dims
    return Grid(comm, [side * blocks for blocks in dims], dims=dims, periodic=True)


def _images(x: Array, low: Array, high: Array) -> Array:
    """Return on how many ranks, and in how many images, each particle of a box is needed."""
    counts: Array = (1 + (x < low + _CUTOFF) + (x >= high - _CUTOFF)).prod(axis=1)
    return counts


def _method(step: Callable[[], object], verify: Callable[[], bool], is_peer: bool = True) -> Method:
    return Method(verify, lambda times: [step() is None for _ in range(times)], is_peer=is_peer)


def _trial(count: int, ndim: int, dtype: str, style: str, everyone: Pair) -> Trial:
    grid, mpi = _grid(everyone, count, ndim), everyone.mpi
    domain, random = Domain(grid), np.random.default_rng(mpi.rank)
    low, high = domain.bounds
    moved = random.uniform(low, high, (count, ndim)) + random.normal(0, 0.1, (count, ndim))
    x = (np.round(moved * 256) / 256).astype(dtype)  # so a shift by a period rounds nothing
    v, ids = -x, np.arange(count) + count * mpi.rank
    room = 2 * count * math.prod(1 + 2 * _CUTOFF / (high - low))
    by_hand = Particles(mpi, grid, np.zeros((int(room), ndim), dtype))
    all_x = np.concatenate(mpi.allgather(x))
    wrapped = all_x % grid.shape
    own_ids = np.flatnonzero(((wrapped >= low) & (wrapped < high)).all(axis=1))

    def are_right(own: Any, extended: Array, reverse: Callable[[Array], object]) -> bool:
        (own_x, own_v, ids), ones = own, np.ones_like(extended)
        reverse(ones)
        ghosts = extended[len(ids) :]
        return bool(
            np.array_equal(np.sort(ids), own_ids)
            and np.array_equal([own_x, -own_v], [wrapped[ids], all_x[ids]])
            and np.array_equal(ones[: len(ids), 0], _images(own_x, low, high))
            and ((ghosts >= low - _CUTOFF) & (ghosts < high + _CUTOFF)).all()
            and ((ghosts < low) | (ghosts >= high)).any(axis=1).all()
        )

    def ours(finish: Callable[..., Any]) -> Any:
        own = domain.migrate(x, v, ids)
        ghosts = domain.ghosts(own[0], _CUTOFF)
        return finish(own, ghosts.positions(own[0]), ghosts.reverse)

    def theirs(finish: Callable[..., Any]) -> Any:
        own = by_hand.migrate(x, v, ids)
        return finish(own, by_hand.ghosts(own[0], _CUTOFF), by_hand.reverse)

    def with_forces(_: Any, extended: Array, reverse: Callable[[Array], object]) -> None:
        reverse(extended)

    methods = {
        name: _method(partial(way, with_forces), partial(way, are_right))
        for name, way in {OURS: ours, "Alltoallv": theirs}.items()
    }
    if style == "kept":
        methods = _kept(domain, by_hand, domain.migrate(x, v, ids), are_right, everyone)
    return Trial(x.nbytes + v.nbytes + ids.nbytes, methods)


def _kept(
    domain: Domain, by_hand: Particles, own: Any, are_right: Callable[..., bool], everyone: Pair
) -> dict[str, Method]:
    """A warm Exchange of the same rows is the baseline. It shifts nothing."""
    (x, _, ids), count = own, len(own[0])
    ghosts = domain.ghosts(x, _CUTOFF)
    plan = Exchange.from_ids(everyone.comm, ids, ghosts.extend(ids)[count:])
    extended, unshifted = ghosts.positions(x), ghosts.extend(x)
    theirs, forces = by_hand.ghosts(x, _CUTOFF), np.zeros_like(extended)
    x, copied = extended[:count], np.zeros_like(extended)
    copied[:count] = x

    def ours() -> None:
        ghosts.positions(x, out=extended)
        ghosts.reverse(forces)

    def swapped() -> None:
        by_hand.positions()
        by_hand.reverse(forces)

    def exchanged() -> None:
        plan.run(copied)
        plan.reverse(forces)

    def after(step: Callable[[], None], filled: Array, is_right: Callable[[], bool]) -> bool:
        filled[count:] = np.nan
        step()
        return is_right()

    checks = {
        OURS: (ours, extended, partial(are_right, own, extended, ghosts.reverse)),
        "Sendrecv": (swapped, theirs, partial(are_right, own, theirs, by_hand.reverse)),
        "Exchange": (exchanged, copied, partial(np.array_equal, copied, unshifted)),
    }
    return {
        name: _method(check[0], partial(after, *check), is_peer=name != "Exchange")
        for name, check in checks.items()
    }


SUITE = Suite(
    "named by particles on each rank and axes; against NumPy's packing with Alltoallv and Sendrecv",
    {"{}-{}D-{}-{}".format(*case).rstrip("-"): partial(_trial, *case) for case in _CASES},
    uses_all_ranks=True,
)
