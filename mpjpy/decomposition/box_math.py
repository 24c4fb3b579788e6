"""Boxes of cells, each a tuple of slices: their overlaps, and their division into tiles."""

import itertools
import math
from collections.abc import Iterator, Sequence

from mpjpy.decomposition.geometry import Box as Box

PIECE_CELLS = 1 << 19


def whole(shape: Sequence[int]) -> Box:
    """Return the box of all cells."""
    return tuple(slice(0, length) for length in shape)


def shape_of(box: Box) -> tuple[int, ...]:
    """Return the lengths of a box."""
    return tuple(part.stop - part.start for part in box)


def within(box: Box, outer: Box) -> Box:
    """Return the place of `box` in an array that holds the cells of `outer`."""
    pairs = zip(box, outer, strict=True)
    return tuple(slice(part.start - by.start, part.stop - by.start) for part, by in pairs)


def overlap(one: Box, other: Box) -> Box | None:
    """Return the cells that lie in both, if there are any."""
    pairs = zip(one, other, strict=True)
    both = tuple(slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in pairs)
    return both if min(shape_of(both)) > 0 else None


def tiles(box: Box, lengths: Sequence[int]) -> Iterator[Box]:
    """Cut a box into boxes of at most these lengths, in C order."""
    return itertools.product(
        *(
            [slice(at, min(at + length, part.stop)) for at in range(part.start, part.stop, length)]
            for part, length in zip(box, lengths, strict=True)
        )
    )


def pieces(box: Box) -> Iterator[Box]:
    """Cut a box into a few MiB at a time, in C order, keeping its last axes whole."""
    shape = [max(length, 1) for length in shape_of(box)]
    rows = (math.prod(shape[axis + 1 :]) for axis in range(len(shape)))
    return tiles(box, [max(PIECE_CELLS // row, 1) for row in rows])
