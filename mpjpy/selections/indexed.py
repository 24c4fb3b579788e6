"""A selection of an array by an index list along one axis."""

import operator
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpjpy.selections.arrays import as_array
from mpjpy.selections.structs import StructSelection, is_structs, select_structs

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

    def __new__(cls, array: Any = None, *arguments: Any, **options: Any) -> "Indexed":
        structs = cls is Indexed and type(array) is not np.ndarray and is_structs(array)
        return super().__new__(IndexedStructs if structs else cls)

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


class IndexedStructs(Indexed):
    """An `Indexed` of structs. A class of its own keeps it off the short route of arrays."""

    __slots__ = ("_structs",)

    def __init__(self, array: Any, *arguments: Any, **options: Any) -> None:
        structs = select_structs(array, "the array of Indexed")
        super().__init__(structs.in_place(), *arguments, **options)
        self._structs = structs._replace(key=(*(slice(None),) * self.axis, self.indexes))


def structs_in(value: Any, where: str) -> StructSelection | None:
    """Return the structs that `value` selects, or None if it is something else."""
    if isinstance(value, IndexedStructs):
        return value._structs
    return select_structs(value, where) if is_structs(value) else None


def as_selection(value: Any, where: str) -> NDArray[Any] | Indexed:
    """Return what a message holds of `value`: a view, or for some structs a copy, as `Records`."""
    structs = structs_in(value, where)
    if structs is None:
        return value if isinstance(value, Indexed) else as_array(value, where)
    if not structs.is_direct:
        return structs.copied(where)
    if not isinstance(value, Indexed):
        return structs.in_place()
    return already_checked(*value._parts)


def already_checked(array: NDArray[Any], positions: NDArray[np.intp], axis: int) -> Indexed:
    """Return an Indexed over `positions`, which the caller has checked and will not change."""
    selection = Indexed.__new__(Indexed)
    selection._op, selection._parts = None, (array, positions, axis)
    return selection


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
