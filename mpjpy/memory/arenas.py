"""The buddy allocator, as the rest of mpjpy uses it."""

import contextlib
import gc
import sys
from operator import index

from mpjpy.errors import LimitError
from mpjpy.memory._arena import Arena, Block, trim_all

__all__ = ["Arena", "Block", "message_arena", "take"]

message_arena = Arena(growth="fixed")
"""The arena of this process, for messages, pointers, and buffers that have no pool."""


def take(nbytes: int, zeroed: bool) -> Block:
    """Allocate for a pointer. Garbage may hold memory, so a limit is final only without it."""
    if index(nbytes) > sys.maxsize:
        raise LimitError(f"{nbytes} bytes do not fit in the address space")
    allocate = message_arena.take_zeroed if zeroed else message_arena.take
    with contextlib.suppress(LimitError):
        return allocate(nbytes)
    gc.collect()
    trim_all()
    return allocate(nbytes)
