"""Checks and converts the rarer arguments of buffers' methods, for _buffer.pyx."""

from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import UnsupportedTypeError
from mpjpy.selections import host_indexes
from mpjpy.wire import JAVA_DTYPES, Type


def as_integers(indexes: Any) -> NDArray[Any]:
    """Return `indexes` as a 1-D array of integers, which may be out of range."""
    given = np.asarray(host_indexes(indexes, "the indexes"))
    if given.ndim != 1:
        raise ValueError(f"expected 1-D indexes, but got the shape {given.shape}")
    if given.dtype.kind in "iu":
        return given
    if given.size:
        raise IndexError(f"expected integer indexes, but got {given.dtype}")
    return np.empty(0, np.intp)


def check_int(value: int) -> None:
    """Refuse a value that Java's int cannot hold."""
    if not -(2**31) <= index(value) < 2**31:
        raise ValueError(f"an int must be -2**31 to 2**31-1, not {value}")


def check_raw_bytes(array: NDArray[Any], where: str) -> None:
    """Refuse an array that is not one run of plain bytes."""
    if array.dtype.hasobject:
        raise ValueError(f"{where} holds references to Python objects, not plain bytes")
    if not array.flags.c_contiguous:
        raise ValueError(f"{where} must be C-contiguous, but has the strides {array.strides}")


def section_dtype(described: Any) -> np.dtype[Any] | None:
    """Return the dtype of a section that a `Type` or a dtype describes, or None for OBJECT."""
    if isinstance(described, int):
        type = Type(described)
        if type is Type.ARRAY:
            raise ValueError("an ARRAY section needs a shape; call put(array)")
        if type is Type.OTHER:
            raise ValueError("an OTHER section needs an element type; pass its dtype")
        return JAVA_DTYPES.get(type)
    try:
        if described is None:  # which NumPy would take for float64
            raise TypeError
        dtype: np.dtype[Any] = np.dtype(described)
    except TypeError:
        raise ValueError(f"expected a Type or a dtype, but got {described!r}") from None
    if dtype.subdtype is not None:
        raise UnsupportedTypeError(f"no array has the dtype {dtype}; pass {dtype.base}")
    return None if dtype.kind == "O" else dtype
