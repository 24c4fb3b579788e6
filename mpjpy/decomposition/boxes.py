"""A grid's blocks as boxes in space."""

import math
import numbers
from typing import Any

import numpy as np

from mpjpy.collectives import in_words
from mpjpy.decomposition.geometry import NO_BLOCK, Decomposition
from mpjpy.decomposition.grid_arguments import per_axis, signature_of


class DomainGeometry:
    """The `edges` of the boxes on each axis, and the `low` and `high` corners of the box of `rank`.

    An axis with walls has 0 among the `periods`. `signature` is the text that the ranks compare.
    """

    def __init__(self, decomposition: Decomposition, rank: int, lengths: Any, origin: Any) -> None:
        axes = decomposition.axes
        cells = [axis.edges[-1] for axis in axes]
        if 0 in cells:
            raise ValueError(f"a Domain needs cells on every axis, but the grid has {tuple(cells)}")
        lengths = checked_numbers("lengths", cells if lengths is None else lengths, len(axes))
        origin = checked_numbers("origin", origin, len(axes))
        self.edges = []
        for axis, start, length in zip(axes, origin, lengths, strict=True):
            if not start < start + length < math.inf:
                raise ValueError(
                    f"lengths must be more than 0, and count in a float64 sum with the origin, "
                    f"but are {lengths} from {origin}"
                )
            # Dividing last keeps an edge exact if it is a round number.
            offsets = [length * edge / axis.edges[-1] for edge in axis.edges]
            is_inner = np.less(axis.edges, axis.edges[-1])
            self.edges.append(start + np.where(is_inner, np.minimum(offsets, length), length))
        self.periods = [length * axis.periodic for axis, length in zip(axes, lengths, strict=True)]
        self.strides, self.coords = decomposition.strides, decomposition.coords_of(rank)
        places = list(zip(self.edges, self.coords, strict=True))
        self.low = tuple(float(edges[coord]) for edges, coord in places)
        self.high = tuple(float(edges[coord + (coord != NO_BLOCK)]) for edges, coord in places)
        self.signature = in_words(
            ("lengths=", lengths, "origin=", origin, "grid=", *signature_of(decomposition))
        )


def checked_numbers(name: str, given: Any, ndim: int) -> tuple[float, ...]:
    """Return one finite number for all axes, or one for each, as floats."""
    values = per_axis(name, given.tolist() if type(given) is np.ndarray else given, ndim)
    if not all(isinstance(value, numbers.Real) and math.isfinite(value) for value in values):
        raise ValueError(f"{name} must hold finite numbers, but is {given!r}")
    return tuple([float(value) + 0.0 for value in values])  # the sum has no -0.0
