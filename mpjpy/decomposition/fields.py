"""Checks the local arrays, or *fields*, that a program passes to a plan or a checkpoint."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.codec import assign
from mpjpy.comm import Comm
from mpjpy.errors import Error, ShapeMismatchError, TypeMismatchError, UnsupportedTypeError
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
Keys = tuple[Any, ...] | None
"""The keys of the fields, if those came as one dict."""
FIRST_AXES = (
    ". A selection applies to a field's first axes; if components come first, pass "
    "np.moveaxis(field, 0, -1), which is a view and copies nothing"
)


def check_comm(comm: object) -> None:
    """Refuse anything but a Comm. The likely mistake is a communicator of mpi4py."""
    if not isinstance(comm, Comm):
        raise TypeError(f"comm must be an mpjpy.Comm, not {comm!r}; see Comm.of")


def checked_fields(fields: Sequence[Any], leading: tuple[int, ...], keys: Keys) -> list[Field]:
    """Return `fields` as writable arrays whose shapes start with `leading`."""
    if not fields:
        raise ValueError("expected at least one field, but got none")
    only = fields[0] if len(fields) == 1 and keys is None else None
    if isinstance(only, list | tuple) and only and all(hasattr(item, "shape") for item in only):
        raise UnsupportedTypeError(
            f"fields[0] is a {type(only).__name__} of arrays; pass each field as an argument "
            "of its own, as in *fields, or pass one dict"
        )
    named = zip(keys or range(len(fields)), fields, strict=True)
    return [checked_field(field, leading, f"fields[{key!r}]") for key, field in named]


def checked_transfer(
    arrays: Sequence[Any], leading: tuple[int, ...], result: tuple[int, ...], keys: Keys
) -> list[Field]:
    """Check the fields that a step only reads, and then the `out` of each.

    A field's shape starts with `leading`, and in that of its `out` the `result` takes their place.
    """
    fields, outs = [], []
    for number, place in enumerate([f"[{key!r}]" for key in keys] if keys else [""]):
        field = checked_source(arrays[number], leading, f"field{place}")
        out = checked_field(arrays[len(arrays) // 2 + number], (), f"out{place}")
        shape = result + field.shape[len(leading) :]
        if out.shape != shape:
            cure = reordering(out.shape, shape, "out")
            raise ShapeMismatchError(f"out{place} has shape {out.shape}; expected {shape}{cure}")
        if out.dtype.newbyteorder("=") != field.dtype.newbyteorder("="):
            raise TypeMismatchError(
                f"out{place} is {out.dtype}; expected the field's {field.dtype}"
            )
        fields.append(field)
        outs.append(out)
    return fields + outs


def outs_by_key(fields: dict[Any, Any], out: Any) -> list[Any]:
    """Return the `out` of each of a dict of `fields`."""
    if not isinstance(out, dict):
        raise TypeMismatchError(f"out is a {type(out).__name__}; expected a dict like the fields")
    if out.keys() != fields.keys():
        raise ShapeMismatchError(f"out has the keys {list(out)}; expected {list(fields)}")
    return [out[key] for key in fields]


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
