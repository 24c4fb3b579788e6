"""One rank's input to a reduction: checked, put in one form, and turned back afterwards."""

from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

from mpjpy.buffer import prepare
from mpjpy.comm.collectives.base import deliver
from mpjpy.comm.collectives.operators import LOCATED, LOGICAL, named
from mpjpy.selections import Indexed, as_array

Op = str | Callable[[Any, Any], Any]
_NUMBERS = {
    bool: np.dtype("?"),
    int: np.dtype("i8"),
    float: np.dtype("f8"),
    complex: np.dtype("c16"),
}
_SMALL = 1 << 16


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
            self._from_number(given, op, rank)
        else:
            self._from_array(given, op, rank)

    def _from_number(self, number: Any, op: Op, rank: int) -> None:
        self.combine = named(op, _NUMBERS[type(number)]).numbers if isinstance(op, str) else op
        self.signature = ("op=", op if isinstance(op, str) else "a function", "a Python number")
        self.value: Any = type(number)(bool(number)) if op in LOGICAL else number
        if self.located:
            self.value = (number, rank)

    def _from_array(self, given: Any, op: Op, rank: int) -> None:
        self.scalar = isinstance(given, np.generic)
        if type(given) is np.ndarray:
            array = given
        elif type(given) is Indexed:
            array = given.array.take(given.indexes, given.axis)
        else:
            array = np.asarray(given) if self.scalar else as_array(given, "the array to reduce")
        dtype = array.dtype
        if not dtype.isnative:
            array = array.astype(dtype := dtype.newbyteorder("="))
        self.shape = shape = array.shape
        if not shape:
            array = array.reshape(1)  # NumPy turns the results of 0-d arrays into scalars
        if isinstance(op, str):
            self.combine = named(op, dtype).arrays
            self.signature = ("op=", op, dtype, shape)
            self.large = array.nbytes > _SMALL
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
            return value if self.out is None else deliver(np.asarray(value), self.out)
        if value is self.value:  # one rank, or the first of a scan
            value = value.copy()
        elif not value.flags.c_contiguous:
            value = np.ascontiguousarray(value)
        if not self.shape:
            value = value.reshape(())
        if self.located:
            value = (value["value"].copy(), value["rank"].copy())
        if self.scalar and self.out is None:
            return tuple(part[()] for part in value) if self.located else value[()]
        return deliver(value, self.out)


def _checked(
    function: Callable[[Any, Any], Any], dtype: np.dtype[Any], shape: tuple[int, ...]
) -> Callable[[Any, Any], Any]:
    def combine(lower: Any, higher: Any) -> Any:
        # Copies, since the function may work in place and one of these may be the caller's array.
        result = np.asarray(function(lower.reshape(shape).copy(), higher.reshape(shape).copy()))
        if result.shape != shape:
            raise ValueError(f"op must return the shape {shape}, but gave {result.shape}")
        return result.astype(dtype, casting="same_kind", copy=False).reshape(lower.shape)

    return combine
