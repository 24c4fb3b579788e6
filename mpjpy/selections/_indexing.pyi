from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray
from typing_extensions import disjoint_base

@disjoint_base
class CheckedSelection:
    _parts: tuple[Any, NDArray[np.intp], int]
    _op: Literal["sum", "min", "max"] | None
    def __init__(
        self,
        array: Any,
        indexes: ArrayLike,
        axis: int = 0,
        op: Literal["sum", "min", "max"] | None = None,
    ) -> None: ...
    @property
    def op(self) -> Literal["sum", "min", "max"] | None:
        """How received values are combined into the array; None overwrites."""

def combine_all(writes: list[tuple[Any, NDArray[Any], Any]]) -> bool: ...
