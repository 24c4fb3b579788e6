"""The classes that users have taught mpjpy to send."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import numpy as np

_T = TypeVar("_T")
_BUILT_IN = (type(None), bool, int, float, complex, str, bytes, list, tuple, dict, np.ndarray)


class Codec(NamedTuple):
    cls: type
    name: str
    encode: Callable[[Any], Any]
    decode: Callable[[Any], Any]


BY_CLASS: dict[type, Codec] = {}
BY_NAME: dict[str, Codec] = {}


def register(
    cls: type[_T], name: str, encode: Callable[[_T], Any], decode: Callable[[Any], _T]
) -> None:
    """Let instances of exactly `cls` be payloads.

    `encode` turns an instance into any other payload, and `decode` turns that back. Sender and
    receiver must both register `name`; nothing is imported on a message's word. Registering a
    class again, or one of the same qualified name as a notebook does, replaces its functions.
    """
    if not isinstance(cls, type) or cls in _BUILT_IN:
        raise ValueError(f"cls must be a class that is not already a payload, not {cls!r}")
    if not isinstance(name, str) or not name or name.startswith("mpjpy."):
        raise ValueError(f'name must be a non-empty str that does not start "mpjpy.", not {name!r}')
    if not callable(encode) or not callable(decode):
        raise ValueError("encode and decode must be functions of one argument")
    taken = BY_NAME.get(name)
    if taken and _qualified(taken.cls) != _qualified(cls):
        raise ValueError(f"the name {name!r} already belongs to {_qualified(taken.cls)}")
    BY_CLASS[cls] = BY_NAME[name] = Codec(cls, name, encode, decode)


def _qualified(cls: type) -> str:
    return f"{cls.__module__}.{cls.__qualname__}"
