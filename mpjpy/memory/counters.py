"""The counters and limits of memory use, which cover pointers, stacks, pools and messages."""

import sys
from types import ModuleType

import mpjpy_system
from mpjpy.arena import get_limits, resident_bytes, set_limits, totals, trim_all
from mpjpy.memory.sizes import size_in_bytes
from mpjpy.settings import total_physical_bytes


def total_bytes() -> int:
    """Return the bytes that live allocations asked for, including foreign memory to free."""
    return totals()[0]


def total_count() -> int:
    """Return the number of the allocations in `total_bytes`."""
    return totals()[1]


def physical_bytes() -> int:
    """Return this process's resident memory, or its peak on other systems than Linux."""
    return resident_bytes()


def available_physical_bytes() -> int:
    """Return the memory that this machine can still give without swapping.

    Only Linux tells that. Elsewhere this is the machine's memory less this process's.
    """
    available = mpjpy_system.available_memory()
    return total_physical_bytes() - resident_bytes() if available is None else available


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
