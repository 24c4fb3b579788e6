"""Ops that are called from Python: a ufunc on each leaf, or a function on whole payloads."""

from collections import Counter
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from mpjpy.codec import deliver, leaves_of, map_leaves
from mpjpy.collectives.even_parts import even_edge
from mpjpy.collectives.paths import Path, in_words
from mpjpy.collectives.subclasses import with_all_items
from mpjpy.memory.meaning import check_assigned, without_empty_mask
from mpjpy.selections import Indexed, device_array

Function = Callable[[Any, Any], Any]

_NUMBERS = (bool, int, float, complex)
_LIKE_PYTHONS = "?bBhHiIlLqQefdFD"  # the dtypes whose values a Python number holds exactly
_WHOLE = (list, tuple, set, frozenset, Counter, str, bytes)
_PROTOCOLS = ("__array_interface__", "__cuda_array_interface__", "__dlpack__")


def applied(function: Function, lower: Any, higher: Any) -> Any:
    """Return a ufunc's result for two leaves, in their dtype unless that would lose some of it."""
    result = function(_native(lower), _native(higher))
    if _are_alike(result, lower, higher) and result.dtype.kind != "O":
        return result
    check_assigned(result, "the result of op")
    result = in_type_of_operands(result, lower, higher)
    if np.shape(result) != np.shape(higher):
        raise ValueError(
            f"op must return the shape {np.shape(higher)}, but gave {np.shape(result)}"
        )
    if type(result) in _NUMBERS:
        return result
    if np.asarray(result).dtype.hasobject:
        raise ValueError(f"op must return numbers, but gave {result!r:.60}")
    return np.asarray(result)


def applied_to_each(
    function: Function, paths: list[Path], lower: list[Any], higher: list[Any]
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


def _are_alike(result: Any, lower: Any, higher: Any) -> bool:
    return (
        type(result) is type(lower) is type(higher) is np.ndarray
        and result.dtype is lower.dtype is higher.dtype
        and result.shape == higher.shape
        and result.dtype.isbuiltin == 1  # which is native
    )


def _is_numpys(value: Any) -> bool:
    return type(value) is np.ndarray or (
        isinstance(value, np.generic) and type(value) is value.dtype.type
    )


def in_type_of_operands(result: Any, lower: Any, higher: Any) -> Any:
    """Return an elementwise result in the dtype of its operands, if that can hold it.

    Any other result is returned as it is.
    """
    if _are_alike(result, lower, higher):
        return result
    if not all(type(each) in _NUMBERS or _is_numpys(each) for each in (result, lower, higher)):
        return result
    models = [each for each in (higher, lower) if type(each) not in _NUMBERS]
    if not models:
        is_number = _is_numpys(result) and not result.shape and result.dtype.char in _LIKE_PYTHONS
        return result.item() if is_number else result
    model = models[0]
    if np.shape(result) != model.shape or model.dtype != models[-1].dtype:
        return result
    if type(result) in _NUMBERS:
        if model.dtype.kind in "SUmM" or model.dtype.names:
            return result
        try:
            # Beside a scalar or a 0-d array, NumPy 1 would widen to Python's own 64 bits.
            result = np.asarray(result, np.result_type(np.empty(0, model.dtype), result))
        except OverflowError:
            return result
    array = np.asarray(result)
    is_text = model.dtype.kind in "SU"  # NumPy would spell numbers out
    if np.can_cast(array.dtype, model.dtype) and is_text == (array.dtype.kind in "SU"):
        array = array.astype(model.dtype.newbyteorder("="), copy=False)
    return array if type(model) is np.ndarray else array[()]


def _native(value: Any) -> Any:
    """NumPy's loops for other strides or byte orders may round differently."""
    if type(value) in _NUMBERS:
        return value
    return np.asarray(value, None if value.dtype.isnative else value.dtype.newbyteorder("="), "C")


def in_form_of(given: Any, is_scalar: bool, value: Any, out: Any) -> Any:
    """Return the result `value` as the kind of thing that was `given`, or in `out`."""
    if type(value) in _NUMBERS and type(given) in _NUMBERS and out is None:
        return value
    value = _native(np.asarray(value))
    if out is not None:
        return deliver(value, out)
    return value[()] if is_scalar else value.copy()  # it may be the caller's own array


def is_array(value: Any) -> bool:
    """Tell whether `value` is an array of some library, or other memory that travels as one."""
    if isinstance(value, np.generic | bytes):
        return False
    if isinstance(value, Indexed) or any(hasattr(value, name) for name in _PROTOCOLS):
        return True
    try:
        memoryview(value).release()
    except TypeError:
        return device_array(value, "the array") is not None
    return True


def is_one_object(value: Any) -> bool:
    """Tell whether one of mpi4py's ops takes `value` whole, as it does in mpi4py.

    Numbers and arrays go element by element, and so do dicts, which mpi4py cannot add.
    """
    if isinstance(value, _WHOLE):
        return True
    return not (type(value) in _NUMBERS or isinstance(value, dict | np.generic) or is_array(value))


def for_an_array(result: Any) -> Any:
    """Return a result in the form in which it can be written into an array."""
    result = without_empty_mask(result)
    return (
        np.asarray(result, order="C") if type(result) in _NUMBERS or _is_numpys(result) else result
    )


def share_of(result: Any, rank: int, size: int) -> Any:
    """Return this rank's part of each array in `result`, or of a sequence that has none."""
    if isinstance(result, list | tuple | str | bytes) and not _holds_arrays(result):
        return _part(result, rank, size)
    cut = partial(_part_of_array, rank=rank, size=size)
    return map_leaves(cut, result, "the result", with_all_items)


def _holds_arrays(value: Any) -> bool:
    return any(isinstance(leaf, np.ndarray) for leaf in leaves_of(value, "the result"))


def _part_of_array(value: Any, rank: int, size: int) -> Any:
    if isinstance(value, np.ndarray) and value.ndim:
        return _part(value, rank, size).copy()
    raise ValueError(
        f"reduce_scatter cuts along axis 0, but the result has {value!r:.60} in place of an array "
        "with one; use allreduce"
    )


def _part(sequence: Any, rank: int, size: int) -> Any:
    length = len(sequence)
    return sequence[even_edge(length, size, rank) : even_edge(length, size, rank + 1)]
