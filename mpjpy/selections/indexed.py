"""A selection of an array by an index list along one axis."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, NDArray

from mpjpy.memory.meaning import is_plain_array, without_empty_mask
from mpjpy.selections.devices import DeviceArray, device_array
from mpjpy.selections.host_arrays import array_or_device, as_array, fetched
from mpjpy.selections.struct_selections import StructSelection, is_structs, select_structs

Op = Literal["sum", "min", "max"] | None
WriteOp = Op | Literal["totals"]
"""With "totals", values replace the old ones, and those for one element are all equal."""

_COMBINERS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_KINDS = {"sum": "biufcm", "min": "biufmM", "max": "biufmM"}


class Indexed:
    """A selection of `array` by indexes along one axis, as a payload or a destination.

    `indexes` are 1-D integers, negative from the end, or a mask of the axis's length. They are
    copied and checked here, once, so keep the object if you use it again. As a payload it is
    gathered with no temporary. As a destination it scatters: the last write to an element wins,
    or, with `op` "sum", "min" or "max", every one is combined into the array. A sum of short floats
    is rounded once. If a sum of integers does not fit, it raises OverflowError and adds nothing.
    """

    __slots__ = ("_op", "_parts")

    def __new__(cls, array: Any = None, *arguments: Any, **options: Any) -> "Indexed":
        if cls is Indexed and type(array) is not np.ndarray:
            if is_structs(array):
                return super().__new__(IndexedStructs)
            if device_array(array, "the array of Indexed") is not None:
                return super().__new__(IndexedOnDevice)
        return super().__new__(cls)

    def __init__(
        self,
        array: Any,
        indexes: ArrayLike,
        axis: int = 0,
        op: Op = None,
    ) -> None:
        # A view of our own, so that reshaping the caller's array in place cannot void the check.
        view: Any = array_or_device(without_empty_mask(array), "the array of Indexed")
        view = view.view() if isinstance(view, np.ndarray) else view
        axis = operator.index(axis)
        if not -view.ndim <= axis < view.ndim:
            raise IndexError(f"axis {axis} does not exist in an array of shape {view.shape}")
        axis %= view.ndim
        if op is not None:
            check_op(op, view.dtype)
        self._op = op
        self._parts: tuple[Any, NDArray[np.intp], int] = (
            view,
            _checked(indexes, view.shape[axis], axis),
            axis,
        )

    # For inspect.signature and help, which would show the arguments of __new__.
    __new__.__wrapped__ = __init__  # type: ignore[attr-defined]

    @property
    def array(self) -> Any:
        """A NumPy view of the whole array, or the device array that was given."""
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
    def op(self) -> Op:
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
        dtype: np.dtype[Any] = self._parts[0].dtype
        return dtype

    def __repr__(self) -> str:
        return f"<Indexed {self.dtype} {self.shape} on axis {self.axis} of {self._parts[0].shape}>"


class IndexedStructs(Indexed):
    """An `Indexed` of structs. It is a subclass so that the codec's path for arrays skips it."""

    __slots__ = ("_structs",)

    def __init__(self, array: Any, *arguments: Any, **options: Any) -> None:
        structs = select_structs(array, "the array of Indexed")
        super().__init__(structs.in_place(), *arguments, **options)
        self._structs = structs._replace(key=(*(slice(None),) * self.axis, self.indexes))


class IndexedOnDevice(Indexed):
    """An `Indexed` of a device array. It is a subclass so that the CPU's kernels skip it."""

    __slots__ = ("_given",)

    def __init__(self, array: Any, *arguments: Any, **options: Any) -> None:
        super().__init__(array, *arguments, **options)
        self._given = array

    @property
    def array(self) -> Any:
        return self._given


parts_of = operator.attrgetter("_parts")
"""Returns the (array, indexes, axis) of an Indexed, with no views made."""


def on_device(value: Any, where: str) -> DeviceArray | None:
    """Return what `value` selects in a device's memory, or None if it is something else."""
    if type(value) is IndexedOnDevice:
        array: DeviceArray = value._parts[0]
        return array.indexed(*value._parts[1:])
    return device_array(value, where)


