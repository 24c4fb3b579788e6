"""Adds values into arrays whose dtype is too narrow: integers would wrap, short floats round."""

import functools
import sys
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.selections.devices import DeviceArray
from mpjpy.selections.indexed import Indexed, WriteOp, parts_of

Target = NDArray[Any] | DeviceArray | Indexed
Write = tuple[Target, NDArray[Any], WriteOp]
"""A destination, host values of its shape and dtype, and the op that combines the two."""

_MOST_CELLS_PER_VALUE = 16  # up to here, a table of the cells in their span is cheaper than a sort


def kind_of(dtype: np.dtype[Any]) -> str:
    """Like `dtype.kind`, which says nothing of ml_dtypes' types."""
    if dtype.type.__module__ != "ml_dtypes":
        return dtype.kind
    return "f" if "float" in dtype.name else "c" if "complex" in dtype.name else "i"


@functools.lru_cache(64)
def largest(dtype: np.dtype[Any]) -> int:
    """Return the largest value of an integer or timedelta64 dtype."""
    return int(_limits(dtype).max)


def _limits(dtype: np.dtype[Any]) -> Any:
    if dtype.kind in "ium":
        return np.iinfo(np.int64 if dtype.kind == "m" else dtype.type)
    return sys.modules["ml_dtypes"].iinfo(dtype)


def estimates(integers: NDArray[Any]) -> NDArray[np.float64]:
    """Return integers or timedeltas as floats, whose sums show an overflow. NaT becomes NaN."""
    floats = integers.astype(np.float64)
    if integers.dtype.kind == "m":
        floats[np.isnat(integers)] = np.nan
    return floats


def magnitude(integers: NDArray[Any]) -> float:
    """Return the largest absolute value of integers or timedeltas, or 0 if there is none."""
    if integers.dtype.kind in "iu":
        return max(float(integers.max(initial=0)), -float(integers.min(initial=0)))
    return float(np.fmax.reduce(np.abs(estimates(integers)), axis=None, initial=0))


def _ticks(values: NDArray[Any]) -> NDArray[Any]:
    """View native timedeltas as int64. NumPy 2.6 refuses to let their own sums wrap."""
    return values.view(np.int64) if values.dtype.kind == "m" else values


def add_times(lower: NDArray[Any], higher: NDArray[Any], out: NDArray[Any]) -> None:
    """Add native timedeltas, and let a sum wrap, as it does for integers."""
    missing = np.isnat(lower) | np.isnat(higher)
    np.add(_ticks(lower), _ticks(higher), out=_ticks(out))
    out[missing] = "NaT"


def has_wrapped(totals: NDArray[Any], estimate: NDArray[np.float64]) -> NDArray[np.bool_]:
    """Tell which totals have left their dtype, given the same computation in float64.

    Wrapping moves a total by the dtype's whole range, which is far more than rounding does.
    """
    limits = _limits(totals.dtype)
    wrapped = np.abs(estimate - totals.astype(np.float64)) > float(limits.max - limits.min) / 2
    if totals.dtype.kind == "m":  # the lowest int64 is NaT
        wrapped = wrapped | (np.isnat(totals) & ~np.isnan(estimate))
    return np.asarray(wrapped)


def with_totals(writes: list[Write]) -> list[Write]:
    """Replace the sums of integers and short floats in `writes` by writes of each cell's total.

    Nothing is written yet. A short float is then rounded once. An integer total that does not fit
    raises OverflowError. Destinations may overlap, and a cell's values are added in their order.
    """
    groups: dict[tuple[int, np.dtype[Any]], list[int]] = {}
    for number, (target, values, op) in enumerate(writes):
        if op == "sum" and _needs_totals(values.dtype) and values.size:
            array = _parts(target)[0]
            memory = id(array.memory) if isinstance(array, DeviceArray) else 0
            groups.setdefault((memory, array.dtype), []).append(number)
    changed = list(writes)
    for numbers in groups.values():
        targets = [writes[number][0] for number in numbers]
        before = _joined(list(map(_read, targets)))
        added = _joined([writes[number][1] for number in numbers])
        if _may_wrap(added.dtype) and _surely_fits(before, added):
            continue
        with np.errstate(all="ignore"):
            totals = _totals(_cells(list(map(_addresses, targets)), added.itemsize), before, added)
        for number, target in zip(numbers, targets, strict=True):
            size = writes[number][1].size
            own, totals = totals[:size].reshape(target.shape), totals[size:]
            changed[number] = target, own.astype(target.dtype), "totals"
    return changed


