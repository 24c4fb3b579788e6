"""A temporary file in which the monitors of one host leave marks, and which they lock.

It is made only when a rank fails or ends without having started MPI. Where it cannot be written,
each monitor acts as if it were alone.
"""

import contextlib
import fcntl
import os
import tempfile
from pathlib import Path


class HostFile:
    """The file of the monitors that share a parent, the launcher's daemon."""

    def __init__(self, run_folder: str) -> None:
        # `mpjpy run` removes its own folder even after a kill, but other hosts do not have it.
        parent = run_folder if os.path.isdir(run_folder) else tempfile.gettempdir()
        self._path = Path(parent, f"{os.path.basename(run_folder) or 'mpjpy'}-{os.getppid()}")
        self._descriptor: int | None = None

    def _opened(self) -> int:
        flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NOFOLLOW
        self._descriptor = self._descriptor or os.open(self._path, flags, 0o600)
        return self._descriptor

    def add(self, mark: bytes) -> int:
        """Append a mark of one byte, and return how many such marks come before it."""
        with contextlib.suppress(OSError):
            os.write(file := self._opened(), mark)
            return os.pread(file, os.lseek(file, 0, os.SEEK_CUR) - 1, 0).count(mark)
        return 0

    def has(self, mark: bytes) -> bool:
        with contextlib.suppress(OSError):
            return mark in self._path.read_bytes()
        return False

    def lock(self, operation: int) -> None:
        with contextlib.suppress(OSError):
            fcntl.flock(self._opened(), operation)

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.unlink()
