"""Compares the `out` of a new receive with that of an interrupted one."""

from typing import Any

import numpy as np

from mpjpy.codec.trees import child_keys
from mpjpy.selections import Indexed


def is_same_destination(one: Any, other: Any) -> bool:
    """Tell whether two `out` are alike, and name the same arrays or the same selections of them."""
    if type(one) is not type(other):
        return False
    if (keys := child_keys(one)) is not None:
        return keys == child_keys(other) and all(
            is_same_destination(one[k], other[k]) for k in keys
        )
    if isinstance(one, np.ndarray):
        return bool(one.__array_interface__ == other.__array_interface__)
    if isinstance(one, Indexed) and (one.axis, one.op) == (other.axis, other.op):
        return is_same_destination(one.array, other.array) and (
            np.array_equal(one.indexes, other.indexes)
        )
    return one is other
