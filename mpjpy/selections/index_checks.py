"""The checks of an `Indexed`'s rarer arguments, and the errors that _indexing.pyx raises."""

from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.selections.devices import device_array
from mpjpy.selections.host_arrays import fetched

_KINDS = {"sum": "biufcm", "min": "biufmM", "max": "biufmM"}


def check_op(op: str, dtype: np.dtype[Any]) -> None:
    """Refuse an `op` that received values of `dtype` cannot be combined with."""
    if not isinstance(op, str) or op not in _KINDS:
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


def as_integers(indexes: Any, length: int, axis: int) -> NDArray[Any]:
    """Return a mask or other `indexes` as a 1-D array of integers, which may be out of range."""
    if type(indexes) is not np.ndarray and not isinstance(indexes, list):
        indexes = host_indexes(indexes, "indexes")
    given = np.asarray(indexes)
    if given.ndim != 1:
        raise IndexError(f"indexes must be 1-D, but have shape {given.shape}")
    kind = given.dtype.kind
    if kind == "b":
        if len(given) != length:
            raise IndexError(f"the mask has {len(given)} entries, but axis {axis} has {length}")
        return given.nonzero()[0]
    if kind in "iu":
        return given
    if len(given):
        raise IndexError(f"indexes must be integers or a mask, not {given.dtype}")
    return np.empty(0, np.intp)


def no_such_axis(axis: int, shape: tuple[int, ...]) -> IndexError:
    return IndexError(f"axis {index(axis)} does not exist in an array of shape {shape}")


def outside_axis(indexes: NDArray[Any], length: int, axis: int) -> IndexError:
    lowest = int(indexes.min())
    wrong = int(indexes.max()) if -length <= lowest < length else lowest
    return IndexError(f"index {wrong} is outside axis {axis}, of length {length}")
