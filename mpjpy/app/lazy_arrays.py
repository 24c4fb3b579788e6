"""The interface of arrays that may be too large for memory, and so are read a box at a time."""

from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from mpjpy.decomposition import box_math
from mpjpy.decomposition.box_math import Box


class LazyArray(Protocol):
    """An array that returns the cells of any box when asked. A NumPy array is one too."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype[Any]: ...

    def __getitem__(self, box: Box, /) -> NDArray[Any]: ...


def pieces(cells: LazyArray) -> Iterator[tuple[Box, NDArray[Any]]]:
    """Yield all cells, a few MiB at a time, each with its box."""
    return ((box, cells[box]) for box in box_math.pieces(box_math.whole(cells.shape)))
