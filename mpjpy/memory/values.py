"""Checks the values that are assigned to a struct's scalar and array members."""

from operator import index
from typing import Any

import numpy as np
from numpy.typing import NDArray


def converted(value: Any, dtype: np.dtype[Any], where: str) -> NDArray[Any]:
    """Return `value` as an array of `dtype`, where C would silently cut it."""
    base = dtype.base
    if base.kind in "iu":
        # As objects, so that integers on both sides of 2**63 stay exact.
        array = np.asarray(value, object)
        least, most = np.iinfo(base).min, np.iinfo(base).max
        for item in array.flat:
            if not hasattr(item, "__index__"):
                raise TypeError(f"{where} takes integers, not {item!r}")
            if not least <= index(item) <= most:
                raise OverflowError(f"{where} holds {least} to {most}, not {item}")
    else:
        array = np.asarray(value.encode() if base.kind == "S" and type(value) is str else value)
        if array.dtype.kind not in {"b": "biu", "f": "biuf"}.get(base.kind, base.kind):
            raise TypeError(f"{where} takes {base}, not {value!r}")
        if base.kind in "SU" and array.itemsize > base.itemsize:
            raise ValueError(f"{where} has {base.itemsize} bytes, too few for {value!r}")
    if array.shape != dtype.shape:
        raise ValueError(f"{where} has the shape {dtype.shape}, but the value has {array.shape}")
    return array.astype(base)
