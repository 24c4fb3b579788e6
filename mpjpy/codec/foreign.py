"""Finds the host memory behind a value that is neither a plain array nor a container."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.codec.registry import codec_for
from mpjpy.errors import UnsupportedTypeError
from mpjpy.selections import Indexed, as_array, on_device, structs_in

_NOTHING = np.empty(0)


def memory_behind(value: Any) -> NDArray[Any] | None:
    """Return an array that covers it, or None if it is hidden in another object."""
    if codec := codec_for(type(value)):  # a masked array has more memory than its elements
        return value if isinstance(value, np.ndarray) and not codec.is_standard else None
    if structs := structs_in(value, "a struct"):
        return None if structs.description.references else structs.whole
    if on_device(value, "an array") is not None:
        return _NOTHING  # it is read before a call sends, and written after it has received
    try:
        return as_array(value.array if isinstance(value, Indexed) else value, "an array")
    except UnsupportedTypeError:
        return None
