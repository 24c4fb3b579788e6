"""Seeded random layouts, which show whether the gains hold beyond the patterns.

A name gives the kind of layout, the element's dtype, and the length of a run times the number of
runs: `reversed-f4-12x900` is 900 runs of 12 float32, with one or more axes reversed.
"""

import itertools
import math
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from mpjpy_launch.bench import selection_methods
from mpjpy_launch.bench.trials import Pair, Suite, Trial

_KINDS = ("strided", "reversed", "fortran", "sorted", "shuffled")
_DTYPES = ("u1", "i2", "S3", "f4", "S6", "f8", "S12", "c16")


def _trial(shape: tuple[int, ...], dtype: str, index: Any, fortran: bool, pair: Pair) -> Trial:
    array = np.zeros(shape, dtype)
    return selection_methods.trial(pair, [(array.T, index[::-1]) if fortran else (array, index)])


def _cases() -> Iterator[tuple[str, Callable[[Pair], Trial]]]:
    # Of all generators, only this method promises the same numbers in every version.
    uniform = random.Random(0).random

    def draw(low: int, high: int) -> int:
        return int(low * ((high + 1) / low) ** uniform())

    for kind, dtype in itertools.product(_KINDS, _DTYPES):
        run = draw(1, 100)
        runs = min(draw(16 << 10, 1 << 20) // (run * np.dtype(dtype).itemsize), 50_000)
        index: Any
        if kind in ("sorted", "shuffled"):
            shape: tuple[int, ...] = (runs * draw(2, 8), run)
            index = np.random.RandomState(runs).permutation(shape[0])[:runs]
            if kind == "sorted":
                index.sort()
        else:
            planes = draw(1, math.isqrt(runs))
            rows, step, gap = runs // planes, draw(1, 3), draw(1, 64)
            runs, shape = planes * rows, (planes, rows * step + 1, run + gap)
            flips = draw(1, 7) if kind == "reversed" else 0
            index = (
                np.s_[::-1] if flips & 4 else np.s_[:],
                np.s_[:0:-step] if flips & 2 else np.s_[1::step],
                np.s_[: gap - 1 : -1] if flips & 1 else np.s_[gap:],
            )
        yield (
            f"{kind}-{dtype}-{run}x{runs}",
            partial(_trial, shape, dtype, index, kind == "fortran"),
        )


SUITE = Suite("random layouts, named kind-dtype-RUNxRUNS", dict(_cases()))
