"""Checks the arguments of a plan."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.comm import Comm
from mpjpy.errors import ShapeMismatchError, UnsupportedTypeError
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


def check_shape(array: Field, leading: tuple[int, ...], where: str) -> None:
    """Refuse an array that has no axes, or whose shape does not start with `leading`."""
    if not array.ndim:
        raise ShapeMismatchError(f"{where} is 0-d; expected an array with at least one axis")
    if array.shape[: len(leading)] != leading:
        raise ShapeMismatchError(
            f"{where} has shape {array.shape}; expected a shape that starts with {leading}"
        )
