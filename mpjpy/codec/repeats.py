"""The limit on containers that appear many times in one value.

Each occurrence of such a container is sent as a copy, so 40 levels of `v = [v, v]` stand for 2**40
lists. The count here visits each container once. It is slower than the encoder, and so runs only
for a value that has turned out to be large.
"""

from collections.abc import Collection
from typing import Any

import numpy as np

from mpjpy import settings
from mpjpy.codec.registry import codec_for
from mpjpy.errors import LimitError, UnsupportedTypeError

SECTION_WEIGHT = 100
"""The cost of one container or array, where an item or a character costs 1."""
ITEMS_BEFORE_A_CHECK = 1 << 17
"""A walk over plain containers calls `check_repeats` when it has seen this many items."""

_NUMBERS = frozenset([type(None), bool, int, float, complex])


def check_repeats(value: Any, where: str, advice: str = "") -> None:
    """Refuse `value` if the copies of what it repeats pass the limit on sections."""
    weights: dict[int, tuple[int, Any]] = {}  # with the object, which keeps its id valid
    copies = 0

    def weigh(part: Any, depth: int) -> int:
        nonlocal copies
        if id(part) in weights:
            copies += weights[id(part)][0]
            if copies > SECTION_WEIGHT * settings.MAX_SECTIONS:
                raise LimitError(
                    f"{where} holds the same containers or texts in so many places that their "
                    f"copies would count as more than {settings.MAX_SECTIONS} sections; "
                    f"{advice}raise MPJPY_MAX_SECTIONS if that is meant"
                )
            return weights[id(part)][0]
        weights[id(part)] = 0, part  # the caller refuses a cycle, and a nesting that is too deep
        items = _items(part) if depth < settings.MAX_DEPTH else ()
        weight = SECTION_WEIGHT + len(part if type(part) in (str, bytes) else items)
        for item in items:
            if type(item) not in _NUMBERS and not _is_small(item):
                weight += weigh(item, depth + 1)
        weights[id(part)] = weight, part
        return weight

    weigh(value, 0)


def _is_small(item: Any) -> bool:
    if type(item) in (str, bytes):
        return len(item) < SECTION_WEIGHT
    return isinstance(item, np.generic)


def _items(value: Any) -> Collection[Any]:
    codec = None if type(value) in (set, frozenset) else codec_for(type(value))
    if codec is not None:
        try:
            return [codec.encode(value)]
        except UnsupportedTypeError:
            return ()
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, list | tuple | set | frozenset) else ()
