"""A cache for functions that check a user's arguments, which may hold lists and slices."""

from collections.abc import Callable
from typing import Any, TypeVar

from mpjpy.plans._plans import as_key

_Function = TypeVar("_Function", bound=Callable[..., Any])
_CACHED = 256


def cached_if_plain(function: _Function) -> _Function:
    """Keep the results of a pure `function` of positional arguments, for those that have a key."""
    results: dict[Any, Any] = {}

    def cached(*arguments: Any) -> Any:
        key = as_key(arguments)
        result = results.get(key)
        if result is None:
            result = function(*arguments)
            if len(results) >= _CACHED:
                results.clear()
            if key is not None:
                results[key] = result
        return result

    return cached  # type: ignore[return-value]
