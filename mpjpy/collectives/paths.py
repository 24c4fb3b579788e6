"""The places of leaves in a container, spelled alike on every rank."""

import enum
import numbers
from typing import Any, TypeAlias

import numpy as np

Path: TypeAlias = "tuple[Path, Any] | None"
"""The path of a container and a key in it, or None for the top."""

Contents: TypeAlias = dict[str, str]
"""What lies at each path, in words."""


def _spelled(key: Any) -> str:
    """Like `repr`, but the same for keys that are equal."""
    if isinstance(key, str):
        return str.__repr__(key)
    if isinstance(key, tuple):
        return f"({', '.join(map(_spelled, key))}{',' * (len(key) == 1)})"
    if isinstance(key, frozenset):
        return f"{{{', '.join(sorted(map(_spelled, key)))}}}"
    if isinstance(key, enum.Enum) and not isinstance(key, int):
        return f"{type(key).__name__}.{key.name}"
    if isinstance(key, np.number | np.bool_ | np.bytes_):
        key = key.item()
    is_whole = isinstance(key, numbers.Integral) or (isinstance(key, float) and key.is_integer())
    return repr(int(key) if is_whole else key)


def in_words(path: Path) -> str:
    """Return the subscripts that lead there."""
    return "" if path is None else f"{in_words(path[0])}[{_spelled(path[1])}]"


def keys_by_name(given: dict[Any, Any]) -> dict[str, Any]:
    """Return the keys by texts that order them. A str is its own."""
    keys = {str.__str__(k) if isinstance(k, str) else f"\0{_spelled(k)}": k for k in given}
    if len(keys) < len(given):
        raise ValueError(
            "keys that print alike cannot be paired with another rank's; use texts or integers"
        )
    return keys


def blame(error: BaseException, path: Path) -> None:
    """Make the message of one of our errors name the place."""
    if path is not None:
        error.args = (f"at {in_words(path)}: {error}",)


def first_difference(lower: Contents | str, higher: Contents | str) -> Contents | str:
    """Return a path at which two ranks differ, or else what both have. Either may be a path."""
    if isinstance(lower, str):
        return lower
    if isinstance(higher, str):
        return higher
    return next((path for path in lower | higher if lower.get(path) != higher.get(path)), lower)
