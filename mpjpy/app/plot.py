"""Draws the input, with the ranks' blocks, beside the result. Needs the `plot` extra."""

from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.app import smoothing
from mpjpy.app.job import Outcome
from mpjpy.app.outputs import Writer

_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")
# Near the limit of float64, where marks for missing data lie, matplotlib's scales overflow.
_LARGEST_DRAWN = 1e300


def check(path: Path) -> None:
    """Raise ValueError unless a plot of this name can be drawn."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"cannot draw {path}: its name must end in one of {', '.join(_SUFFIXES)}")
    if not find_spec("matplotlib"):
        raise ValueError('--plot needs matplotlib; run `pip install "mpjpy[plot]"`')


def writer(path: Path, field: NDArray[Any], outcome: Outcome) -> Writer:
    """Return a writer of the plot. Of a 3-D or 4-D array it shows the middle plane."""
    from matplotlib.figure import Figure

    plane = tuple(length // 2 for length in field.shape[:-2])
    where = f" [{', '.join(map(str, plane))}, :, :]" if plane else ""
    before, after = (
        np.where(abs(cells) < _LARGEST_DRAWN, cells, np.nan)
        for cells in (smoothing.as_float64(field[plane]), outcome.result[plane])
    )

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    left.set_title(f"input{where} and its blocks")
    right.set_title(f"result{where}")
    if field.ndim == 1:
        left.plot(before)
        right.plot(after)
    else:
        image = left.imshow(before, aspect="auto")
        right.imshow(after, aspect="auto", norm=image.norm)
        figure.colorbar(image, ax=[left, right])
    for axis, draw in [(-1, left.axvline), (-2, left.axhline)][: field.ndim]:
        for start in {rank.block[axis][0] for rank in outcome.ranks} - {0, field.shape[axis]}:
            draw(start - 0.5, color="red", linewidth=1)
    return lambda file: figure.savefig(file, format=path.suffix[1:].lower())
