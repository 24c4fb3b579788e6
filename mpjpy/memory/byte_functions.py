"""C's functions on bytes, checked. Each takes pointers, or anything that `Pointer.to` does."""

from typing import Any

from mpjpy.memory._access import compare_bytes, copy_bytes, find_byte, set_bytes
from mpjpy.memory.pointer import Pointer


def memmove(destination: Any, source: Any, nbytes: int) -> None:
    """Copy `nbytes` bytes, which may overlap."""
    copy_bytes(destination, source, nbytes, True)


def memcpy(destination: Any, source: Any, nbytes: int) -> None:
    """Copy `nbytes` bytes. An overlap, which C leaves undefined, is a `ValueError`."""
    if not copy_bytes(destination, source, nbytes, False):
        raise ValueError(f"the {nbytes} bytes of source and destination overlap; use memmove")


def memset(destination: Any, byte: int, nbytes: int) -> None:
    """Set `nbytes` bytes to `byte`."""
    set_bytes(destination, byte, nbytes)


def memcmp(first: Any, second: Any, nbytes: int) -> int:
    """Return -1, 0 or 1 as the unsigned bytes of `first` sort before, with or after `second`."""
    return compare_bytes(first, second, nbytes)


def memchr(source: Any, byte: int, nbytes: int) -> Pointer:
    """Return a pointer to the first `byte` among `nbytes` bytes, or a null one."""
    found = find_byte(source, byte, nbytes)
    return Pointer() if found is None else found
