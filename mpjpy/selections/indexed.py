"""A selection of an array by an index list along one axis."""

import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpjpy.selections.arrays import as_array

_COMBINERS = {
    "sum": (np.add, "biufcm"),
    "min": (np.minimum, "biufmM"),
    "max": (np.maximum, "biufmM"),
}


class Indexed:
    """What indexing one axis of `array` selects, as a payload or a destination.

    `indexes` are 1-D integers, negative from the end, or a mask of the axis's length. They are
    copied and checked here, once, so keep the object if you use it again. As a payload it is
    gathered with no temporary. As a destination it scatters: the last write to an element wins,
    or, with `op` "sum", "min" or "max", every one is combined into the array.
    """

    __slots__ = ("_op", "_parts")

    def __init__(
        self,
        array: Any,
        indexes: ArrayLike,
        axis: int = 0,
        op: Literal["sum", "min", "max"] | None = None,
    ) -> None:
        # A view of our own, so that reshaping the caller's array in place cannot void the check.
        view = as_array(array, "the array of Indexed").view()
        axis = operator.index(axis)
        if not -view.ndim <= axis < view.ndim:
            raise IndexError(f"axis {axis} does not exist in an array of shape {view.shape}")
        axis %= view.ndim
        if op is not None:
            _check_op(op, view.dtype)
        self._op = op
        self._parts = (view, _checked(indexes, view.shape[axis], axis), axis)

    @property
    def array(self) -> NDArray[Any]:
        """A view of the whole array."""
        return self._parts[0].view()

    @property
    def indexes(self) -> NDArray[np.intp]:
        """The positions on the axis, none negative. Read-only."""
        return self._parts[1].view()

    @property
    def axis(self) -> int:
        """The indexed axis, not negative."""
        return self._parts[2]

    @property
    def op(self) -> Literal["sum", "min", "max"] | None:
        """How received values are combined into the array; None overwrites."""
        return self._op

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of the selection."""
        array, indexes, axis = self._parts
        return (*array.shape[:axis], len(indexes), *array.shape[axis + 1 :])

    @property
    def dtype(self) -> np.dtype[Any]:
        """The array's element type."""
        return self._parts[0].dtype

    def _store(self, values: NDArray[Any]) -> None:
        """Combine `values`, of the selection's shape, into the array with `op`."""
        assert self._op is not None
        array, indexes, axis = self._parts
        key: Any = (*(slice(None),) * axis, indexes)
        _COMBINERS[self._op][0].at(array, key, values)

    def __repr__(self) -> str:
        return f"<Indexed {self.dtype} {self.shape} on axis {self.axis} of {self._parts[0].shape}>"


def _check_op(op: str, dtype: np.dtype[Any]) -> None:
    if op not in _COMBINERS:
        raise ValueError(f'op must be "sum", "min", "max" or None, not {op!r}')
    if dtype.kind not in _COMBINERS[op][1] and dtype.type.__module__ != "ml_dtypes":
        raise ValueError(f"op {op!r} is not defined for {dtype}")


def _checked(indexes: ArrayLike, length: int, axis: int) -> NDArray[np.intp]:
    if hasattr(indexes, "mask") and np.ma.is_masked(indexes):
        raise IndexError("some indexes are masked; pass indexes.compressed() or indexes.filled()")
    given = np.asarray(indexes)
    if given.ndim != 1:
        raise IndexError(f"indexes must be 1-D, but have shape {given.shape}")
    if given.dtype.kind == "b":
        if len(given) != length:
            raise IndexError(f"the mask has {len(given)} entries, but axis {axis} has {length}")
        given = np.flatnonzero(given)
    if len(given):
        if given.dtype.kind not in "iu":
            raise IndexError(f"indexes must be integers or a mask, not {given.dtype}")
        for extreme in (int(given.min()), int(given.max())):
            if not -length <= extreme < length:
                raise IndexError(f"index {extreme} is outside axis {axis}, of length {length}")
    positions = given.astype(np.intp)
    positions[positions < 0] += length
    positions.flags.writeable = False
    return positions
