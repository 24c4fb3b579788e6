"""Verifies the result: repeats the job on one rank, with no messages, a slab at a time.

After n steps a cell depends on the cells up to n away. So a slab that is read with margins of n
cells, and smoothed alone, is correct except in its margins. Where the margins would be much larger
than the slab, the steps are taken in several passes, and a temporary file holds the field between
two passes.
"""

import contextlib
import itertools
import math
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from mpjpy.app import lazy_arrays, smoothing
from mpjpy.app.lazy_arrays import LazyArray
from mpjpy.app.smoothing import Float64Array
from mpjpy.decomposition import box_math
from mpjpy.decomposition.box_math import Box
from mpjpy.files.stored_array import BoxReader, StoredArray

# The margins may multiply the work of a pass by at most this.
_MOST_WORK_FACTOR = 3


class _IntermediateField:
    """The field after a pass, in a file that holds one slab after another."""

    dtype = np.dtype(np.float64)

    def __init__(self, file: IO[bytes], shape: tuple[int, ...]) -> None:
        self._file, self.shape = file, shape
        self._slabs: list[tuple[Box, BoxReader]] = []
        file.seek(0)

    def add(self, slab: Box, cells: Float64Array) -> None:
        stored = StoredArray.plain(self._file.tell(), cells.shape, self.dtype)
        self._slabs.append((slab, BoxReader(self._file, stored)))
        for _, piece in lazy_arrays.pieces(cells):
            self._file.write(np.ascontiguousarray(piece).data)
        self._file.flush()

    def __getitem__(self, box: Box) -> Float64Array:
        cells = np.empty(box_math.shape_of(box))
        for slab, reader in self._slabs:
            if both := box_math.overlap(box, slab):
                cells[box_math.within(both, box)] = reader[box_math.within(both, slab)]
        return cells


def _with_margins(shape: Sequence[int], lengths: Sequence[int], steps: int) -> list[int]:
    return [n if n == full else n + 2 * steps for n, full in zip(lengths, shape, strict=True)]


def _slab_lengths(shape: Sequence[int], steps: int, max_cells: int) -> list[int] | None:
    """Return the lengths of slabs of up to `max_cells`, or None if the margins are too wide."""
    lengths = list(shape)
    while math.prod(held := _with_margins(shape, lengths, steps)) > max_cells:
        # Long rows are faster to read and to smooth, so the last axis is cut late.
        axis = int(np.argmax([*lengths[:-1], lengths[-1] / 2]))
        lengths[axis] = lengths[axis] * 7 // 8
        if not lengths[axis]:
            return None
    if math.prod(held) > _MOST_WORK_FACTOR * math.prod(lengths) and steps > 1:
        return None
    return [math.ceil(full / math.ceil(full / n)) for n, full in zip(lengths, shape, strict=True)]


def _wrapped(span: slice, length: int) -> list[tuple[slice, slice]]:
    """Split a span that runs past the ends of a periodic axis into (source, target) slices."""
    parts = []
    for turn in range(span.start // length * length, span.stop, length):
        start, stop = max(span.start, turn), min(span.stop, turn + length)
        parts.append(
            (slice(start - turn, stop - turn), slice(start - span.start, stop - span.start))
        )
    return parts


def _read_periodic(field: LazyArray, box: Box) -> Float64Array:
    slab = np.empty(box_math.shape_of(box))
    for parts in itertools.product(*map(_wrapped, box, field.shape)):
        source, place = zip(*parts, strict=True)
        slab[place] = smoothing.as_float64(field[source])
    return slab


def _smoothed(field: LazyArray, box: Box, steps: int) -> Float64Array:
    wide = tuple(
        part if part == slice(0, length) else slice(part.start - steps, part.stop + steps)
        for part, length in zip(box, field.shape, strict=True)
    )
    return smoothing.smooth_alone(_read_periodic(field, wide), steps)[box_math.within(box, wide)]


def _passes(
    shape: Sequence[int], steps: int, max_cells: int
) -> Iterator[tuple[int, Iterator[Box]]]:
    """Yield the number of steps and the slabs of each pass."""
    most = steps
    while (lengths := _slab_lengths(shape, most, max_cells)) is None:
        most = (most + 1) // 2
    for done in range(0, steps, most) if steps else [0]:
        yield min(most, steps - done), box_math.tiles(box_math.whole(shape), lengths)


def _mismatches_in(result: LazyArray, slab: Box, expected: Float64Array) -> int:
    return sum(
        smoothing.count_mismatches(
            smoothing.as_float64(result[box]), expected[box_math.within(box, slab)]
        )
        for box in box_math.pieces(slab)
    )


@contextlib.contextmanager
def _temporary_file(folder: Path | None) -> Iterator[IO[bytes]]:
    # After a failed write, closing fails too, and would hide the error that gives the advice.
    file = tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
    try:
        yield file
    finally:
        with contextlib.suppress(OSError):
            file.close()


def count_mismatches(
    field: LazyArray, result: LazyArray, steps: int, max_cells: int, folder: Path | None = None
) -> int:
    """Count the cells of `result` that differ in any bit from `field` after `steps` steps.

    A slab has at most `max_cells` cells, which must be 256 or more. Temporary files go in `folder`.
    """
    *earlier, (last, slabs) = _passes(field.shape, steps, max_cells)
    with contextlib.ExitStack() as stack:
        files = [stack.enter_context(_temporary_file(folder)) for _ in earlier[:2]]
        for (count, early_slabs), file in zip(earlier, itertools.cycle(files)):
            intermediate = _IntermediateField(file, field.shape)
            for slab in early_slabs:
                cells = _smoothed(field, slab, count)
                try:
                    intermediate.add(slab, cells)
                except OSError as error:
                    raise OSError(
                        f"cannot write the check's temporary file in "
                        f"{folder or tempfile.gettempdir()}: {error.strerror}; make room there, "
                        "or give --no-verify"
                    ) from error
                del cells
            field = intermediate
        return sum(_mismatches_in(result, slab, _smoothed(field, slab, last)) for slab in slabs)
