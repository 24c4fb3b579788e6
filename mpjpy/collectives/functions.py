"""Applies a user's function as the op of a reduction."""

from collections.abc import Callable
from typing import Any

import numpy as np

from mpjpy.codec import deliver
from mpjpy.collectives.paths import Path, in_words
from mpjpy.memory.meaning import check_assigned

_NUMBERS = (bool, int, float, complex)


def applied(function: Callable[[Any, Any], Any], lower: Any, higher: Any) -> Any:
    """Return `function(lower, higher)`, in their dtype unless that would lose some of it."""
    result = function(_own(lower), _own(higher))
    check_assigned(result, "the result of op")
    if type(lower) in _NUMBERS and type(higher) in _NUMBERS:
        if isinstance(result, np.generic | np.ndarray) and not result.shape:
            result = result.item()
        if type(result) not in _NUMBERS:
            raise ValueError(f"op must return a number for two numbers, but gave {result!r:.60}")
        return result
    like = np.asarray(lower if type(higher) in _NUMBERS else higher)
    if type(result) in _NUMBERS:
        result = np.asarray(result, np.result_type(like, result))
    result = np.asarray(result)
    if result.shape != like.shape:
        raise ValueError(f"op must return the shape {like.shape}, but gave {result.shape}")
    if result.dtype.hasobject:
        raise ValueError(f"op must return numbers, but gave {result!r:.60}")
    return (
        result.astype(like.dtype, copy=False) if np.can_cast(result.dtype, like.dtype) else result
    )


def applied_to_each(
    function: Callable[[Any, Any], Any], paths: list[Path], lower: list[Any], higher: list[Any]
) -> list[Any]:
    """Like `applied`, for the leaves of two containers."""
    results = []
    for path, *pair in zip(paths, lower, higher, strict=True):
        try:
            results.append(applied(function, *pair))
        except Exception as error:
            error.add_note(f"op was applied to the leaf at {in_words(path)}")
            raise
    return results


def _own(value: Any) -> Any:
    """Return a copy, since the function may work in place and this may be the caller's array."""
    if type(value) in _NUMBERS:
        return value
    return np.array(value, value.dtype.newbyteorder("="), order="C")


def in_form_of(given: Any, is_scalar: bool, value: Any, out: Any) -> Any:
    """Return the result `value` as the kind of thing that was `given`, or in `out`."""
    if type(value) in _NUMBERS and type(given) in _NUMBERS and out is None:
        return value
    value = _own(np.asarray(value))
    return value[()] if is_scalar and out is None else deliver(value, out)
