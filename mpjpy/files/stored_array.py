"""Arrays that stay in their file: where each cell lies, and how to read a box of cells."""

import functools
import math
import os
from dataclasses import dataclass
from typing import IO, Any, Self

import numpy as np
from numpy.typing import NDArray

from mpjpy.decomposition.geometry import Box
from mpjpy.errors import FormatError
from mpjpy.wire import ArrayHeader, packed_strides

_LARGEST_READ = 4 << 20
# Reading this many unwanted bytes costs about as much as one more system call.
_GAP_WORTH_READING = 128 << 10


@dataclass(frozen=True)
class StoredArray:
    """The layout of an array whose data is contiguous in a file, from `offset` on."""

    offset: int
    shape: tuple[int, ...]
    axes: tuple[int, ...]
    """The order of the axes in the file, the slowest first."""
    itemsize: int
    """The bytes of one cell in the file."""
    dtype: np.dtype[Any]
    """The dtype in which the array is loaded."""
    file_dtype: np.dtype[Any] | None
    """The dtype of the file's bytes. If NumPy has none, this is None and `header` converts them."""
    header: ArrayHeader | None = None
    first_stride: int | None = None
    """Given if other data lies between the rows of the first axis. Only a BoxReader takes that."""

    @classmethod
    def plain(
        cls, offset: int, shape: tuple[int, ...], dtype: np.dtype[Any], fortran_order: bool = False
    ) -> Self:
        """Return the layout of a file that has the bytes of a contiguous NumPy array."""
        axes = tuple(range(len(shape)))[:: -1 if fortran_order else 1]
        return cls(offset, shape, axes, dtype.itemsize, dtype, dtype)

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * self.itemsize

    @property
    def end(self) -> int:
        if self.first_stride is None or not self.nbytes:
            return self.offset + self.nbytes
        return self.offset + (self.shape[0] - 1) * self.first_stride + self.nbytes // self.shape[0]

    @property
    def is_fortran(self) -> bool:
        """For a `plain` array, whether its first axis is the fastest of several."""
        return self.axes[:1] > (0,)

    @functools.cached_property
    def strides(self) -> tuple[int, ...]:
        strides = packed_strides(self.shape, self.axes, self.itemsize)
        return strides if self.first_stride is None else (self.first_stride, *strides[1:])

    def offset_of(self, box: Box) -> int:
        """Return where the first cell of `box` lies in the file."""
        pairs = zip(box, self.strides, strict=True)
        return self.offset + sum(int(part.start) * stride for part, stride in pairs)

    def shape_in_file(self, box: Box) -> list[int]:
        """Return the lengths of `box`, with the axes in the file's order."""
        return [box[axis].stop - box[axis].start for axis in self.axes]

    def with_logical_axes(self, cells: NDArray[Any]) -> NDArray[Any]:
        """Transpose `cells` from the file's order of axes to the array's."""
        return cells.transpose(np.argsort(self.axes).tolist())


def read_into(fd: int, offset: int, buffer: memoryview) -> None:
    """Fill `buffer` with a file's bytes from `offset` on."""
    while buffer:
        if not (count := os.preadv(fd, [buffer], offset)):
            raise FormatError(f"the file is truncated: it ends at byte {offset}")
        buffer, offset = buffer[count:], offset + count


class BoxReader:
    """One rank's reader of a stored array: `reader[box]` gives the cells in the file's dtype.

    Where a box has short gaps in the file, it reads them too and drops them (data sieving). It does
    not map the file, since mapped pages would count as the process's memory.
    """

    def __init__(self, file: IO[bytes], stored: StoredArray) -> None:
        assert stored.file_dtype is not None
        self._file, self.stored = file, stored
        self.shape, self.dtype = stored.shape, stored.file_dtype

    def __getitem__(self, box: Box) -> NDArray[Any]:
        stored = self.stored
        cells = np.empty(stored.shape_in_file(box), self.dtype)
        if cells.size:
            self._fill(cells, stored.offset_of(box), [stored.strides[n] for n in stored.axes])
        return stored.with_logical_axes(cells)

    def _fill(self, cells: NDArray[Any], start: int, strides: list[int]) -> None:
        span = cells.itemsize + sum((n - 1) * s for n, s in zip(cells.shape, strides, strict=True))
        if span == cells.nbytes:
            self._read(cells, start)
        elif span <= min(_LARGEST_READ, cells.nbytes + (len(cells) - 1) * _GAP_WORTH_READING):
            self._read(with_gaps := np.empty(span, np.uint8), start)
            cells[...] = np.ndarray(cells.shape, cells.dtype, with_gaps, strides=strides)
        elif len(cells) > 1 and strides[0] <= _GAP_WORTH_READING:
            half = len(cells) // 2
            self._fill(cells[:half], start, strides)
            self._fill(cells[half:], start + half * strides[0], strides)
        else:
            for number, row in enumerate(cells):
                self._fill(row, start + number * strides[0], strides[1:])

    def _read(self, cells: NDArray[Any], start: int) -> None:
        try:
            read_into(self._file.fileno(), start, cells.reshape(-1).view(np.uint8).data)
        except FormatError:
            raise OSError(f"cannot read {self._file.name}: it was cut short meanwhile") from None
