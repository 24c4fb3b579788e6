"""`MemoryStack`: scratch memory for C calls, released a frame at a time."""

import functools
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any, Self

from mpjpy.memory._access import FrameBase, StackBase, set_bytes
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.sizes import size_in_bytes

_threads = threading.local()


class _Frame(FrameBase):
    """A frame, which as a decorator opens a new frame for each call."""

    __slots__ = ()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def in_frame(*arguments: Any, **options: Any) -> Any:
            with _Frame(self._stack):
                return function(*arguments, **options)

        return in_frame


class MemoryStack(StackBase):
    """A stack allocator of `size` bytes (a number, or text like "1MiB"), for one thread."""

    def __init__(self, size: int | str = 64 << 10) -> None:
        super().__init__(size_in_bytes(size, "size"))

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

    def frame(self) -> "AbstractContextManager[Self, None]":
        """Open a frame, whose end releases all that was allocated inside it."""
        return _Frame(self)

    def calloc(self, nbytes: int, alignment: int = 16) -> Pointer:
        """Like `malloc`, for zero bytes."""
        pointer = self.malloc(nbytes, alignment)
        set_bytes(pointer, 0, nbytes)
        return pointer
