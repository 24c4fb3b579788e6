"""`BuddyPool`: buffers from a buddy allocator of their own."""

from typing import Literal
from weakref import WeakSet

from mpjpy.arena import Arena
from mpjpy.buffer._buffer import NIOBuffer
from mpjpy.errors import WrongStateError
from mpjpy.memory.sizes import checked_size, size_in_bytes


class BuddyPool:
    """A buddy allocator, which cuts buffers of `128 * 2**k` bytes from large regions.

    The first region has `region_size` bytes, rounded up to a power of two. With `growth="double"`
    each further region is twice as large; with `"fixed"` it is larger only for a larger request.
    A request that would take the regions past `max_bytes` raises `LimitError`. Both sizes are
    numbers, or text like "64MiB".
    """

    def __init__(
        self,
        region_size: int | str = 8 << 20,
        growth: Literal["double", "fixed"] = "double",
        max_bytes: int | str | None = None,
    ) -> None:
        limit = None if max_bytes is None else size_in_bytes(max_bytes, "max_bytes")
        self._arena = Arena(size_in_bytes(region_size, "region_size"), growth, limit)
        self._created: WeakSet[NIOBuffer] = WeakSet()

    def create(self, size: int) -> NIOBuffer:
        """Return a buffer of `size` zero bytes."""
        buffer = NIOBuffer(size, self._arena.take_zeroed(checked_size(size, "size")))
        self._created.add(buffer)
        return buffer

    def destroy(self, buffer: NIOBuffer) -> None:
        """Free a buffer from `create`. Its block is reused once no view of it is left."""
        if not isinstance(buffer, NIOBuffer) or buffer not in self._created:
            raise ValueError(f"expected a buffer that this pool created, but got {buffer!r}")
        if buffer._memory is None:
            raise WrongStateError("this buffer has already been released")
        buffer.free()

    def stats(self) -> dict[str, int]:
        """Return `regions`, `blocks`, `reserved_bytes`, `used_bytes` and `idle_bytes`."""
        return self._arena.stats()

    def trim(self) -> int:
        """Give every idle region back to the system, and return the number of bytes."""
        return self._arena.trim()
