"""`Grid.read`: one rank reads its block from another library's dataset."""

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from mpjpy.codec import assign
from mpjpy.decomposition import box_math
from mpjpy.decomposition.fields import Array, check_fixed_size, checked_field
from mpjpy.decomposition.geometry import Axis, Box, Decomposition
from mpjpy.errors import ShapeMismatchError, UnsupportedTypeError
from mpjpy.files import chunks


def read_block(decomposition: Decomposition, rank: int, dataset: Any, out: Any) -> Any:
    """Return a new local array, or copy its interior into `out` once all has been read."""
    if not (hasattr(dataset, "shape") and hasattr(dataset, "__getitem__")):
        raise UnsupportedTypeError(
            f"dataset is a {type(dataset).__name__}; expected something that has a shape and can "
            'be sliced, such as h5py.File(path)["u"]. For a path, use Grid.load'
        )
    shape, ndim = tuple(map(int, dataset.shape or ())), len(decomposition.axes)
    if shape[:ndim] != decomposition.shape:
        raise ShapeMismatchError(
            f"dataset has shape {shape}; expected a shape that starts with {decomposition.shape}"
        )
    local_shape = decomposition.local_shape(rank) + shape[ndim:]
    field = None if out is None else checked_field(out, (), "out")
    if field is not None and field.shape != local_shape:
        raise ShapeMismatchError(f"out has shape {field.shape}; expected {local_shape}")

    coords, local = decomposition.coords_of(rank), None
    for source, target in _boxes(decomposition, coords, shape, getattr(dataset, "chunks", None)):
        cells = _values(dataset, source)
        if local is None:  # the dataset's own dtype may be that of its packed numbers
            local = np.zeros(local_shape, cells.dtype.newbyteorder("="))
        assign(cells, local[target])
    if local is None:
        cells = _values(
            dataset, tuple(slice(0, min(length, 1)) for length in shape), is_sample=True
        )
        local = np.zeros(local_shape, cells.dtype.newbyteorder("="))
    if field is None:
        return local
    interior = tuple(map(Axis.interior, decomposition.axes, coords))
    assign(local[interior], field[interior])
    return out


def _boxes(
    decomposition: Decomposition, coords: tuple[int, ...], shape: tuple[int, ...], chunk_shape: Any
) -> Iterator[tuple[Box, Box]]:
    """Yield boxes of a few MiB that split no chunk within the block, and their local places."""
    is_regular = isinstance(chunk_shape, tuple) and all(type(n) is int and n for n in chunk_shape)
    ranges = []
    for axis, coord in zip(decomposition.axes, coords, strict=True):
        block, shift = axis.block(coord), axis.interior(coord).start - axis.block(coord).start
        ranges.append([(slice(block.start, min(block.stop, axis.length)), shift)])
        if block.stop > axis.length > 0:  # the last face of a periodic axis is its first
            ranges[-1].append((slice(0, 1), shift + axis.length))
    ranges += [[(slice(0, length), 0)] for length in shape[len(coords) :]]
    for choice in itertools.product(*ranges):
        box, shifts = zip(*choice, strict=True)
        # A library may hide its chunks, and then would decompress one again for each small box.
        most_cells = chunks.PIECE_BYTES // 8 if is_regular else chunks.PIECE_BYTES
        lengths = chunks.piece_lengths(shape, chunk_shape if is_regular else (), most_cells)
        for piece in chunks.pieces_over(box, lengths, shape):
            if source := box_math.overlap(piece, box):
                pairs = zip(source, shifts, strict=True)
                yield source, tuple(slice(part.start + n, part.stop + n) for part, n in pairs)


def _values(dataset: Any, box: Box, is_sample: bool = False) -> Array:
    cells: Array = np.asanyarray(dataset[box])
    check_fixed_size(cells, "dataset")
    if cells.shape != box_math.shape_of(box):
        raise ShapeMismatchError(f"dataset gave the shape {cells.shape} for the slices {box}")
    if not np.ma.is_masked(cells) or is_sample:
        return np.asarray(cells)
    if cells.dtype.kind not in "fc":
        index = np.argwhere(np.ma.getmaskarray(cells))[0] + [part.start for part in box]
        raise UnsupportedTypeError(
            f"the cell {index.tolist()} of dataset is masked, and {cells.dtype} has no NaN for it; "
            "turn masking off, as with netCDF4's set_auto_mask(False), to get the stored number"
        )
    filled: Array = np.ma.filled(cells, np.nan)
    return filled
