"""The arithmetic. A cell's result depends only on its box, to the bit, however the array is cut."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Field = NDArray[np.float64]

# A power of two, so that scaling is exact, and above 3**4, so that no scaled box overflows.
_HEADROOM = 128.0


@np.errstate(over="ignore", invalid="ignore")
def as_float64(array: NDArray[Any]) -> Field:
    """Return a C-ordered copy in native float64."""
    return array.astype(np.float64, order="C")


def _plain_box_mean(cells: Field) -> Field:
    for axis in range(cells.ndim):
        before = (slice(None),) * axis
        low, middle, high = (cells[(*before, part)] for part in np.s_[:-2, 1:-1, 2:])
        cells = low + middle
        cells += high
    cells /= 3**cells.ndim
    return cells


@np.errstate(over="ignore", under="ignore", invalid="ignore")
def box_mean(padded: Field) -> Field:
    """Return the mean of the box around each interior cell of an array with a one-cell halo."""
    mean = _plain_box_mean(padded)
    suspect = ~np.isfinite(mean)
    if suspect.any():
        # A sum can overflow where the mean does not.
        np.copyto(mean, _plain_box_mean(padded / _HEADROOM) * _HEADROOM, where=suspect)
        # Which NaN comes out of NaN + NaN varies with the processor and with NumPy's loop.
        mean[np.isnan(mean)] = np.nan
    return mean


def smooth_alone(array: NDArray[Any], steps: int) -> Field:
    """Do the whole job on one rank, with no messages."""
    field = as_float64(array)
    for _ in range(steps):
        field = box_mean(np.pad(field, 1, mode="wrap"))
    return field


def count_mismatches(result: Field, expected: Field) -> int:
    """Count the cells that differ in any bit."""
    return int(np.count_nonzero(result.view(np.uint64) != expected.view(np.uint64)))
