"""The attributes of subclasses of list, tuple and dict, in a reduction that goes leaf by leaf.

Only items are reduced. So an attribute may repeat the item of its name, or be a label such as a
text, but any other would keep this rank's own value in the result.
"""

import copy
import enum
import functools
import os
from types import FunctionType, NoneType
from typing import Any

import numpy as np

from mpjpy.codec import leaves_of
from mpjpy.errors import LimitError, UnsupportedTypeError

_LABELS = (NoneType, str, bytes, os.PathLike, enum.Enum, np.dtype, type, FunctionType)
_ABOUT_THE_TYPE = (
    "_metadata",
    "__orig_class__",
)  # of PyTorch's state_dict, and of typing's Generic


def _attributes(container: Any) -> dict[str, Any]:
    """Return those in its `__dict__` and its `__slots__`."""
    if getattr(container, "__dict__", None) is container:
        return {}
    state: Any = object.__getstate__(container)
    own, slots = state if type(state) is tuple else (state, None)
    return {**(own or {}), **(slots or {})}


def _is_cached(container: Any, name: str) -> bool:
    return isinstance(getattr(type(container), name, None), functools.cached_property)


def _repeats_an_item(container: Any, name: str, value: Any) -> bool:
    return isinstance(container, dict) and name in container and container[name] is value


def _is_label(value: Any, labels: tuple[type, ...]) -> bool:
    try:
        leaves = leaves_of(value, "an attribute")
    except LimitError:
        return False
    return all(
        _is_label(list(leaf), labels)
        if isinstance(leaf, set | frozenset)
        else isinstance(leaf, labels)
        for leaf in leaves
    )


def check_attributes(container: Any) -> None:
    """Refuse a container that has data outside its items."""
    for name, value in _attributes(container).items():
        labels = (*_LABELS, bool) if name.startswith("_") else _LABELS  # such as `_frozen`
        if not (
            name in _ABOUT_THE_TYPE
            or _is_cached(container, name)
            or _repeats_an_item(container, name, value)
            or _is_label(value, labels)
        ):
            base = next(cls for cls in (dict, list, tuple) if isinstance(container, cls)).__name__
            raise UnsupportedTypeError(
                f"only the items of a {type(container).__name__} are reduced, so its attribute "
                f"{name!r} would keep this rank's value; make it an item, or pass `{base}(value)`"
            )


def store_items(container: Any, items: dict[Any, Any]) -> None:
    """Set those items, and the attributes that repeat them. Forget what was computed from any."""
    attributes = _attributes(container)
    repeated = [name for name, old in attributes.items() if _repeats_an_item(container, name, old)]
    for key, item in items.items():
        container[key] = item
    for name in repeated:
        object.__setattr__(container, name, container[name])
    for name in attributes:
        if _is_cached(container, name):
            del container.__dict__[name]


def with_items(model: Any, items: dict[Any, Any]) -> Any:
    """Return a copy of `model` with those items, by key or index, in place of its own."""
    if isinstance(model, tuple):
        result = _new_tuple(type(model), [items.get(index, old) for index, old in enumerate(model)])
        for name, value in _attributes(model).items():
            if not _is_cached(model, name):
                object.__setattr__(result, name, value)
        return result
    result = copy.copy(model)
    if getattr(model, "__dict__", None) is model:
        object.__setattr__(result, "__dict__", result)
    store_items(result, items)
    return result


def with_all_items(model: Any, plain: dict[Any, Any] | list[Any] | tuple[Any, ...]) -> Any:
    """Return a copy of `model` with the items of `plain`."""
    return with_items(model, plain if isinstance(plain, dict) else dict(enumerate(plain)))


def _new_tuple(cls: type[tuple[Any, ...]], items: list[Any]) -> Any:
    try:
        return tuple.__new__(cls, items)  # the class's own constructor may take any arguments
    except TypeError:  # a class that is written in C, such as os.terminal_size
        return cls(items)
