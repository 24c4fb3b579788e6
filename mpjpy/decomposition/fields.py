"""Checks the local arrays, or *fields*, that a program passes to a plan or a checkpoint."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.codec import assign
from mpjpy.comm import Comm
from mpjpy.errors import Error, ShapeMismatchError, UnsupportedTypeError
from mpjpy.selections import (
    DeviceArray,
    Indexed,
    as_array,
    as_destination,
    check_writable,
    device_array,
    fetched,
    reordering,
)

Array = NDArray[Any]
Field = Array | DeviceArray
FIRST_AXES = (
    ". A selection applies to a field's first axes; if components come first, pass "
    "np.moveaxis(field, 0, -1), which is a view and copies nothing"
)


def check_comm(comm: object) -> None:
    """Refuse anything but a Comm. The likely mistake is a communicator of mpi4py."""
    if not isinstance(comm, Comm):
        raise TypeError(f"comm must be an mpjpy.Comm, not {comm!r}; see Comm.of")


def checked_fields(fields: Sequence[Any], leading: tuple[int, ...] = ()) -> list[Field]:
    """Return `fields` as writable arrays whose shapes start with `leading`."""
    if not fields:
        raise ValueError("expected at least one field, but got none")
    if len(fields) == 1 and isinstance(only := fields[0], list | tuple | dict):
        items, spread = (only.values(), ".values()") if isinstance(only, dict) else (only, "")
        if items and all(hasattr(item, "shape") for item in items):
            raise UnsupportedTypeError(
                f"fields[0] is a {type(only).__name__} of arrays; pass each field as an argument "
                f"of its own, as in *fields{spread}"
            )
    return [checked_field(field, leading, f"fields[{n}]") for n, field in enumerate(fields)]


def checked_field(field: Any, leading: tuple[int, ...], where: str) -> Field:
    """Return `field` as a writable array whose shape starts with `leading`."""
    array = None if type(field) is np.ndarray else device_array(field, where)
    if array is None:
        return _checked_shape_and_dtype(as_destination(field, where), leading, where)
    check_writable(array, where)
    return _checked_shape_and_dtype(array, leading, where)


def checked_source(field: Any, leading: tuple[int, ...], where: str) -> Field:
    """Like `checked_field`, for a field that is only read. It may return a copy on the host."""
    return _checked_shape_and_dtype(as_array(fetched(field, where), where), leading, where)


def with_halos_of(out: Any, local: Array, own: tuple[slice, ...]) -> Array:
    """Return the `own` cells of `local` inside the halos of `out`, or `local` on a mismatch."""
    if isinstance(out, Indexed) and out.op is not None:
        return local
    try:
        merged: Array = assign(out, np.empty_like(local))
    except Error:
        return local
    merged[own] = local[own]
    return merged


def _checked_shape_and_dtype(array: Field, leading: tuple[int, ...], where: str) -> Field:
    check_shape(array, leading, where)
    check_fixed_size(array, where)
    return array


def check_fixed_size(array: Field, where: str) -> None:
    """Refuse Python objects and strings of variable length, even where pickle is allowed."""
    if array.dtype.hasobject:
        raise UnsupportedTypeError(f"{where} holds Python objects; expected a fixed-size dtype")


def check_shape(array: Field, leading: tuple[int, ...], where: str) -> None:
    """Refuse an array that has no axes, or whose shape does not start with `leading`."""
    if not array.ndim:
        raise ShapeMismatchError(f"{where} is 0-d; expected an array with at least one axis")
    if array.shape[: len(leading)] != leading:
        raise ShapeMismatchError(
            f"{where} has shape {array.shape}; expected a shape that starts with {leading}"
            + reordering(array.shape, leading, "field")
        )
