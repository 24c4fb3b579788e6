"""Values that are neither plain arrays nor containers: structs, device arrays, other buffers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.codec import struct_encoding
from mpjpy.codec.registry import codec_for
from mpjpy.errors import Error, UnsupportedTypeError
from mpjpy.selections import (
    DeviceArray,
    Indexed,
    as_array,
    as_destination,
    check_writable,
    device_array,
    on_device,
    parts_of,
    structs_in,
)

_NOTHING = np.empty(0)
_BUILT_IN = (int, float, complex, str, bytes, list, tuple, dict)
ADDRESS_ATTRIBUTES = ("__array_interface__", "__cuda_array_interface__", "__dlpack__")


def as_payload(value: Any, where: str) -> Any:
    """Return the array or records that are sent for `value`, or raise UnsupportedTypeError."""
    if isinstance(value, struct_encoding.CANDIDATES):
        return struct_encoding.sendable(value, where)
    if (selection := on_device(value, where)) is not None:
        return selection.download()
    if isinstance(value, _BUILT_IN):
        raise UnsupportedTypeError(
            f"{where} is a {type(value).__name__}, a subclass of a built-in type; convert it"
        )
    return as_array(value, where)


def as_out(
    out: Any, where: str
) -> tuple[NDArray[Any], NDArray[np.intp] | None, int, DeviceArray | Indexed | None] | None:
    """Return an OutTarget's (array, indexes, axis, deferred), or None if `out` needs staging."""
    is_indexed = isinstance(out, Indexed)
    array, indexes, axis = parts_of(out) if is_indexed else (out, None, -1)
    if (structs := structs_in(out, where)) is not None:
        check_writable(structs.whole, where)
        if not structs.is_direct:
            return None
        return array if is_indexed else structs.in_place(), indexes, axis, None
    if (device := device_array(array, where)) is not None:
        check_writable(device, where)
        form = np.broadcast_to(np.empty((), device.dtype), device.shape)
        return form, indexes, axis, out if is_indexed else device
    try:
        return as_destination(out, where), None, -1, None
    except UnsupportedTypeError as error:
        raise UnsupportedTypeError(f"{error}; or put None where you want a new value") from None


def is_handle_class(cls: type) -> bool:
    """Tell whether it is a class of mpjpy that holds an address, which pickle must not take."""
    return any(
        str(getattr(base, "__module__", "")).startswith("mpjpy.") and not issubclass(base, Error)
        for base in cls.__mro__
    )


def memory_behind(value: Any) -> NDArray[Any] | None:
    """Return an array that covers the host memory of `value`, or None if that cannot be found."""
    if codec := codec_for(type(value)):  # a masked array has more memory than its elements
        return value if isinstance(value, np.ndarray) and not codec.is_standard else None
    if structs := structs_in(value, "a struct"):
        return None if structs.layout.references else structs.whole
    if on_device(value, "an array") is not None:
        return _NOTHING  # it is read before a call sends, and written after it has received
    try:
        return as_array(value.array if isinstance(value, Indexed) else value, "an array")
    except UnsupportedTypeError:
        return None
