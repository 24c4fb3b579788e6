"""Reads and writes files in chunks of bounded size. A file's *body* is what follows its header.

A reader goes through a body twice: first to check it, and then to unpack it.
"""

import abc
import errno
import io
import mmap
import os
from collections.abc import Callable, Iterator
from typing import IO

from mpjpy.wire import check_message_size

CHUNK_BYTES = 1 << 20
# Files of these modules claim to be seekable. But they go back by decompressing from the start, or
# fail to go back if they read from a pipe.
_ARCHIVE_MODULES = ("bz2", "compression", "gzip", "lzma", "tarfile", "zipfile")

SizeError = Callable[[int, int], Exception]
"""Gives the error for a truncated file, from the size that it declares and the size that it has."""


def read_up_to(file: IO[bytes], size: int) -> bytearray:
    """Return `size` bytes, or fewer at the end, in memory that grows only as they arrive."""
    data = bytearray()
    while len(data) < size and (more := file.read(min(size - len(data), CHUNK_BYTES))):
        data += more
    return data


def write_all(file: IO[bytes], data: bytes | bytearray) -> None:
    """Write all of `data`, even to an unbuffered file that takes only a part at a time."""
    while (taken := file.write(data)) is not None and taken < len(data):
        data = data[taken:]
    if taken is None and isinstance(file, io.RawIOBase):
        raise BlockingIOError(errno.EAGAIN, "the file took only part of the frame; make it block")


class FileBody(abc.ABC):
    """A reader of the body of a frame or a .npy array. Offsets count from the header's start."""

    def __init__(self, start: int, end: int, size_error: SizeError) -> None:
        self._start, self._end, self._size_error = start, end, size_error

    @abc.abstractmethod
    def chunks(self, start: int, stop: int, last_time: bool = False) -> Iterator[bytes | bytearray]:
        """Yield a range in chunks. With `last_time`, nothing before `stop` is read again."""

    @abc.abstractmethod
    def seek_to_end(self) -> None:
        """Leave the file at whatever follows the body."""

    def read(self, start: int, stop: int, last_time: bool = False) -> bytearray:
        """Return a range in one piece."""
        data = bytearray()
        for chunk in self.chunks(start, stop, last_time):
            data += chunk
        return data


class SeekableBody(FileBody):
    """A body that stays in its file, which stands at `start`."""

    def __init__(self, file: IO[bytes], start: int, end: int, size_error: SizeError) -> None:
        super().__init__(start, end, size_error)
        self._file, self._origin = file, file.tell() - start
        file.seek(0, os.SEEK_END)
        present = file.tell() - self._origin
        file.seek(self._origin + start)
        if present < end:
            raise size_error(end, present)

    def chunks(self, start: int, stop: int, last_time: bool = False) -> Iterator[bytes | bytearray]:
        self._file.seek(self._origin + start)
        while start < stop:
            if not (chunk := self._file.read(min(stop - start, CHUNK_BYTES))):
                raise self._size_error(self._end, start)
            start += len(chunk)
            yield chunk

    def seek_to_end(self) -> None:
        self._file.seek(self._origin + self._end)


class BufferedBody(FileBody):
    """A body that is copied from a pipe into memory, and freed chunk by chunk as it is unpacked."""

    def __init__(self, file: IO[bytes], start: int, end: int, size_error: SizeError) -> None:
        super().__init__(start, end, size_error)
        self._chunks: list[mmap.mmap] = []
        for offset in range(start, end, CHUNK_BYTES):
            wanted = min(end - offset, CHUNK_BYTES)
            if len(data := read_up_to(file, wanted)) < wanted:
                raise size_error(end, offset + len(data))
            # Unmapping returns memory to the system at once, whereas malloc may keep freed bytes.
            self._chunks.append(mmap.mmap(-1, wanted, mmap.MAP_PRIVATE))
            self._chunks[-1][:] = data

    def chunks(self, start: int, stop: int, last_time: bool = False) -> Iterator[bytes | bytearray]:
        while start < stop:
            number, offset = divmod(start - self._start, CHUNK_BYTES)
            memory = self._chunks[number]
            chunk = memory[offset : offset + min(stop - start, CHUNK_BYTES)]
            if last_time and offset + len(chunk) == len(memory):
                memory.close()
            start += len(chunk)
            yield chunk

    def seek_to_end(self) -> None:
        """The file stands there already."""


def take_body(
    file: IO[bytes], start: int, end: int, size_error: SizeError, message_size: int
) -> FileBody:
    """Return the body at which `file` stands. Refuse it if truncated, or past the size limit."""
    is_archive = type(file).__module__.partition(".")[0] in _ARCHIVE_MODULES
    can_go_back = not is_archive and hasattr(file, "seekable") and file.seekable()
    # A damaged length should be reported as a truncated file, and not as a size past the limit.
    in_file = SeekableBody(file, start, end, size_error) if can_go_back else None
    check_message_size(message_size)
    return in_file or BufferedBody(file, start, end, size_error)
