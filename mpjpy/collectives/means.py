"""Means of integers. Their sums are kept in doubles, which are exact up to 2**21 ranks."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import TypeMismatchError


def in_halves(integers: NDArray[Any]) -> NDArray[np.complex128]:
    """Return the upper and lower 32 bits of 64-bit integers, as the parts of complex numbers."""
    halves = np.empty(integers.shape, np.complex128)
    halves.real, halves.imag = integers >> 32, integers & 0xFFFFFFFF
    return halves


def as_floats(total: NDArray[Any], count: int) -> NDArray[np.float64]:
    """Return the mean, given the sum of so many doubles, or of so many pairs of halves."""
    return np.asarray((total.real * 2.0**32 + total.imag if total.itemsize > 8 else total) / count)


def as_integers(total: NDArray[Any], count: int, dtype: np.dtype[Any]) -> NDArray[Any]:
    """Like `as_floats`, but exact; or raise if that is not possible."""
    flat = total.reshape(-1)
    mean, rest = np.divmod(flat.real.astype(np.int64), count)
    if total.itemsize > 8:
        lower, rest = np.divmod((rest << 32) + flat.imag.astype(np.int64), count)
        mean = (mean << 32) + lower
    if rest.any():
        floats = as_floats(total, count)
        raise not_whole(floats, floats.flat[rest.argmax()], dtype)
    integers: NDArray[Any] = mean.astype(dtype).reshape(total.shape)
    return integers


def not_whole(mean: NDArray[Any], example: float, dtype: np.dtype[Any]) -> TypeMismatchError:
    error = TypeMismatchError(
        f"out is {dtype}, which cannot hold the mean {example} exactly; give it a float64 array "
        'or None there, or reduce counters with "max". The result is in this error\'s .payload.'
    )
    error.payload = mean
    return error
