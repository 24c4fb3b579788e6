"""Lets the monitors of one host tell each other something, with no file to clean up."""

import contextlib
import fcntl
import os


class HostLock:
    """A lock on an entry in /proc of the monitors' common parent. Without one it is never held."""

    def __init__(self, entry: str) -> None:
        self._file: int | None = None
        with contextlib.suppress(OSError):
            self._file = os.open(f"/proc/{os.getppid()}/{entry}", os.O_RDONLY)

    def share(self) -> None:
        self._apply(fcntl.LOCK_SH)

    def hold_alone(self) -> None:
        self._apply(fcntl.LOCK_EX)

    def release(self) -> None:
        self._apply(fcntl.LOCK_UN)

    def is_held_alone(self) -> bool:
        held = not self._apply(fcntl.LOCK_SH | fcntl.LOCK_NB)
        self.release()
        return held

    def _apply(self, operation: int) -> bool:
        try:
            if self._file is not None:
                fcntl.flock(self._file, operation)
        except OSError as error:
            return not isinstance(error, BlockingIOError)
        return True
