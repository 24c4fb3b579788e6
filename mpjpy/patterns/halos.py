"""The geometry of a grid: its blocks, and which cells of one are ghosts of another."""

import itertools
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import NamedTuple

Box = tuple[slice, ...]
Routes = list[tuple[int, list[Box]]]


class Span(NamedTuple):
    """Cells along one axis, in the local arrays of the block that gives and the one that takes."""

    source: slice
    target: slice
    ghost: bool


class Round(NamedTuple):
    """For each peer, the boxes that go to it or come from it, in an order that both know."""

    sends: Routes
    receives: Routes


@dataclass(frozen=True)
class Axis:
    """An axis of `length` cells, cut into `parts` blocks."""

    length: int
    parts: int
    periodic: bool
    halo: int

    def block(self, coord: int) -> slice:
        """Return the cells of a block, as `np.array_split` cuts."""
        each, extra = divmod(self.length, self.parts)
        start = coord * each + min(coord, extra)
        return slice(start, start + each + (coord < extra))

    def interior(self, coord: int) -> slice:
        """Return where a block lies in its local array."""
        block = self.block(coord)
        return slice(self.halo, self.halo + block.stop - block.start)

    def walled(self, coord: int) -> list[Span]:
        """Return a block with the cells of its halo that lie past a non-periodic edge."""
        block, interior = self.block(coord), self.interior(coord)
        end = interior.stop + self.halo
        edges = [0, self.halo - block.start, interior.start, interior.stop]
        edges += [end - (block.stop + self.halo - self.length), end]
        runs: list[slice] = []
        for start, stop in zip(edges[::2], edges[1::2], strict=True):
            if start < stop:
                runs.append(
                    slice(runs.pop().start if runs and runs[-1].stop == start else start, stop)
                )
        return [Span(run, run, ghost=False) for run in runs]

    def near(self, coord: int) -> list[int]:
        """Return in order a block, and those with fewer than `halo` cells between it and them."""
        found = {coord}
        for step in -1, 1:
            other, between = coord + step, 0
            while between < self.halo and abs(other - coord) < self.parts:
                if not (self.periodic or 0 <= other < self.parts):
                    break
                found.add(other % self.parts)
                block = self.block(other % self.parts)
                other, between = other + step, between + block.stop - block.start
        return sorted(found)

    def spans(self, giver: int, taker: int) -> list[Span]:
        """Return each run of `giver`'s cells that `taker`'s local array holds."""
        owned, wanted, halo = self.block(giver), self.block(taker), self.halo
        turns = -(-halo // self.length) if self.periodic and self.length else 0
        spans = []
        for turn in range(-turns, turns + 1):
            first = owned.start + turn * self.length
            low = max(wanted.start - halo, first)
            high = min(wanted.stop + halo, owned.stop + turn * self.length)
            if low < high:
                source = slice(low - first + halo, high - first + halo)
                target = slice(low - wanted.start + halo, high - wanted.start + halo)
                spans.append(Span(source, target, ghost=giver != taker or turn != 0))
        return spans


def choose_dims(shape: Sequence[int], size: int) -> tuple[int, ...]:
    """Spread `size` ranks evenly over the axes that have room for them, long axes first."""
    factors, factor = [], 2
    while size > 1:
        if size % factor:
            factor += 1
        else:
            factors.append(factor)
            size //= factor
    dims = [1] * len(shape)
    for factor in reversed(factors):
        merits = [(n >= d * factor, -d, n) for n, d in zip(shape, dims, strict=True)]
        dims[merits.index(max(merits))] *= factor
    return tuple(dims)


def rank_at(axes: Sequence[Axis], coords: Sequence[int]) -> int:
    """Return the rank that holds a block."""
    rank = 0
    for axis, coord in zip(axes, coords, strict=True):
        rank = rank * axis.parts + coord
    return rank


def plan_rounds(
    axes: Sequence[Axis], coords: Sequence[int], corners: bool
) -> tuple[list[list[tuple[Box, Box]]], Round]:
    """Return the (source, target) boxes that wrap each uncut axis, and the round for the rest.

    An uncut axis needs no other rank, so it wraps first, and later rounds carry its halo along.
    That fills its corners with a few large boxes instead of many thin ones. The last axis starts,
    which leaves the longest contiguous runs to the others.
    """
    filled: list[int] = []
    wraps = []
    for number, axis in reversed(list(enumerate(axes))):
        if axis.parts == 1 and axis.periodic and axis.halo and axis.length:
            sends, receives = _round(axes, coords, [number], filled, corners)
            if sends:  # an empty block has nothing to wrap
                wraps.append(list(zip(sends[0][1], receives[0][1], strict=True)))
            if corners:
                filled.append(number)
    cut = [number for number, axis in enumerate(axes) if axis.parts > 1]
    return wraps, _round(axes, coords, cut, filled, corners)


def _round(
    axes: Sequence[Axis],
    coords: Sequence[int],
    moving: Collection[int],
    filled: Collection[int],
    corners: bool,
) -> Round:
    def partners(number: int, sending: bool) -> dict[int, list[Span]]:
        axis, own = axes[number], coords[number]
        if number in filled:
            return {own: [Span(slice(None), slice(None), ghost=False)]}
        found = {own: [span for span in axis.spans(own, own) if not span.ghost]}
        if number in moving:
            near = axis.near(own)
            found = {n: axis.spans(own, n) if sending else axis.spans(n, own) for n in near}
        if corners and not axis.periodic:
            found[own] = axis.walled(own)
        return {other: spans for other, spans in found.items() if spans}

    def routes(sending: bool) -> Routes:
        tables = [partners(number, sending) for number in range(len(axes))]
        most_ghost_axes = len(axes) if corners else 1
        found = []
        for peer in itertools.product(*tables):
            choices = [table[coord] for table, coord in zip(tables, peer, strict=True)]
            boxes = [
                tuple(span.source if sending else span.target for span in spans)
                for spans in itertools.product(*choices)
                if 1 <= sum(span.ghost for span in spans) <= most_ghost_axes
            ]
            if boxes:
                found.append((rank_at(axes, peer), boxes))
        return found

    return Round(routes(sending=True), routes(sending=False))
