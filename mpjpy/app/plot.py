"""Draws the input, with the ranks' blocks, beside the result. Needs the `plot` extra."""

import math
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from mpjpy.app import smoothing
from mpjpy.app.lazy_arrays import LazyArray
from mpjpy.app.outputs import Writer
from mpjpy.app.smoothing_job import JobOutcome
from mpjpy.decomposition import box_math

_SUFFIXES = (".png", ".jpg", ".pdf", ".svg")
# Near the limit of float64, where marks for missing data lie, matplotlib's scales overflow.
_LARGEST_DRAWN = 1e300
# More cells than the figure has pixels would only take memory.
_MOST_DRAWN = 512


def check(path: Path) -> None:
    """Raise ValueError unless a plot of this name can be drawn."""
    if path.suffix.lower() not in _SUFFIXES:
        raise ValueError(f"cannot draw {path}: its name must end in one of {', '.join(_SUFFIXES)}")
    if not find_spec("matplotlib"):
        raise ValueError('--plot needs matplotlib; run `pip install "mpjpy[plot]"`')


def _drawn(cells: LazyArray, plane: tuple[int, ...], gaps: list[int]) -> smoothing.Float64Array:
    """Return every `gaps`-th cell of a plane."""
    shape = cells.shape[len(plane) :]
    drawn = np.empty([math.ceil(length / gap) for length, gap in zip(shape, gaps, strict=True)])
    for box in box_math.pieces(box_math.whole(shape)):
        pairs = list(zip(box, gaps, strict=True))
        place = tuple(slice(math.ceil(p.start / gap), math.ceil(p.stop / gap)) for p, gap in pairs)
        if drawn[place].size:
            piece = cells[(*(slice(at, at + 1) for at in plane), *box)].reshape(
                box_math.shape_of(box)
            )
            taken = tuple(slice(-p.start % gap, None, gap) for p, gap in pairs)
            drawn[place] = smoothing.as_float64(piece[taken])
    return np.where(abs(drawn) < _LARGEST_DRAWN, drawn, np.nan)


def writer(path: Path, field: LazyArray, result: LazyArray, outcome: JobOutcome) -> Writer:
    """Return a writer of the plot. Of a 3-D or 4-D array it shows the middle plane."""
    plane, shape = tuple(length // 2 for length in field.shape[:-2]), field.shape[-2:]
    where = f" [{', '.join(map(str, plane))}, :, :]" if plane else ""
    most = _MOST_DRAWN if len(shape) > 1 else 8 * _MOST_DRAWN
    gaps = [math.ceil(length / most) for length in shape]
    before, after = _drawn(field, plane, gaps), _drawn(result, plane, gaps)

    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, sharex=True, sharey=True)
    left.set_title(f"input{where} and its blocks")
    right.set_title(f"result{where}")
    if len(shape) == 1:
        left.plot(range(0, shape[0], gaps[0]), before)
        right.plot(range(0, shape[0], gaps[0]), after)
    else:
        height, width = np.multiply(before.shape, gaps) - 0.5
        image = left.imshow(before, aspect="auto", extent=(-0.5, width, height, -0.5))
        right.imshow(after, aspect="auto", extent=image.get_extent(), norm=image.norm)
        figure.colorbar(image, ax=[left, right])
    for axis, draw in [(-1, left.axvline), (-2, left.axhline)][: len(shape)]:
        for start in {rank.block[axis][0] for rank in outcome.ranks} - {0, field.shape[axis]}:
            draw(start - 0.5, color="red", linewidth=1)
    return lambda file: figure.savefig(file, format=path.suffix[1:].lower())
