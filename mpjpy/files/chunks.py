"""Reads a variable that must be decompressed or unpacked, so that no chunk is read by two ranks.

The variable is cut into *pieces* of whole chunks. Of the ranks whose blocks overlap a piece, one
reads it, and sends the others their parts. Those ranks take such pieces in turn.
"""

import bisect
import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mpjpy.codec import assign
from mpjpy.decomposition import box_math
from mpjpy.decomposition.fields import Array, Field
from mpjpy.decomposition.geometry import Axis, Box, Decomposition

PIECE_BYTES = 1 << 22


def piece_lengths(shape: tuple[int, ...], chunks: tuple[int, ...], most_cells: int) -> list[int]:
    """Return the shape of one chunk or more, which grows along the last axes first."""
    lengths = list(chunks or [1] * len(shape))
    for axis in reversed(range(len(shape))):
        needed = -(-shape[axis] // lengths[axis])
        lengths[axis] *= max(min(needed, most_cells // math.prod(lengths)), 1)
    return lengths


def pieces_over(box: Box, lengths: list[int], shape: tuple[int, ...]) -> Iterator[Box]:
    """Yield the pieces of an array of `shape` that overlap `box`."""
    if all(box_math.shape_of(box)):
        ends = zip(box, lengths, shape, strict=True)
        around = [
            slice(part.start // n * n, min(-(-part.stop // n) * n, end)) for part, n, end in ends
        ]
        yield from box_math.tiles(tuple(around), lengths)


class Pieces:
    """One rank's part in the reading of one variable. A `root` reads all the pieces."""

    def __init__(
        self,
        decomposition: Decomposition,
        rank: int,
        root: int | None,
        like: Any,
        chunks: tuple[int, ...],
    ) -> None:
        self._decomposition, self._rank, self._root, self._shape = (
            decomposition,
            rank,
            root,
            like.shape,
        )
        self._coords = decomposition.coords_of(rank)
        share = math.prod(like.shape) // (4 * math.prod(decomposition.dims))
        self._lengths = piece_lengths(
            like.shape, chunks, min(share, PIECE_BYTES // max(like.dtype.itemsize, 1))
        )

    def _owned(self, coords: tuple[int, ...]) -> Box:
        cells = map(Axis.owned, self._decomposition.axes, coords)
        return (*cells, *box_math.whole(self._shape[len(coords) :]))

    def _blocks_in(self, piece: Box) -> list[list[int]]:
        """Return for each axis the coordinates of the blocks that own cells of `piece`."""
        found = []
        for axis, part in zip(self._decomposition.axes, piece, strict=False):
            first, last = (
                bisect.bisect(axis.edges, n, hi=axis.block_count) - 1
                for n in (part.start, part.stop - 1)
            )
            found.append(
                [n for n in range(first, last + 1) if axis.owned(n).start < axis.owned(n).stop]
            )
        return found

    def to_read(self) -> Iterator[Box]:
        """Yield the pieces that this rank reads."""
        if self._root is not None:
            if self._rank == self._root:
                yield from pieces_over(box_math.whole(self._shape), self._lengths, self._shape)
            return
        counts = [
            -(-extent // length) for extent, length in zip(self._shape, self._lengths, strict=True)
        ]
        for piece in pieces_over(self._owned(self._coords), self._lengths, self._shape):
            blocks = self._blocks_in(piece)
            sizes = [len(each) for each in blocks]
            number = np.ravel_multi_index(
                [part.start // n for part, n in zip(piece, self._lengths, strict=True)], counts
            )
            turn = np.unravel_index(number % math.prod(sizes), sizes)
            if tuple(each[n] for each, n in zip(blocks, turn, strict=True)) == self._coords:
                yield piece

    def parts(self, piece: Box, cells: Array) -> dict[int, tuple[list[int], Array]]:
        """Return for each rank that owns some `cells`: where its part starts, and the part."""
        parts = {}
        for coords in itertools.product(*self._blocks_in(piece)):
            if box := box_math.overlap(piece, self._owned(coords)):
                part = cells[box_math.within(box, piece)]
                parts[self._decomposition.rank_at(coords)] = [n.start for n in box], part
        return parts

    def store(self, starts: list[int], part: Array, field: Field) -> None:
        box = [
            slice(start, start + length) for start, length in zip(starts, part.shape, strict=True)
        ]
        for number, (axis, coord) in enumerate(
            zip(self._decomposition.axes, self._coords, strict=True)
        ):
            box[number] = axis.local(coord, box[number].start, box[number].stop)
        assign(part, field[tuple(box)])
