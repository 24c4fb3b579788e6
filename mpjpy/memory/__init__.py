"""Native memory: checked pointers, C structs, stacks, and counters of the memory that mpjpy holds.

The names in `__all__` are public, and so is the module `presets`. The other modules are private.
"""

import sys

from mpjpy.memory.byte_functions import memchr, memcmp, memcpy, memmove, memset
from mpjpy.memory.counters import (
    ModuleWithLimits,
    available_physical_bytes,
    physical_bytes,
    total_bytes,
    total_count,
    trim_memory,
)
from mpjpy.memory.declarations import long, member, size_t
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.sizes import format_bytes
from mpjpy.memory.stack import MemoryStack
from mpjpy.memory.struct_arrays import StructArray
from mpjpy.memory.struct_classes import Struct, Union
from mpjpy.settings import parse_bytes, total_physical_bytes

__all__ = [
    "MemoryStack",
    "Pointer",
    "Struct",
    "StructArray",
    "Union",
    "available_physical_bytes",
    "format_bytes",
    "long",
    "max_bytes",
    "max_physical_bytes",
    "member",
    "memchr",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "parse_bytes",
    "physical_bytes",
    "size_t",
    "total_bytes",
    "total_count",
    "total_physical_bytes",
    "trim_memory",
]

max_bytes: int | str | None
"""The most that `total_bytes()` may reach, or None. Assign a number, or text like "2GiB"."""
max_physical_bytes: int | str | None
"""The same for `physical_bytes()`."""

sys.modules[__name__].__class__ = ModuleWithLimits
