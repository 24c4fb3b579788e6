"""Checks the arguments of a plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.comm import Comm
from mpjpy.errors import ShapeMismatchError, UnsupportedTypeError
from mpjpy.memory.meaning import is_plain_array
from mpjpy.selections import DeviceArray, as_destination, check_writable, device_array

Array = NDArray[Any]
Field = Array | DeviceArray


def check_comm(comm: object) -> None:
    """Refuse mpi4py's communicator, which is the likely mistake, by name."""
    if not isinstance(comm, Comm):
        raise TypeError(f"comm must be an mpjpy.Comm, not {comm!r}; see Comm.from_mpi")


def checked_fields(fields: Sequence[Any], leading: tuple[int, ...] = ()) -> list[Field]:
    """Return `fields` as writable arrays whose shapes start with `leading`."""
    if not fields:
        raise ValueError("expected at least one field, but got none")
    arrays = []
    for number, field in enumerate(fields):
        if _is_ordinary(field, leading):
            arrays.append(field)
            continue
        where = f"fields[{number}]"
        array: Field | None = None if type(field) is np.ndarray else device_array(field, where)
        if array is None:
            array = as_destination(field, where)
        else:
            check_writable(array, where)
        check_shape(array, leading, where)
        if array.dtype.hasobject:
            raise UnsupportedTypeError(f"{where} holds Python objects; expected a fixed-size dtype")
        arrays.append(array)
    return arrays


def _is_ordinary(field: Any, leading: tuple[int, ...]) -> bool:
    """Tell quickly that `field` passes every check."""
    return (
        is_plain_array(field)
        and field.flags.writeable
        and field.ndim > 0
        and 0 not in field.strides
        and field.shape[: len(leading)] == leading
        and not field.dtype.hasobject
    )


def check_shape(array: Field, leading: tuple[int, ...], where: str) -> None:
    """Refuse an array that has no axes, or whose shape does not start with `leading`."""
    if not array.ndim:
        raise ShapeMismatchError(f"{where} is 0-d; expected an array with at least one axis")
    if array.shape[: len(leading)] != leading:
        raise ShapeMismatchError(
            f"{where} has shape {array.shape}; expected a shape that starts with {leading}"
        )
