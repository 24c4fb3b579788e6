"""Chooses a variable of an HDF5 file, a netCDF file or a frame, and finds what its result keeps."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from mpjpy.codec.trees import KeyPath
from mpjpy.files.contents import Contents, Dimensions, without_values
from mpjpy.files.packing import unpacked_attributes
from mpjpy.files.variables import Entry, Variable, Variables, name_of

# The attributes by which the CF conventions name a variable's other coordinates.
_REFERENCES = (
    "coordinates",
    "bounds",
    "climatology",
    "grid_mapping",
    "formula_terms",
    "cell_measures",
)


class Labels(NamedTuple):
    """The result's name, and the `coordinates`, `dimensions` and `attrs` that go into its file."""

    name: str = "result"
    coordinates: Mapping[str, Any] = {}
    dimensions: Dimensions | None = None
    attrs: Mapping[str, dict[str, Any]] = {}

    def contents(self, shape: tuple[int, ...]) -> Contents:
        """Return what the result's file will hold."""
        fields = {self.name: without_values(shape, np.dtype(np.float64))}
        return Contents(
            fields, {}, dict(self.coordinates), True, shape, self.dimensions or {},
            bool(self.dimensions), dict(self.attrs),
        )  # fmt: skip


def choose(variables: Variables, key: str | None) -> KeyPath:
    """Return the path that `key` names, or else that of the only array that is no coordinate."""
    entries = variables.entries()
    paths = {name_of(path): path for path in entries}
    if key is not None:
        if (path := paths.get(key) or paths.get(key.removeprefix("/"))) is None:
            known = ", ".join(paths) if any(paths) else "nothing, so leave it out"
            raise ValueError(f"it has no array {key!r}; --key can be: {known}")
        return path
    arrays = {path: entry.open() for path, entry in entries.items() if entry.shape}
    used = {each for path, array in arrays.items() for each in _referred(entries, path, array)}
    choices = [path for path in arrays if path not in used] or list(arrays)
    if not choices:
        raise ValueError("it holds no array")
    if len(choices) > 1:
        listed = ", ".join(map(name_of, choices))
        raise ValueError(f"it holds several arrays; choose one with --key: {listed}")
    return choices[0]


def _referred(entries: dict[KeyPath, Entry], path: KeyPath, variable: Variable) -> list[KeyPath]:
    """Return the coordinates that a variable names. Each is in its group, or one around that."""
    names, found = list(variable.dimensions()), []
    for attribute in _REFERENCES:
        if isinstance(text := variable.attrs.get(attribute), str):
            names += [word.removesuffix(":") for word in text.split()]
    for name in names:
        candidates = [(*path[:depth], name) for depth in reversed(range(len(path)))]
        found += [each for each in candidates if each in entries][:1]
    return [each for each in found if each != path]


def labels_of(variables: Variables, path: KeyPath) -> Labels:
    """Read the coordinates of a variable, with those that they refer to in turn."""
    entries, paths = variables.entries(), [path]
    name = path[-1] if path and isinstance(path[-1], str) and path[-1] else Labels().name
    coordinates, dimensions, attrs = {}, {}, {"": dict(variables.attrs)}
    for each in paths:
        variable, key = entries[each].open(), name if each == path else each[-1]
        paths += [
            new for new in dict.fromkeys(_referred(entries, each, variable)) if new not in paths
        ]
        attrs[key] = unpacked_attributes(variable.attrs)
        if names := variable.dimensions():
            dimensions[key] = names
        if each != path:
            value = variable.value()
            is_bytes = variable.dtype.kind == "S" and variable.dtype.itemsize > 1
            coordinates[key] = np.char.decode(value, errors="replace") if is_bytes else value
    attrs[name].pop("actual_range", None)
    return Labels(name, coordinates, dimensions or None, {k: v for k, v in attrs.items() if v})
