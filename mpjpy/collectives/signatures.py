"""What the ranks of a collective compare, and the error when they differ."""

from collections.abc import Sequence
from typing import Any

import msgpack
import numpy as np

from mpjpy.engine import name_ranks
from mpjpy.errors import CollectiveMismatchError
from mpjpy.wire import wire_type

Accounts = dict[str, list[int]]
_SHOWN = 8


def _type_name(dtype: np.dtype[Any]) -> str:
    element = wire_type(dtype)
    # NumPy's names for these show the processor's byte order, or the padding of its longdouble.
    local = dtype.names is not None or dtype.type in (np.str_, np.longdouble, np.clongdouble)
    return str(msgpack.unpackb(element.description, unicode_errors="replace") if local else element)


def _words(part: Any) -> str:
    return _type_name(part) if isinstance(part, np.dtype) else str(part)


def summary(value: Any) -> str:
    """Return an array's dtype and shape, or what a container holds."""
    if isinstance(value, np.ndarray):
        return f"{_type_name(value.dtype)} {value.shape}"
    if isinstance(value, dict):
        return f"a dict with the keys {list(value)!r:.200}"
    if isinstance(value, list | tuple):
        return f"a {type(value).__name__} of {len(value)} items"
    return f"a value of type {type(value).__name__}"


def in_words(signature: Sequence[Any]) -> str:
    """Return a call's arguments as text. "root=" names the next one."""
    return ", ".join(map(_words, signature)).replace("=, ", "=")


def merge_accounts(lower: Accounts, higher: Accounts) -> Accounts:
    return {text: lower.get(text, []) + higher.get(text, []) for text in lower | higher}


def disagreement(accounts: Accounts) -> CollectiveMismatchError:
    by_rank = sorted((sorted(ranks), text) for text, ranks in accounts.items())
    said = [f"{name_ranks(ranks)} called {text}" for ranks, text in by_rank]
    more = f"; and {len(said) - _SHOWN} more" if len(said) > _SHOWN else ""
    return CollectiveMismatchError(
        f"the ranks did not make the same collective call: {'; '.join(said[:_SHOWN])}{more}"
    )
