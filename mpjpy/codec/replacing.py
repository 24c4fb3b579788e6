"""Replaces a file with a new one, all or nothing."""

import contextlib
import fcntl
import glob
import os
import secrets
import stat
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO


def part_of(path: Path, token: str) -> Path:
    """Return where the new file lies until it is whole."""
    return path.with_name(f".{os.fsdecode(os.fsencode(path.name)[:200])}.{token}.part")


class Replacement:
    """The new file for `path`, open as `fd`. Unless it is committed, `close` removes it."""

    def __init__(self, path: Path) -> None:
        self._path, self.token, self._mode = path, secrets.token_hex(8), None
        self._part = part_of(path, self.token)
        with contextlib.suppress(FileNotFoundError):
            self._mode = stat.S_IMODE(path.stat().st_mode)
        mode = 0o666 if self._mode is None else self._mode | stat.S_IRUSR | stat.S_IWUSR
        self.fd = os.open(self._part, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        with contextlib.suppress(OSError):  # not every file system has locks
            fcntl.flock(self.fd, fcntl.LOCK_EX | fcntl.LOCK_NB)

    def commit(self) -> None:
        """Put it in the old one's place, for good."""
        if self._mode is not None:
            os.fchmod(self.fd, self._mode)
        os.fsync(self.fd)
        os.replace(self._part, self._path)
        # A folder may be writable without being readable.
        with contextlib.suppress(PermissionError), opened(self._path.parent, os.O_RDONLY) as folder:
            os.fsync(folder)

    def close(self) -> None:
        with contextlib.suppress(OSError):
            self._part.unlink()
        os.close(self.fd)


def replace_file(name: str | os.PathLike[str], write: Callable[[IO[bytes]], object]) -> None:
    """Give the file of that name all that `write` writes, or nothing. A device is just written."""
    if os.path.exists(name) and not os.path.isfile(name):
        with open(name, "wb") as device:
            write(device)
        return
    path = Path(os.path.realpath(name))
    try:
        with contextlib.closing(Replacement(path)) as new:
            with open(new.fd, "wb", closefd=False) as file:
                write(file)
            new.commit()
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def remove_orphans(path: Path) -> None:
    """Remove the parts that killed jobs have left for `path`: they have bytes, but no lock."""
    pattern = glob.escape(part_of(path, "\0").name).replace("\0", "[0-9a-f]" * 16)
    for part in path.parent.glob(pattern):
        with contextlib.suppress(OSError), opened(part, os.O_WRONLY | os.O_NONBLOCK) as fd:
            if os.fstat(fd).st_size:
                fcntl.flock(fd, fcntl.LOCK_EX | fcntl.LOCK_NB)
                part.unlink()


@contextlib.contextmanager
def opened(path: Path, flags: int) -> Iterator[int]:
    """Give a file descriptor."""
    fd = os.open(path, flags)
    try:
        yield fd
    finally:
        os.close(fd)
