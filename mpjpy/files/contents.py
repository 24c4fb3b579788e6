"""What a checkpoint will hold, and the names of its arrays' axes."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from mpjpy.decomposition.fields import Array
from mpjpy.decomposition.geometry import Decomposition

Dimensions = dict[Any, tuple[str, ...]]
"""For the key of an array, the names of its first axes. Axes with one name have one length."""


@dataclass(frozen=True)
class Contents:
    """The arguments of a dump, as a format takes them.

    `fields` and `rows` have the global shapes, but no values. Unless the file `is_dict`, it holds
    one field, whose key is None.
    """

    fields: dict[Any, Array]
    rows: dict[Any, Array] = field(default_factory=dict)
    shared: dict[Any, Any] = field(default_factory=dict)
    is_dict: bool = True
    grid_shape: tuple[int, ...] = ()
    dimensions: Dimensions = field(default_factory=dict)
    has_axis_names: bool = False
    """Whether the user has named the axes. Otherwise only netCDF stores the `dimensions`."""
    attrs: dict[Any, dict[str, Any]] = field(default_factory=dict)


def without_values(shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
    return np.broadcast_to(np.empty((), dtype), shape)


def unused_name(name: str, taken: Any) -> str:
    while name in taken:
        name += "_"
    return name


def dimensions_of(
    axes: tuple[str, ...] | None,
    grid: Decomposition,
    fields: Mapping[Any, Decomposition],
    rows: Mapping[Any, Decomposition],
    shared: Mapping[Any, Any],
) -> Dimensions:
    """Name the axes that are cut, and find the shared arrays that lie along the grid's."""
    shapes = {key: np.shape(value) for key, value in shared.items() if hasattr(value, "shape")}
    taken = {*fields, *rows, *shared}
    axes = axes or tuple(unused_name(f"axis_{n}", taken) for n in range(len(grid.axes)))
    lengths, found = dict(zip(axes, grid.shape, strict=True)), {}
    for key, other in fields.items():
        if len(other.axes) != len(axes):
            continue
        names = []
        for name, ours, theirs in zip(axes, grid.axes, other.axes, strict=True):
            if theirs.edges[-1] != ours.edges[-1]:
                name += f"_{theirs.edges[-1]}"
            if theirs.staggered != ours.staggered:
                name += "_stag" if theirs.staggered else "_cell"
            while lengths.setdefault(name, theirs.length) != theirs.length:
                name += "_"
            names.append(name)
        found[key] = tuple(names)

    by_counts: dict[Decomposition, str] = {}
    for key, counts in rows.items():
        name = f"row_{len(by_counts) + 1}" if by_counts else "row"
        found[key] = (by_counts.setdefault(counts, unused_name(name, {*taken, *lengths})),)

    for key, shape in shapes.items():
        if key in lengths and len(shape) == 1:
            if shape != (lengths[key],):
                raise ValueError(
                    f"shared[{key!r}] has {shape[0]} values, but as the coordinate of the axis "
                    f"{key!r} it needs {lengths[key]}"
                )
            found[key] = (key,)
        elif len(axes) > 1 and shape[: len(axes)] == grid.shape:
            found[key] = axes
    return found
