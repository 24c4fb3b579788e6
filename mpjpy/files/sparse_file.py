"""A file in memory that keeps only the ranges that were written to it."""

import bisect
import io
from typing import Any


class SparseFile(io.RawIOBase):
    """The `extents` are its written ranges, in order and apart. All else reads as zeros."""

    def __init__(self) -> None:
        self.extents: list[tuple[int, bytearray]] = []
        self.size = self._position = 0

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self.size)[whence]
        return self._position

    def truncate(self, size: int | None = None) -> int:
        size = self._position if size is None else size
        self.erase(size, max(size, self.size))
        self.size = size
        return size

    def erase(self, start: int, stop: int) -> None:
        """Forget what was written to a range."""
        touching, kept = self._touching(start, stop), []
        for offset, data in self.extents[touching]:
            kept += [(offset, data[: max(start - offset, 0)]), (stop, data[stop - offset :])]
        if start < stop:
            self.extents[touching] = [extent for extent in kept if extent[1]]

    def _touching(self, start: int, stop: int) -> slice:
        return slice(
            bisect.bisect_left(self.extents, start, key=lambda extent: extent[0] + len(extent[1])),
            bisect.bisect_right(self.extents, stop, key=lambda extent: extent[0]),
        )

    def readinto(self, buffer: Any) -> int:
        view, start = memoryview(buffer).cast("B"), self._position
        view[:], self._position = bytes(len(view)), start + len(view)
        for offset, data in self.extents[self._touching(start, self._position)]:
            low, high = max(start, offset), min(self._position, offset + len(data))
            view[low - start : high - start] = data[low - offset : high - offset]
        return len(view)

    def write(self, buffer: Any) -> int:
        new, start = bytes(buffer), self._position
        self._position = stop = start + len(new)
        touching = self._touching(start, stop)
        old = self.extents[touching]
        offset, data = old[0] if old and old[0][0] <= start else (start, bytearray())
        data[start - offset : stop - offset] = new
        if old and old[-1][1] is not data:
            data += old[-1][1][stop - old[-1][0] :]
        self.extents[touching], self.size = [(offset, data)], max(self.size, stop)
        return len(new)
