"""Moves a grid's blocks to and from a file in *slabs*: boxes that are contiguous in the file.

This is two-phase collective I/O, as in MPI-IO. A slab has one index on each of the file's slowest
axes, a range on the next axis, and the whole of the remaining axes. On the former axes it lies
within one block. The ranks that hold parts of the same slabs form a *group*. In each round:

1. Some ranks of the group, its *aggregators*, take one slab each.
2. To write, the others send them their pieces, and each aggregator writes its slab in one call.
3. To read, each aggregator reads its slab in one call, and sends the others their pieces.

So the file sees only long runs, however thin the blocks are. A rank whose own runs are long is a
group by itself, and sends no message.
"""

import itertools
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from mpjpy.codec import assign
from mpjpy.collectives import Collective
from mpjpy.decomposition.fields import Array, Field
from mpjpy.decomposition.geometry import NO_BLOCK, Axis, Box, Decomposition
from mpjpy.files.crc_share import CrcShare
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.stored_array import StoredArray
from mpjpy.kernels import Layout
from mpjpy.wire import ArrayHeader

SLAB_BYTES = 1 << 22
_MOST_AGGREGATORS = 32  # in one group, since each talks to every member

_Group = dict[int, dict[int, slice]]
"""For each member's rank, its cells on each of the axes that a slab spans whole."""


