"""The trials of the suites numba and jax, which import those libraries and their peers."""

import importlib
import importlib.util
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy import Grid
from mpjpy_launch.bench.pingpong import sample
from mpjpy_launch.bench.trials import Pair, Suite, Trial


def suite(library: str, peer: str, title: str, cases: Mapping[str, tuple[Any, ...]]) -> Suite:
    """Make a suite of `library`. Each case is the name of a trial, and that trial's arguments."""

    def trial(name: str, *arguments: Any) -> Trial:
        trials = importlib.import_module(f"{__name__}.{library}_trials")
        build: Callable[..., Trial] = getattr(trials, name)
        return build(*arguments)

    def skip_reason(_: Pair) -> str | None:
        missing = [name for name in (library, peer) if not importlib.util.find_spec(name)]
        return f"it needs {' and '.join(missing)}" if missing else None

    builders = {f"{library}-{name}": partial(trial, *case) for name, case in cases.items()}
    return Suite(title, builders, uses_all_ranks=True, skip_reason=skip_reason)


def torus(everyone: Pair, side: int, count: int) -> tuple[Grid, list[NDArray[Any]]]:
    """Return a periodic grid with a square block on each rank, and fields with filled halos."""
    size = everyone.comm.size
    grid = Grid(everyone.comm, (side * size, side), dims=(size, 1), periodic=True, halo=1)
    rows = slice(grid.slices[0].start, grid.slices[0].stop + 2)
    return grid, [np.pad(sample(n, grid.shape), 1, "wrap")[rows].copy() for n in range(count)]
