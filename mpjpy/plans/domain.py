"""Particles in the boxes of a grid."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpjpy.decomposition.boxes import DomainGeometry
from mpjpy.plans._plans import DomainCalls
from mpjpy.plans.grid import Grid


class Domain(DomainCalls):
    """The blocks of `grid` as boxes in space, which spans `origin` to `origin + lengths`.

    Both take one number or one for each axis, and by default a cell is one unit long. Positions are
    float32 or float64 arrays of shape (n, ndim). Any other array has one row for each particle, in
    any fixed-size dtype and any layout. A position that is not finite, or lies past a wall, is a
    ValueError that names its row. Making a Domain sends nothing.
    """

    def __init__(self, grid: Grid, lengths: ArrayLike | None = None, origin: ArrayLike = 0) -> None:
        if not isinstance(grid, Grid):
            raise TypeError(f"grid must be an mpjpy.Grid, not {type(grid).__name__}")
        self._geometry = DomainGeometry(grid._decomposition, grid.comm.rank, lengths, origin)
        self._open(grid, self._geometry)

    @property
    def bounds(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The (low, high) corners of this rank's box, which includes `low` but not `high`."""
        return np.array(self._geometry.low), np.array(self._geometry.high)

    def __repr__(self) -> str:
        return f"<Domain: the box from {self._geometry.low} to {self._geometry.high}>"
