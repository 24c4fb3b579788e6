"""One rank's part of a grid, apart from any communicator. Equal grids share it.

Multigrid solvers and library calls make the same grids again and again. So the results here are
cached, and must never be changed.
"""

from functools import cached_property, lru_cache
from typing import Any

from mpjpy.collectives import in_words
from mpjpy.decomposition.geometry import NO_BLOCK, Axis, Box, Decomposition
from mpjpy.decomposition.grid_arguments import checked_decomposition, halos_of, signature_of
from mpjpy.decomposition.routes import Round, accumulate_round, halo_rounds, redistribute_round
from mpjpy.engine import PROC_NULL
from mpjpy.plans._plans import Owners
from mpjpy.plans.argument_cache import cached_if_plain
from mpjpy.plans.step import Step

_CACHED = 256


class Subdomain:
    """The block of `rank` in a `decomposition`. Grid documents most of its attributes.

    `signature` is the text that the ranks compare.
    """

    def __init__(self, decomposition: Decomposition, rank: int) -> None:
        self.decomposition, self.rank = decomposition, rank
        self.signature = in_words(signature_of(decomposition))
        self.shape, self.dims = decomposition.shape, decomposition.dims
        self.halo, self.strides = halos_of(decomposition), decomposition.strides
        self.periodic = tuple([axis.periodic for axis in decomposition.axes])
        self.coords = decomposition.coords_of(rank)
        self.neighbors = tuple(map(self._neighbors, decomposition.axes, self.coords, self.strides))
        self.slices = tuple(map(Axis.block, decomposition.axes, self.coords))
        self.interior = tuple(map(Axis.interior, decomposition.axes, self.coords))
        self.local_shape = decomposition.local_shape(rank)

    @cached_property
    def cuts(self) -> tuple[tuple[int, ...], ...]:
        return tuple([axis.cuts for axis in self.decomposition.axes])

    @cached_property
    def owners(self) -> Owners:
        table = list(zip(self.shape, self.periodic, self.strides, strict=True))
        return Owners([axis.edges[1:-1] for axis in self.decomposition.axes], table)

    def _neighbors(self, axis: Axis, coord: int, stride: int) -> tuple[int, int]:
        if coord == NO_BLOCK:
            return PROC_NULL, PROC_NULL
        count, first = axis.block_count, self.rank - coord * stride
        low, high = first + (coord - 1) % count * stride, first + (coord + 1) % count * stride
        if axis.periodic:
            return low, high
        return low if coord else PROC_NULL, high if coord + 1 < count else PROC_NULL


@cached_if_plain
def subdomain_for(arguments: tuple[Any, Any, Any, Any, Any, Any, int], rank: int) -> Subdomain:
    """Check the `arguments` of `checked_decomposition`, and return the block of `rank`."""
    return Subdomain(checked_decomposition(*arguments), rank)


@lru_cache(_CACHED)
def staggered_subdomain(subdomain: Subdomain, axes: tuple[int, ...]) -> tuple[Subdomain, str]:
    """Return the same block on the faces across `axes`, and the signature of that call."""
    decomposition = subdomain.decomposition
    counts = [axis.staggered + axes.count(n) for n, axis in enumerate(decomposition.axes)]
    if max(counts) > 1:
        raise ValueError(f"axis {counts.index(max(counts))} would be staggered twice")
    flags = list(map(bool, counts))
    faces = Subdomain(decomposition.with_axis_values("staggered", flags), subdomain.rank)
    return faces, in_words((subdomain.signature, "axes=", axes))


@lru_cache(_CACHED)
def block_of(subdomain: Subdomain, rank: int) -> Box:
    """Return the global cells of any `rank` of the same grid."""
    decomposition = subdomain.decomposition
    return tuple(map(Axis.block, decomposition.axes, decomposition.coords_of(rank)))


@lru_cache(_CACHED)
def rounds_of(subdomain: Subdomain, step: Step) -> list[Round]:
    """Return the boxes that the rank sends and receives in `step`, for fields of any form."""
    decomposition, rank = subdomain.decomposition, subdomain.rank
    if step.to is not None:
        return [redistribute_round(decomposition, step.to, rank)]
    if NO_BLOCK in subdomain.coords:
        return [Round({}, {})]
    if step.op:
        return [accumulate_round(decomposition, rank)]
    rounds = halo_rounds(decomposition, rank, step.corners)
    if step.width is None:
        return rounds
    # Every neighbour gets a message, even an empty one, so that it notices a different width.
    narrowed = decomposition.with_axis_values("width", step.width)
    *wraps, last = halo_rounds(narrowed, rank, step.corners)
    sides = zip(rounds[-1], last, strict=True)
    return [*wraps, Round(*({r: some.get(r, []) for r in every} for every, some in sides))]
