"""Tells whether a payload and a destination might share memory."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from mpjpy.buffer.registry import BY_CLASS
from mpjpy.errors import UnsupportedTypeError
from mpjpy.selections import Indexed, as_array, on_device, structs_in

_PLAIN = (type(None), bool, int, float, complex, str, bytes, np.generic)
_MOST_PAIRS = 10_000


def overlap(payload: Any, out: Any) -> bool:
    """Return False only if no array of `payload` can share memory with one of `out`."""
    sources, targets = list(_memories(payload)), list(_memories(out))
    # The pairs of one array cost no more than listing the others did.
    return (len(sources) - 1) * len(targets) > _MOST_PAIRS or any(
        source is None or target is None or np.may_share_memory(source, target)
        for source in sources
        for target in targets
    )


def _memories(value: Any) -> Iterator[Any]:
    """Yield each array in `value`, and None for memory that is hidden in another object."""
    if type(value) is np.ndarray:
        yield value
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _memories(item)
    elif type(value) not in BY_CLASS and (structs := structs_in(value, "a struct")):
        yield None if structs.travel.links else structs.whole
    elif on_device(value, "an array") is not None:
        pass  # it is read before a call sends, and written after it has received
    elif isinstance(value, Indexed):
        yield value.array
    elif not isinstance(value, _PLAIN):
        yield _viewed(value)


def _viewed(value: Any) -> Any:
    if type(value) in BY_CLASS:
        return value if isinstance(value, np.ndarray) else None
    try:
        return as_array(value, "an array")
    except UnsupportedTypeError:
        return None
