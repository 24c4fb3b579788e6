"""What applications send: faces, slabs and rows of larger arrays, mostly after DDTBench."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from mpjpy_launch.bench import selection_methods
from mpjpy_launch.bench.trials import Pair, Suite, Trial

Part = tuple[tuple[int, ...], Any]
"""An array's shape and an index into it."""


def _rows(count: int, of: int) -> Any:
    return np.random.default_rng(count).choice(of, count, replace=False)


_MG = (258, 258, 514)
_ATOMS = _rows(3062, of=3534)
_PATTERNS: dict[str, tuple[str, list[Part]]] = {
    "mg-x": ("f8", [(_MG, np.s_[1:-1, 1:-1, -2])]),
    "mg-y": ("f8", [(_MG, np.s_[1:-1, -2, 1:-1])]),
    "lu-y": ("f8", [((410, 410, 5), np.s_[1:-1, 408])]),
    "milc": ("f4", [((16, 16, 16, 16, 6), np.s_[:, ::8, :8])]),
    "wrf-x": (
        "f4",
        [*[((52, 32), np.s_[4:48, 3:6])] * 4, *[((52, 65, 32), np.s_[4:48, :, 3:6])] * 5],
    ),
    "lammps": ("f8", [((3534, 3), _ATOMS), *[((3534,), _ATOMS)] * 5]),
    "specfem-cm": (
        "f4",
        [((834917, 3), _rows(11797, of=834917)), ((51153, 3), _rows(3009, of=51153))],
    ),
    "specfem-mt": ("f4", [((7600, 2, 3), np.s_[:, 0])]),
    "subcube": ("f8", [(_MG, np.s_[64:192, 64:192, 64:192])]),
    "xyz-of-7": ("f8", [((262144, 7), np.s_[:, :3])]),
}


def _trial(dtype: str, parts: Sequence[Part], pair: Pair) -> Trial:
    chosen = [(np.zeros(shape, dtype), index) for shape, index in parts]
    return selection_methods.trial(pair, chosen, baseline=True)


SUITE = Suite(
    "application patterns, from a selection into the same selection",
    {name: partial(_trial, *pattern) for name, pattern in _PATTERNS.items()},
)
