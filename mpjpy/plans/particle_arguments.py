"""Checks the arguments of a Domain's calls and of its Ghosts, and words their errors."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from mpjpy.collectives import in_words
from mpjpy.decomposition.boxes import DomainGeometry, checked_numbers
from mpjpy.decomposition.fields import (
    Array,
    Field,
    check_fixed_size,
    checked_fields,
    checked_transfer,
)
from mpjpy.errors import LimitError, ShapeMismatchError, TypeMismatchError, UnsupportedTypeError
from mpjpy.plans.step import Step
from mpjpy.selections import as_array, check_op, fetched

MOST_IMAGES = 10**6
"""How many periods a box and its cutoff may span."""


def checked_positions(x: Any, ndim: int) -> Array:
    """Return native float32 or float64 of shape (n, ndim). Integers become float64."""
    array = _host_array(x, "x")
    if array.shape == (0,):
        array = array.reshape(0, ndim)
    if array.shape[1:] != (ndim,):
        cure = "; for one axis, pass x[:, None]" * (ndim == array.ndim == 1)
        cure += "; pass x.T, which is a view" * (array.ndim == 2 and len(array) == ndim)
        raise ShapeMismatchError(
            f"x has shape {array.shape}; expected (n, {ndim}), a row for each particle{cure}"
        )
    if array.dtype.kind in "iu":
        return array.astype(np.float64)
    if array.dtype.type not in (np.float32, np.float64):
        raise TypeMismatchError(f"x is {array.dtype}; expected positions in float32 or float64")
    return array.astype(array.dtype.type, copy=False)


def checked_rows(given: Any, count: int, where: str) -> Array:
    """Return an array with a row for each of `count` particles."""
    if isinstance(given, dict):
        raise UnsupportedTypeError(f"{where} is a dict; pass each of its arrays as an argument")
    array = _host_array(given, where)
    if array.shape[:1] != (count,):
        raise ShapeMismatchError(
            f"{where} has shape {array.shape}; expected {count} rows, one for each position"
        )
    check_fixed_size(array, where)
    return array


def _host_array(given: Any, where: str) -> Array:
    if isinstance(given, list | tuple):
        return np.array(given)
    return as_array(fetched(given, where), where)


def check_positions_out(out: Any) -> None:
    """Refuse an `out` in which the ghosts' positions could not be shifted."""
    if type(out) is not np.ndarray or not out.dtype.isnative:
        raise TypeMismatchError(
            "out must be a plain NumPy array in this processor's byte order; "
            "for other memory on the host, pass np.asarray(out)"
        )


def checked_ghost_fields(step: Step, fields: Sequence[Any], own: int, total: int) -> list[Field]:
    """Return the arrays of a step: either extended ones, or own rows and then the `out` of each."""
    if len(fields) > len(step.keys or [None]):
        return checked_transfer(fields, (own,), (total,), step.keys)
    arrays = checked_fields(fields, (total,), step.keys)
    for array in arrays if step.op else ():
        check_op(step.op or "", array.dtype)
    return arrays


def checked_cutoff(cutoff: Any, ndim: int) -> float | tuple[float, ...]:
    """Return one number if all axes have the same."""
    cutoffs = checked_numbers("cutoff", cutoff, ndim)
    if min(cutoffs) < 0:
        raise ValueError(f"cutoff must be 0 or more, but is {cutoff!r}")
    return cutoffs[0] if len(set(cutoffs)) == 1 else cutoffs


def too_many_images(images: float) -> ValueError:
    return ValueError(
        f"the cutoff spans {images:.3g} periodic images of the domain, and the limit is "
        f"{MOST_IMAGES:,}; check that it is in the unit of the domain's lengths"
    )


def check_room_for_images(count: float) -> None:
    """Refuse at once a search that would run out of memory only after it has filled all."""
    try:
        np.empty(min(int(count), sys.maxsize), np.intp)
    except (MemoryError, ValueError):
        raise LimitError(
            f"this rank's particles have {count:.3g} or more periodic images within the cutoff, "
            "and there is no memory for so many"
        ) from None


def migration_in_words(geometry: DomainGeometry, arrays: Sequence[Array]) -> str:
    """Return what the ranks of a `migrate` must agree on."""
    rows = [f"{in_words([array.dtype])} ({in_words(['n', *array.shape[1:]])})" for array in arrays]
    return f"{', '.join(rows)}, on {geometry.signature}"


def no_owner(geometry: DomainGeometry, x: Array, row: int, axis: int) -> ValueError:
    if not np.isfinite(x[row, axis]):
        return ValueError(f"row {row} of x, {x[row].tolist()}, is not finite")
    low, high = geometry.edges[axis][[0, -1]].tolist()
    return ValueError(
        f"row {row} of x, {x[row].tolist()}, lies past a wall: axis {axis} is not periodic, and "
        f"spans {low} to {high}"
    )


def not_migrated(geometry: DomainGeometry, x: Array, row: int) -> ValueError:
    return ValueError(
        f"row {row} of x, {x[row].tolist()}, lies outside this rank's box, from "
        f"{list(geometry.low)} to {list(geometry.high)}; call migrate before ghosts"
    )