def writer(
    target: NDArray[Any] | DeviceArray | Indexed, values: NDArray[Any], op: WriteOp
) -> Callable[[], object]:
    """Return a function that writes host `values` to a `target` of their form, by `op`.

    The function either runs no Python code, so that no signal can interrupt it, or may be repeated.
    """
    needs_order, op = op is None, None if op == "totals" else op
    if isinstance(target, np.ndarray):
        if op is None:
            return partial(target.__setitem__, ..., values)
        return partial(_COMBINERS[op], target, values, out=target)
    if isinstance(target, DeviceArray):
        if op is None:
            return partial(target.upload, values)
        target = already_checked(target, np.arange(len(target), dtype=np.intp), 0)
    array, indexes, axis = target._parts
    before: Any = (slice(None),) * axis
    if op is None:
        if needs_order or isinstance(array, DeviceArray):
            indexes, values = last_writes(indexes, axis, values)
        if isinstance(array, DeviceArray):
            return partial(array.indexed(indexes, axis).upload, values)
        return partial(array.__setitem__, (*before, indexes), values)
    if not isinstance(array, DeviceArray):
        return partial(_COMBINERS[op].at, array, (*before, indexes), values)
    # A device writes in no order, so the values are combined on the host.
    positions, places = np.unique(indexes, return_inverse=True)
    cells = array.indexed(positions, axis)
    merged = cells.download()
    writer(already_checked(merged, places, axis), values, op)()
    return partial(cells.upload, merged)


def last_writes(
    indexes: NDArray[np.intp], axis: int, values: NDArray[Any]
) -> tuple[NDArray[np.intp], NDArray[Any]]:
    """Keep the last value for each index. Neither NumPy nor a device promises an order."""
    positions, from_end = np.unique(indexes[::-1], return_index=True)
    if len(positions) == len(indexes):
        return indexes, values
    return positions, values.take(len(indexes) - 1 - from_end, axis)


def structs_in(value: Any, where: str) -> StructSelection | None:
    """Return the structs that `value` selects, or None if it is something else."""
    if isinstance(value, IndexedStructs):
        return value._structs
    return select_structs(value, where) if is_structs(value) else None


def as_selection(value: Any, where: str) -> NDArray[Any] | Indexed:
    """Return what a message holds of `value`, in host memory.

    That is a view where possible. Device memory is copied, and so are some structs, as `Records`.
    """
    if is_plain_array(value):
        plain: NDArray[Any] = value
        return plain
    if (array := on_device(value, where)) is not None:
        return array.download()
    structs = structs_in(value, where)
    if structs is None:
        return value if isinstance(value, Indexed) else as_array(value, where)
    if not structs.is_direct:
        return structs.copied(where)
    if not isinstance(value, Indexed):
        return structs.in_place()
    return already_checked(*value._parts)


def already_checked(
    array: NDArray[Any] | DeviceArray, positions: NDArray[np.intp], axis: int
) -> Indexed:
    """Return an Indexed over `positions`, which the caller has checked and will not change."""
    selection = object.__new__(IndexedOnDevice if type(array) is DeviceArray else Indexed)
    selection._op, selection._parts = None, (array, positions, axis)
    return selection


def check_op(op: str, dtype: np.dtype[Any]) -> None:
    """Refuse an `op` that received values of `dtype` cannot be combined with."""
    if not isinstance(op, str) or op not in _COMBINERS:
        raise ValueError(f'op must be "sum", "min", "max" or None, not {op!r}')
    if dtype.kind not in _KINDS[op] and dtype.type.__module__ != "ml_dtypes":
        raise ValueError(f"op {op!r} is not defined for {dtype}")


def host_indexes(indexes: Any, where: str) -> Any:
    """Return `indexes`, copied to the host if they lie on a device. None may be masked."""
    if hasattr(indexes, "mask") and np.ma.is_masked(indexes):
        raise IndexError(
            f"some of {where} are masked; to leave those out, pass `value.filled(False)` for "
            "booleans, or `np.ma.compressed(value)` for positions"
        )
    array = device_array(indexes, where)
    if array is None:
        return fetched(indexes, where)
    copy = array.download()
    if copy.dtype != np.int8 or not array.memory.compares_to_int8:
        return copy
    if not np.isin(copy, (0, 1)).all():
        raise IndexError(f"{where} are int8 on a device, and so a mask, but are not all 0 or 1")
    return copy.astype(bool)


def _checked(indexes: ArrayLike, length: int, axis: int) -> NDArray[np.intp]:
    if type(indexes) is not np.ndarray and not isinstance(indexes, list):
        indexes = host_indexes(indexes, "indexes")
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
