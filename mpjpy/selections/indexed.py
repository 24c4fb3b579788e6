"""A selection of an array by an index list along one axis."""

import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mpjpy.memory.meaning import is_plain_array, without_empty_mask
from mpjpy.selections._indexing import CheckedSelection
from mpjpy.selections.devices import DeviceArray, device_array
from mpjpy.selections.host_arrays import array_or_device, as_array
from mpjpy.selections.struct_selections import StructSelection, is_structs, select_structs

Op = Literal["sum", "min", "max"] | None
WriteOp = Op | Literal["totals"]
"""With "totals", values replace the old ones, and those for one element are all equal."""

_COMBINERS: dict[str, np.ufunc] = {"sum": np.add, "min": np.minimum, "max": np.maximum}
_WHERE = "the array of Indexed"


class Indexed(CheckedSelection):
    """A selection of `array` by indexes along one axis, as a payload or a destination.

    `indexes` are 1-D integers, negative from the end, or a mask of the axis's length. They are
    copied and checked here, once, so keep the object if you use it again. As a payload it is
    gathered with no temporary. As a destination it scatters: the last write to an element wins,
    or, with `op` "sum", "min" or "max", every one is combined into the array. A sum of short floats
    is rounded once. If a sum of integers does not fit, it raises OverflowError and adds nothing.
    """

    __slots__ = ("_given",)

    def _view_of(self, array: Any) -> NDArray[Any] | DeviceArray:
        """Return a view of anything but a plain array, and take the subclass that suits it."""
        self._given: Any = None
        if type(self) is Indexed and is_structs(array):
            self.__class__, self._given = IndexedStructs, select_structs(array, _WHERE)
            array = self._given.in_place()
        view = array_or_device(without_empty_mask(array), _WHERE)
        if isinstance(view, np.ndarray):
            return view.view()
        if type(self) is Indexed:
            self.__class__, self._given = IndexedOnDevice, array
        return view

    def __getstate__(self) -> tuple[None, dict[str, Any]]:
        return None, {name: getattr(self, name, None) for name in ("_parts", "_op", "_given")}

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

    __slots__ = ()


class IndexedOnDevice(Indexed):
    """An `Indexed` of a device array. It is a subclass so that the CPU's kernels skip it."""

    __slots__ = ()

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
        structs: StructSelection = value._given
        return structs._replace(key=(*(slice(None),) * value.axis, value.indexes))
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
    selection = Indexed.__new__(IndexedOnDevice if type(array) is DeviceArray else Indexed)
    selection._op, selection._parts = None, (array, positions, axis)
    return selection
