"""One set of accounts for pointers, stacks, pools and messages."""

import contextlib
import os
import sys
from types import ModuleType

from mpjpy.arena import get_limits, resident_bytes, set_limits, totals, trim_all
from mpjpy.memory.sizes import size_in_bytes


def total_bytes() -> int:
    """Return the bytes that live allocations asked for, with foreign ones that we must free."""
    return totals()[0]


def total_count() -> int:
    """Return the number of the allocations in `total_bytes`."""
    return totals()[1]


def physical_bytes() -> int:
    """Return this process's resident memory, or its peak where there is no /proc."""
    return resident_bytes()


def available_physical_bytes() -> int:
    """Return the memory that this machine can still give without swapping."""
    with contextlib.suppress(OSError), open("/proc/meminfo", encoding="ascii") as lines:
        for line in lines:
            if line.startswith("MemAvailable:"):
                return int(line.split()[1]) << 10
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_AVPHYS_PAGES")


def trim_memory() -> int:
    """Give the idle regions of every pool and arena back to the system; return their bytes."""
    return trim_all()


def _limit(name: str) -> property:
    def assign(module: ModuleType, size: int | str | None) -> None:
        limits = get_limits()
        limits[name] = None if size is None else min(size_in_bytes(size, name), sys.maxsize)
        set_limits(**limits)

    return property(lambda module: get_limits()[name], assign)


class ModuleWithLimits(ModuleType):
    """The class of `mpjpy.memory`, through which an assignment to a limit reaches the allocator."""

    max_bytes = _limit("max_bytes")
    max_physical_bytes = _limit("max_physical_bytes")
