"""One set of accounts for pointers, stacks, pools and messages."""

import contextlib
import gc
import os
import sys
from operator import index
from types import ModuleType

from mpjpy.errors import LimitError
from mpjpy.memory import _arena
from mpjpy.memory.exports import checked_size
from mpjpy.settings import parse_bytes

message_arena = _arena.Arena(growth="fixed")
"""The arena of this process, for messages, pointers, and buffers that have no pool."""


def total_bytes() -> int:
    """Return the bytes that live allocations asked for, with foreign ones that we must free."""
    return _arena.totals()[0]


def total_count() -> int:
    """Return the number of the allocations in `total_bytes`."""
    return _arena.totals()[1]


def physical_bytes() -> int:
    """Return this process's resident memory, or its peak where there is no /proc."""
    return _arena.resident_bytes()


def available_physical_bytes() -> int:
    """Return the memory that this machine can still give without swapping."""
    with contextlib.suppress(OSError), open("/proc/meminfo", encoding="ascii") as lines:
        for line in lines:
            if line.startswith("MemAvailable:"):
                return int(line.split()[1]) << 10
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_AVPHYS_PAGES")


def trim_memory() -> int:
    """Give the idle regions of every pool and arena back to the system; return their bytes."""
    return _arena.trim_all()


def format_bytes(nbytes: int) -> str:
    """Write a size to four digits, like "1.5 GiB", in a form that `parse_bytes` reads."""
    nbytes = checked_size(nbytes, "nbytes")
    power = min(max(nbytes.bit_length() - 1, 0) // 10, 5)
    scaled = nbytes / 1024**power
    number = f"{scaled:.4g}" if scaled < 1000 else f"{scaled:.0f}"
    return f"{number} {('B', 'KiB', 'MiB', 'GiB', 'TiB', 'PiB')[power]}"


def size_in_bytes(size: int | str, name: str) -> int:
    """Return a size that was given as a number or as text."""
    return parse_bytes(size) if isinstance(size, str) else checked_size(size, name)


def take(nbytes: int, zeroed: bool) -> _arena.Block:
    """Allocate for a pointer. Garbage may hold memory, so a limit is final only without it."""
    if index(nbytes) > sys.maxsize:
        raise LimitError(f"{nbytes} bytes do not fit in the address space")
    allocate = message_arena.take_zeroed if zeroed else message_arena.take
    with contextlib.suppress(LimitError):
        return allocate(nbytes)
    gc.collect()
    trim_memory()
    return allocate(nbytes)


def _limit(name: str) -> property:
    def assign(module: ModuleType, size: int | str | None) -> None:
        limits = _arena.get_limits()
        limits[name] = None if size is None else min(size_in_bytes(size, name), sys.maxsize)
        _arena.set_limits(**limits)

    return property(lambda module: _arena.get_limits()[name], assign)


class ModuleWithLimits(ModuleType):
    """The class of `mpjpy.memory`, through which an assignment to a limit reaches the allocator."""

    max_bytes = _limit("max_bytes")
    max_physical_bytes = _limit("max_physical_bytes")
