"""One rank's reads and writes of a file that all ranks share."""

import os
from collections.abc import Callable

import mpjpy_system
from mpjpy.errors import FormatError
from mpjpy.files.stored_array import read_into


class SharedFile:
    """One rank's handle of the file.

    A read or write that fails does not raise, because other ranks still wait for this rank's
    messages. The error is kept for `raise_failure`, and later reads and writes are skipped.
    """

    def __init__(self, fd: int) -> None:
        self.fd = fd
        self._failure: Exception | None = None

    def _attempt(self, work: Callable[[], object]) -> None:
        try:
            if self._failure is None:
                work()
        except (OSError, FormatError) as error:
            self._failure = error

    def read(self, offset: int, buffer: memoryview) -> None:
        self._attempt(lambda: read_into(self.fd, offset, buffer))

    def write(self, offset: int, data: memoryview) -> None:
        def write_all() -> None:
            done = 0
            while done < len(data):
                done += os.pwrite(self.fd, data[done:], offset + done)
            mpjpy_system.start_writeback(self.fd, offset, len(data))

        if data:
            self._attempt(write_all)

    def resize(self, size: int) -> None:
        self._attempt(lambda: os.ftruncate(self.fd, size))

    def raise_failure(self) -> None:
        if self._failure is not None:
            raise self._failure
