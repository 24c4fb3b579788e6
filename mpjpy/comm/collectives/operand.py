"""One rank's input to a reduction: checked, put in one form, and turned back afterwards."""

import functools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from mpjpy.codec import prepare
from mpjpy.comm.collectives.base import deliver
from mpjpy.comm.collectives.operators import LOCATED, LOGICAL, named
from mpjpy.memory.meaning import check_assigned, is_plain_array
from mpjpy.selections import Indexed, as_array, on_device

Op = str | Callable[[Any, Any], Any]
_Plan = tuple[tuple[Hashable, ...], Callable[..., Any]]
_NUMBERS = {
    bool: np.dtype("?"),
    int: np.dtype("i8"),
    float: np.dtype("f8"),
    complex: np.dtype("c16"),
}
_SMALL = 1 << 16


def small_plan(op: Op, dtype: np.dtype[Any], shape: tuple[int, ...]) -> _Plan | None:
    """Return the signature and the combiner, if such an array needs no conversion and is small."""
    return None if dtype.metadata else _small_plan(op, dtype, shape)  # the cache ignores metadata


@functools.lru_cache(maxsize=256)
def _small_plan(op: str, dtype: np.dtype[Any], shape: tuple[int, ...]) -> _Plan | None:
    if op not in ("sum", "prod", "min", "max") or dtype.kind not in "iuf" or not dtype.isnative:
        return None
    if not shape or math.prod(shape) * dtype.itemsize > _SMALL:
        return None
    return ("op=", op, dtype, shape), named(op, dtype).arrays


class Operand:
    """`value` is a Python number, or a native array of at least one axis.

    A `large` one is reduced block by block, and any other whole, by `combine`.
    """

    __slots__ = ("combine", "large", "located", "out", "scalar", "shape", "signature", "value")

    def __init__(self, given: Any, op: Op, rank: int, out: Any) -> None:
        self.out, self.large = out, False
        self.located = type(op) is str and op in LOCATED
        self.combine: Callable[..., Any]
        self.signature: tuple[Hashable, ...]
        self.shape: tuple[int, ...] | None = None
        prepare(out)
        if not isinstance(op, str) and not callable(op):
            raise ValueError(f"op must be a name or a function of two arrays, not {op!r}")
        if type(given) in _NUMBERS:
            self.scalar = False
            self._from_number(given, op, rank)
        elif type(given) is np.float64 and isinstance(op, str):
            # As in `x.max() if x.size else -inf`, where the ranks differ only in the wrapper.
            self.scalar = True
            self._from_number(float(given), op, rank)
        else:
            self._from_array(given, op, rank)

    def _from_number(self, number: Any, op: Op, rank: int) -> None:
        if isinstance(op, str):
            self.combine = named(op, _NUMBERS[type(number)]).numbers
        else:
            self.combine = _checked_number(op)
        self.signature = ("op=", op if isinstance(op, str) else "a function", "a number")
        self.value: Any = type(number)(bool(number)) if op in LOGICAL else number
        if self.located:
            self.value = (number, rank)

    def _from_array(self, given: Any, op: Op, rank: int) -> None:
        self.scalar = isinstance(given, np.generic)
        if is_plain_array(given):
            array = given
        elif type(given) is Indexed:
            array = given.array.take(given.indexes, given.axis)
        elif self.scalar and type(given) is given.dtype.type and given.dtype.names is None:
            array = np.asarray(given)
        elif (selection := on_device(given, "the array to reduce")) is not None:
            array = selection.download()
        else:
            array = as_array(given, "the array to reduce")
        dtype = array.dtype
        # NumPy's loops round differently by layout, so this must lie as the peers' copies do.
        if not (dtype.isnative and (flags := array.flags).c_contiguous and flags.aligned):
            array = array.astype(dtype := dtype.newbyteorder("="), order="C")
        self.shape = shape = array.shape
        if not shape:
            array = array.reshape(1)  # NumPy turns the results of 0-d arrays into scalars
        if isinstance(op, str):
            self.combine = named(op, dtype).arrays
            self.signature = ("op=", op, dtype, shape)
            # Blocks travel as plain bytes, and processors pad a long double differently.
            self.large = array.nbytes > _SMALL and dtype.char not in "gG"
            if op in LOGICAL:
                array = (array != 0).astype(dtype)
            elif self.located:
                pairs = np.empty(array.shape, [("value", dtype), ("rank", np.int32)])
                pairs["value"], pairs["rank"] = array, rank
                array = pairs
        else:
            self.combine = _checked(op, dtype, shape)
            self.signature = ("op=", "a function", dtype, shape)
        self.value = array

    def result(self, value: Any) -> Any:
        """Give `value` the form of the input, in `out` if there is one."""
        if self.shape is None:
            return self._number(value) if self.scalar or self.out is not None else value
        if value is self.value:  # one rank, or the first of a scan
            value = value.copy()
        if not self.shape:
            value = value.reshape(())
        if self.located:
            value = (value["value"].copy(), value["rank"].copy())
        if self.scalar and self.out is None:
            return tuple(part[()] for part in value) if self.located else value[()]
        return deliver(value, self.out)

    def _number(self, value: Any) -> Any:
        number, rank = value if self.located else (value, 0)
        if self.out is None:
            number = np.complex128(number) if type(number) is complex else np.float64(number)
            return (number, np.int32(rank)) if self.located else number
        number = np.asarray(number, _NUMBERS[type(number)])
        return deliver((number, np.asarray(rank, np.int32)) if self.located else number, self.out)


def _checked_number(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def combine(lower: Any, higher: Any) -> Any:
        result = function(lower, higher)
        check_assigned(result, "the result of op")
        if isinstance(result, np.generic | np.ndarray) and not result.shape:
            result = result.item()
        if type(result) not in _NUMBERS:
            raise ValueError(f"op must return a number for two numbers, but gave {result!r:.60}")
        return result

    return combine


def _checked(
    function: Callable[[Any, Any], Any], dtype: np.dtype[Any], shape: tuple[int, ...]
) -> Callable[[Any, Any], Any]:
    def combine(lower: Any, higher: Any) -> Any:
        # Copies, since the function may work in place and one of these may be the caller's array.
        result = function(lower.reshape(shape).copy(), higher.reshape(shape).copy())
        check_assigned(result, "the result of op")
        result = np.asarray(result)
        if result.shape != shape:
            raise ValueError(f"op must return the shape {shape}, but gave {result.shape}")
        return result.astype(dtype, casting="same_kind", copy=False).reshape(lower.shape)

    return combine
