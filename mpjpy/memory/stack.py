"""`MemoryStack`: scratch memory for C calls, released a frame at a time."""

import threading
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from operator import index
from typing import Self

from mpjpy.arena import take
from mpjpy.errors import LimitError, WrongStateError
from mpjpy.memory.owner import MemoryRange, Owner
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.sizes import checked_size, size_in_bytes

_Allocations = list[tuple[Owner, weakref.ref[MemoryRange]]]
_threads = threading.local()


class MemoryStack:
    """A stack allocator of `size` bytes (a number, or text like "1MiB"), for one thread."""

    def __init__(self, size: int | str = 64 << 10) -> None:
        self._block = take(size_in_bytes(size, "size"), zeroed=False)
        self._thread = threading.current_thread()
        self._used = 0
        self._frames: list[tuple[int, _Allocations]] = []
        self._ended: list[weakref.ref[MemoryRange]] = []

    @staticmethod
    def current() -> "MemoryStack":
        """Return this thread's own stack, of 64 KiB."""
        if not hasattr(_threads, "stack"):
            _threads.stack = MemoryStack()
        stack: MemoryStack = _threads.stack
        return stack

    @property
    def size(self) -> int:
        """The number of bytes in all."""
        return self._block.size

    @property
    def used(self) -> int:
        """The number of bytes allocated in the open frames, with their padding."""
        return self._used

    @contextmanager
    def frame(self) -> Iterator[Self]:
        """Open a frame, whose end releases all that was allocated inside it."""
        self._check_thread()
        frame: tuple[int, _Allocations] = self._used, []
        depth = len(self._frames)
        self._frames.append(frame)
        try:
            yield self
        finally:
            # Generators can leave frames out of order; the inner ones then end with the outer.
            if depth < len(self._frames) and self._frames[depth] is frame:
                for _, allocations in self._frames[depth:]:
                    for owner, memory in allocations:
                        owner.memory = None
                        self._ended.append(memory)
                del self._frames[depth:]
                self._used = frame[0]

    def malloc(self, nbytes: int, alignment: int = 16) -> Pointer:
        """Allocate bytes with undefined contents, until the end of the innermost frame."""
        self._check_thread()
        nbytes, alignment = checked_size(nbytes, "nbytes"), index(alignment)
        if alignment < 1 or alignment & (alignment - 1):
            raise ValueError(f"alignment must be a power of two, not {alignment}")
        if not self._frames:
            raise WrongStateError("no frame is open; allocate inside `with stack.frame():`")
        block = self._block
        # A view or a message that outlived its frame keeps the old block to itself.
        if any(memory() is not None for memory in self._ended):
            block = take(block.size, zeroed=False)
        start = self._used + -(block.address + self._used) % alignment
        if start + nbytes > block.size:
            raise LimitError(
                f"no room for {nbytes} bytes aligned to {alignment}: {self._used} of the stack's "
                f"{block.size} are in use. Make a larger MemoryStack, or use Pointer.malloc."
            )
        memory = MemoryRange(block.address + start, nbytes, block)
        pointer = Pointer._over(memory, "stack")
        self._block, self._used = block, start + nbytes
        self._ended.clear()
        self._frames[-1][1].append((pointer._owner, weakref.ref(memory)))
        return pointer

    def calloc(self, nbytes: int, alignment: int = 16) -> Pointer:
        """Like `malloc`, for zero bytes."""
        return self.malloc(nbytes, alignment).zero()

    def _check_thread(self) -> None:
        if threading.current_thread() is not self._thread:
            raise WrongStateError(
                f"this stack belongs to the thread {self._thread.name}; use MemoryStack.current()"
            )
