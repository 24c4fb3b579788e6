"""Operations on trees: values in nested dicts, lists and tuples, such as a payload or an `out`.

Here only those three exact types are containers, as in a decoded message. The walk that visits
every leaf is compiled: see tree_walk.pxi.
"""

import copy
from collections.abc import Collection, Iterable
from typing import Any

from mpjpy.errors import ShapeMismatchError

KeyPath = tuple[Any, ...]
"""The keys and indexes that lead from the root of a tree to one of its values."""


def child_keys(value: Any) -> Collection[Any] | None:
    """Return the keys of a dict or the indexes of a list or tuple. A leaf gives None."""
    if type(value) is dict:
        return value.keys()
    return range(len(value)) if type(value) in (list, tuple) else None


def path_text(root: str, path: Iterable[Any]) -> str:
    """Name a value inside a tree as Python would index it: `payload["a"][2]`."""
    return root + "".join(f'["{key}"]' if type(key) is str else f"[{key!r}]" for key in path)


def item_at(out: Any, path: KeyPath) -> Any:
    """Return what `out` has at `path`, or None if it has None anywhere on the way there."""
    for depth, key in enumerate(path):
        if out is None:
            break
        if key not in (child_keys(out) or ()):
            where = path_text("out", path[:depth])
            raise ShapeMismatchError(f"{where} must be a container that has the item {key!r}")
        out = out[key]
    return out


def key_paths(tree: Any, places: Iterable[tuple[int, ...]]) -> list[KeyPath]:
    """Return the path of each value, given its position in each container around it."""
    paths, keys_of = [], {}
    for positions in places:
        item, keys = tree, []
        for position in positions:
            if id(item) not in keys_of:
                keys_of[id(item)] = list(child_keys(item) or ())
            keys.append(keys_of[id(item)][position])
            item = item[keys[-1]]
        paths.append(tuple(keys))
    return paths


def replaced(tree: Any, items: dict[KeyPath, Any], in_place: bool = False) -> Any:
    """Return `tree` with other items at those paths. A path that leads through None is ignored.

    The containers on the paths are copied. With `in_place`, a dict or list is changed instead, so
    that other references to it see the new items. If it lies on several paths, only the first
    changes it in place.
    """
    return _replaced(tree, items, {} if in_place else None)


def _replaced(value: Any, items: dict[KeyPath, Any], changed: dict[int, Any] | None) -> Any:
    """`changed` has the containers that were changed in place, by id. None means to copy all."""
    if () in items:
        return items[()]
    if value is None:
        return None
    by_key: dict[Any, dict[KeyPath, Any]] = {}
    for path, item in items.items():
        by_key.setdefault(path[0], {})[path[1:]] = item
    new = {key: _replaced(value[key], below, changed) for key, below in by_key.items()}
    new = {key: item for key, item in new.items() if item is not value[key]}
    if not new:
        return value
    if type(value) is tuple:
        return tuple(new.get(index, item) for index, item in enumerate(value))
    if changed is None or id(value) in changed:
        value = copy.copy(value)
    else:
        changed[id(value)] = value
    for key, item in new.items():
        value[key] = item
    return value
