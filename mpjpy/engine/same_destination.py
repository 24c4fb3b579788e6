"""Compares the `out` of a new receive with that of an interrupted one."""

from typing import Any

import numpy as np

from mpjpy.codec import map_leaves
from mpjpy.selections import Indexed


def is_same_destination(one: Any, other: Any) -> bool:
    """Tell whether two `out` are alike, and name the same arrays or the same selections of them."""
    return bool(map_leaves(_identity, one, "out") == map_leaves(_identity, other, "out"))


def _identity(leaf: Any) -> object:
    if isinstance(leaf, np.ndarray):
        return type(leaf), leaf.__array_interface__
    if isinstance(leaf, Indexed):
        return leaf.axis, leaf.op, _identity(leaf.array), np.asarray(leaf.indexes).tolist()
    return id(leaf)
