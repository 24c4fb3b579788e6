"""Who owns bytes: the buddy allocator that all message memory comes from."""

from mpjpy.memory._arena import Arena, Block

__all__ = ["Arena", "Block", "message_arena"]

message_arena = Arena(growth="fixed")
"""The arena of this process, for messages and for buffers that have no pool."""