class Slabs:
    """The reader and writer of one stored array. A `root` is the only aggregator.

    A `crc` gets all the bytes that this rank reads or writes.
    """

    def __init__(
        self,
        decomposition: Decomposition,
        rank: int,
        root: int | None,
        stored: StoredArray,
        crc: CrcShare | None,
    ) -> None:
        self._crc = crc
        self._decomposition = decomposition
        self._rank = rank
        self._root = root
        self._stored = stored
        trailing = stored.shape[len(decomposition.axes) :]
        self._axes = *decomposition.axes, *(Axis((0, n), False, (0, 0), (0, 0)) for n in trailing)
        self._coords = *decomposition.coords_of(rank), *(0 for _ in trailing)
        slower = sum(stored.strides[axis] > SLAB_BYTES for axis in stored.axes[:-1])
        self._slow_axes, self._whole_axes = stored.axes[: slower + 1], stored.axes[slower + 1 :]
        self._buffer = np.empty(min(stored.nbytes, max(SLAB_BYTES, stored.itemsize)), np.uint8)

    def write(self, call: Collective, file: SharedFile, field: Field) -> Iterator[None]:
        """Write the field, and yield after each round. A group's ranks have the same rounds."""
        for group, assigned in self._rounds():
            slab, sends = assigned.get(self._rank), self._own_pieces(group, assigned, field)
            receives = []
            if slab is not None:
                own = self._piece(group, slab, field)
                cells = self._slab_array(slab, own if len(group) == 1 else None)
                receives = self._others_pieces(group, cells)
                if own is not None and cells is not own:
                    assign(own, cells[self._within(group[self._rank])])
            # Aggregators ask for their pieces first. Otherwise they might have to buffer unexpected
            # pieces from every rank.
            call.exchange([(r, None) for r, _ in receives], [(r, None) for r, _ in sends])
            call.exchange(sends, receives)
            if slab is not None:
                data = self._bytes_of(cells)
                if self._stored.file_dtype is None:
                    self._layout(cells).pack(data)
                self._add_to_crc(slab, data)
                file.write(self._stored.offset_of(slab), data)
            yield

    def read(self, call: Collective, file: SharedFile, field: Field) -> None:
        for group, assigned in self._rounds():
            sends = []
            if (slab := assigned.get(self._rank)) is not None:
                own = self._piece(group, slab, field)
                cells = self._read_slab(file, slab, own if len(group) == 1 else None)
                if own is not None and cells is not own:
                    assign(cells[self._within(group[self._rank])], own)
                sends = self._others_pieces(group, cells)
            call.exchange(sends, self._own_pieces(group, assigned, field))

    def _read_slab(self, file: SharedFile, slab: Box, own_piece: Any) -> Array:
        cells = self._slab_array(slab, own_piece)
        data = self._bytes_of(cells)
        file.read(self._stored.offset_of(slab), data)
        self._add_to_crc(slab, data)
        if self._stored.file_dtype is None:
            self._layout(cells).unpack(data)
        return cells

    def _add_to_crc(self, slab: Box, data: memoryview) -> None:
        if self._crc is not None:
            self._crc.add(self._stored.offset_of(slab), data)

    def _rounds(self) -> Iterator[tuple[_Group, dict[int, Box]]]:
        """Yield a group, and the slab that each of its aggregators takes next."""
        is_root = self._rank == self._root
        if not self._stored.nbytes or (self._coords[0] == NO_BLOCK and not is_root):
            return
        choices = [
            range(self._axes[n].block_count) if is_root else [self._coords[n]]
            for n in self._slow_axes
        ]
        for coords in itertools.product(*choices):
            group, slabs = self._group(coords), self._slabs(coords)
            spacing = -(-len(group) // _MOST_AGGREGATORS)
            aggregators = list(group)[::spacing] if self._root is None else [self._root]
            if is_root or self._rank in group:
                while assigned := dict(zip(aggregators, slabs, strict=False)):
                    yield group, assigned

    def _group(self, slow_coords: tuple[int, ...]) -> _Group:
        """Return the ranks that own cells in the blocks at these coordinates of the slow axes."""
        group, grid_axes = {}, range(len(self._decomposition.axes))
        choices = [range(self._axes[n].block_count) for n in self._whole_axes]
        for other_coords in itertools.product(*choices):
            coords = dict(zip(self._stored.axes, slow_coords + other_coords, strict=True))
            cells = {n: self._axes[n].owned(coords[n]) for n in self._whole_axes}
            if all(part.start < part.stop for part in cells.values()):
                group[self._decomposition.rank_at([coords[n] for n in grid_axes])] = cells
        return group

    def _slabs(self, slow_coords: tuple[int, ...]) -> Iterator[Box]:
        ranges = []
        for n, coord in zip(self._slow_axes, slow_coords, strict=True):
            owned, step = self._axes[n].owned(coord), max(SLAB_BYTES // self._stored.strides[n], 1)
            starts = range(owned.start, owned.stop, step)
            ranges.append([slice(start, min(start + step, owned.stop)) for start in starts])
        for parts in itertools.product(*ranges):
            box = dict(zip(self._slow_axes, parts, strict=True))
            yield tuple(box.get(n, slice(0, length)) for n, length in enumerate(self._stored.shape))

    def _piece(self, group: _Group, slab: Box, field: Field) -> Any:
        """Return the cells of `field` that lie in `slab`, or None on a root outside the group."""
        if self._rank not in group:
            return None
        box = [group[self._rank].get(n, part) for n, part in enumerate(slab)]
        places = zip(self._axes, self._coords, box, strict=True)
        return field[
            tuple(axis.local(coord, part.start, part.stop) for axis, coord, part in places)
        ]

    def _own_pieces(self, group: _Group, assigned: dict[int, Box], field: Field) -> list[Any]:
        return [
            (r, self._piece(group, slab, field)) for r, slab in assigned.items() if r != self._rank
        ]

    def _others_pieces(self, group: _Group, cells: Array) -> list[Any]:
        return [(r, cells[self._within(parts)]) for r, parts in group.items() if r != self._rank]

    def _within(self, parts: dict[int, slice]) -> Box:
        return tuple(parts.get(n, slice(None)) for n in range(len(self._axes)))

    def _slab_array(self, slab: Box, own_piece: Any) -> Array:
        """Return an array for `slab` in the file's layout. `own_piece` serves if it has that."""
        stored = self._stored
        if (
            type(own_piece) is np.ndarray
            and own_piece.dtype.kind in "iufc"
            and stored.file_dtype is not None
            and own_piece.dtype == stored.file_dtype
            and own_piece.transpose(stored.axes).flags.c_contiguous
        ):
            return own_piece
        shape = stored.shape_in_file(slab)
        if stored.file_dtype is None:
            return stored.with_logical_axes(np.empty(shape, stored.dtype))
        return stored.with_logical_axes(np.ndarray(shape, stored.file_dtype, self._buffer))

    def _bytes_of(self, cells: Array) -> memoryview:
        """Return the memory from which `cells` are written, or into which they are read."""
        if self._stored.file_dtype is None or cells.dtype.kind not in "iufc":
            return self._buffer[: math.prod(cells.shape) * self._stored.itemsize].data
        return cells.transpose(self._stored.axes).reshape(-1).view(np.uint8).data

    def _layout(self, cells: Array) -> Layout:
        header = self._stored.header
        assert header is not None
        ordered = cells.transpose(self._stored.axes)
        return ArrayHeader(header.wire_type, ordered.shape, header.big).layout(ordered)
