"""C's functions on bytes, checked. Each takes pointers, or anything that `Pointer.to` does."""

from typing import Any

import numpy as np

from mpjpy.memory.pointer import Pointer
from mpjpy.memory.sizes import checked_byte

# Bounds the temporary arrays of a search, and lets it stop early.
_CHUNK = 1 << 16


def memmove(destination: Any, source: Any, nbytes: int) -> None:
    """Copy `nbytes` bytes, which may overlap."""
    target = Pointer.to(destination)._bytes(0, nbytes, writing=True)
    target.data[:] = Pointer.to(source).get_byte_buffer(0, nbytes)


def memcpy(destination: Any, source: Any, nbytes: int) -> None:
    """Copy `nbytes` bytes. An overlap, which C leaves undefined, is a `ValueError`."""
    target, origin = Pointer.to(destination), Pointer.to(source)
    if np.may_share_memory(target._bytes(0, nbytes), origin._bytes(0, nbytes)):
        raise ValueError(f"the {nbytes} bytes of source and destination overlap; use memmove")
    memmove(target, origin, nbytes)


def memset(destination: Any, byte: int, nbytes: int) -> None:
    """Set `nbytes` bytes to `byte`."""
    Pointer.to(destination)._bytes(0, nbytes, writing=True).fill(checked_byte(byte))


def memcmp(first: Any, second: Any, nbytes: int) -> int:
    """Return -1, 0 or 1 as the unsigned bytes of `first` sort before, with or after `second`."""
    left, right = (Pointer.to(side).get_byte_buffer(0, nbytes) for side in (first, second))
    for start in range(0, len(left), _CHUNK):
        ours, theirs = bytes(left[start : start + _CHUNK]), bytes(right[start : start + _CHUNK])
        if ours != theirs:
            return -1 if ours < theirs else 1
    return 0


def memchr(source: Any, byte: int, nbytes: int) -> Pointer:
    """Return a pointer to the first `byte` among `nbytes` bytes, or a null one."""
    wanted, pointer = checked_byte(byte), Pointer.to(source)
    view = pointer.get_byte_buffer(0, nbytes)
    for start in range(0, len(view), _CHUNK):
        found = bytes(view[start : start + _CHUNK]).find(wanted)
        if found >= 0:
            return pointer.with_byte_offset(start + found).cast(np.uint8)
    return Pointer()