def cell_numbers(targets: list[Any], fields: dict[int, int]) -> NDArray[np.intp]:
    """Number the elements of `targets` from 0, giving one number to those that are the same cell.

    `fields` has a number for the id of each view. Views of different fields share no cell here,
    since a plan may be run on other fields later.
    """
    addresses = list(map(_addresses, targets))
    owners = np.repeat([fields[id(_parts(each)[0])] for each in targets], list(map(len, addresses)))
    keys = (
        _cells(addresses, targets[0].dtype.itemsize).astype(np.int64) * (owners.max() + 1) + owners
    )
    cells: NDArray[np.intp] = np.unique(keys, return_inverse=True)[1]
    return cells


@functools.lru_cache(64)
def _needs_totals(dtype: np.dtype[Any]) -> bool:
    return _may_wrap(dtype) or _wider(dtype) is not None


def _may_wrap(dtype: np.dtype[Any]) -> bool:
    return kind_of(dtype) in "ium"


def _wider(dtype: np.dtype[Any]) -> type | None:
    """Return the type that short floats are added in, or None for any other dtype."""
    kind = kind_of(dtype)
    if kind == "f" and dtype.itemsize < 4:
        return np.float32
    return np.complex64 if kind == "c" and dtype.itemsize < 8 else None


def _surely_fits(before: NDArray[Any], added: NDArray[Any]) -> bool:
    """Tell whether no cell could overflow even if it got every value."""
    bound = magnitude(before) + len(added) * magnitude(added)
    return bound * (1 + 1e-9) < largest(added.dtype)


def _cells(addresses: list[NDArray[np.int64]], itemsize: int) -> NDArray[np.intp]:
    """Return small numbers that are equal where the addresses are."""
    joined = np.concatenate(addresses)
    cells: NDArray[Any] = (joined - joined.min()) // itemsize
    if (span := cells.max() + 1) > _MOST_CELLS_PER_VALUE * len(cells):
        return np.unique(cells, return_inverse=True)[1]
    numbers = np.empty(span, np.min_scalar_type(len(cells)))
    numbers[cells] = np.arange(len(cells), dtype=numbers.dtype)
    return np.asarray(numbers[cells], np.intp)


def _totals(cells: NDArray[np.intp], before: NDArray[Any], added: NDArray[Any]) -> NDArray[Any]:
    """Return for each value that is `added` the total of its cell."""
    dtype = added.dtype
    totals = np.zeros(cells.max() + 1, _wider(dtype) or dtype)
    totals[cells] = before.astype(totals.dtype, copy=False)
    terms = added.astype(totals.dtype, copy=False)
    np.add.at(_ticks(totals), cells, _ticks(terms))
    totals = totals[cells]
    if _may_wrap(dtype):
        estimate = estimates(before) + np.bincount(cells, estimates(added))[cells]
        if dtype.kind == "m":
            totals[np.isnan(estimate)] = "NaT"
        wrapped = has_wrapped(totals, estimate)
        if wrapped.any():
            raise OverflowError(
                f"the sum in one cell, {estimate[wrapped.argmax()]:.15g}, does not fit in "
                f"{dtype.name}, so nothing was added; use a wider dtype"
            )
    return totals.astype(dtype, copy=False)


def _joined(arrays: list[NDArray[Any]]) -> NDArray[Any]:
    """Return the elements of all `arrays` as one vector, in native byte order."""
    return np.concatenate(arrays, axis=None, dtype=arrays[0].dtype.newbyteorder("="))


def _parts(target: Target) -> tuple[Any, NDArray[np.intp] | None, int]:
    return parts_of(target) if isinstance(target, Indexed) else (target, None, -1)


def _read(target: Target) -> NDArray[Any]:
    array, indexes, axis = _parts(target)
    if isinstance(array, DeviceArray):
        return (array if indexes is None else array.indexed(indexes, axis)).download()
    values: NDArray[Any] = array if indexes is None else array[(*(slice(None),) * axis, indexes)]
    return values


def _addresses(target: Target) -> NDArray[np.int64]:
    """Return where each element lies: in the host's memory, or in its device's allocation."""
    array, indexes, indexed_axis = _parts(target)
    start = array.offset if isinstance(array, DeviceArray) else array.ctypes.data
    addresses = np.array([start], np.int64)
    for axis, (length, stride) in enumerate(zip(array.shape, array.strides, strict=True)):
        positions: Any = indexes if axis == indexed_axis else np.arange(length)
        addresses = np.add.outer(addresses, np.multiply(positions, stride)).ravel()
    return addresses
