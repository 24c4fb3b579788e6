"""The classes that users have taught mpjpy to send."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

from mpjpy.memory import presets
from mpjpy.memory.descriptions import description_of
from mpjpy.memory.layouts import AGGREGATES
from mpjpy.memory.structs import Struct

_T = TypeVar("_T")
_BUILT_IN = (type(None), bool, int, float, complex, str, bytes, list, tuple, dict, np.ndarray)


class Codec(NamedTuple):
    cls: type
    name: str
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


BY_CLASS: dict[type, Codec] = {}
BY_NAME: dict[str, Codec] = {}
STRUCT_CLASSES: dict[str, Any] = {f"mpjpy.{n}": getattr(presets, n) for n in presets.__all__}
STRUCT_NAMES: dict[Any, str] = {cls.ctype: name for name, cls in STRUCT_CLASSES.items()}


def register(
    cls: type[_T],
    name: str,
    encode: Callable[[_T], Any] | None = None,
    decode: Callable[[Any], _T] | None = None,
) -> None:
    """Let instances of exactly `cls` be payloads.

    `encode` turns an instance into any other payload, and `decode` turns that back. Sender and
    receiver must both register `name`; nothing is imported on a message's word. Registering a
    class again, or one of the same qualified name as a notebook does, replaces its functions.

    A `Struct` or a `ctypes.Structure` needs no functions. It then arrives as its class, also in
    an array, where the receiver has registered `name`, and as NumPy records elsewhere.
    """
    if not isinstance(cls, type) or cls in _BUILT_IN:
        raise ValueError(f"cls must be a class that is not already a payload, not {cls!r}")
    if not isinstance(name, str) or not name or name.startswith("mpjpy."):
        raise ValueError(f'name must be a non-empty str that does not start "mpjpy.", not {name!r}')
    if encode is None and decode is None and issubclass(cls, (Struct, *AGGREGATES)):
        ctype = getattr(cls, "ctype", cls)
        _ = description_of(ctype).form  # which refuses a struct that cannot travel
        _check_free(name, STRUCT_CLASSES.get(name), cls)
        STRUCT_CLASSES[name], STRUCT_NAMES[ctype] = cls, name
        return
    if not callable(encode) or not callable(decode):
        raise ValueError("encode and decode must be functions of one argument")
    _check_free(name, BY_NAME[name].cls if name in BY_NAME else None, cls)
    BY_CLASS[cls] = BY_NAME[name] = Codec(cls, name, encode, decode)


def _check_free(name: str, holder: type | None, cls: type) -> None:
    if holder is not None and _qualified(holder) != _qualified(cls):
        raise ValueError(f"the name {name!r} already belongs to {_qualified(holder)}")


def _qualified(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
