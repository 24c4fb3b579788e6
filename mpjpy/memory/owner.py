"""The ownership and the lifetime of the memory that pointers point at.

Like an arena's `Block`, a `MemoryRange` lives until its last reference is gone, and each NumPy view
is a reference. Closing only takes the memory away from the pointers, so no view can dangle.
"""

import ctypes
import functools
import importlib
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mpjpy.arena import account
from mpjpy.errors import WrongStateError

Origin = Literal["allocated", "adopted", "wrapped", "borrowed", "stack"]
ADDRESS_LIMIT = 1 << 8 * ctypes.sizeof(ctypes.c_void_p)


class MemoryRange:
    """A range of addresses from `start` to `end` (None if unknown), which `keep_alive` owns."""

    __slots__ = ("__weakref__", "end", "held", "keep_alive", "readonly", "start")

    def __init__(
        self, start: int, nbytes: int | None, keep_alive: object, readonly: bool = False
    ) -> None:
        self.start = start
        self.end = None if nbytes is None else start + nbytes
        self.keep_alive = keep_alive
        self.readonly = readonly
        # For pointers stored here: by the address of each, the Pointer put there and its memory.
        self.held: dict[int, tuple[Any, MemoryRange]] = {}

    def view(self, address: int, nbytes: int) -> NDArray[np.uint8]:
        """Return bytes that the caller has checked, as an array that keeps this range alive."""
        return np.asarray(_ViewSource(self, address, nbytes))


class _ViewSource:
    """The object from which NumPy makes a view, and which the view then keeps alive."""

    __slots__ = ("__array_interface__", "memory")

    def __init__(self, memory: MemoryRange, address: int, nbytes: int) -> None:
        self.memory = memory
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (nbytes,),
            "data": (address, memory.readonly),
        }


class Adopted:
    """The owner of foreign memory, which counts in `total_bytes` until this object frees it."""

    def __init__(self, address: int, nbytes: int, deallocator: Callable[[Any], object]) -> None:
        self._argument: Any = address
        # Without argtypes ctypes would cut an integer to 32 bits, and cffi would refuse it.
        if hasattr(deallocator, "argtypes"):
            (declared, *_) = deallocator.argtypes or [ctypes.c_void_p]
            if hasattr(declared, "contents") or declared in (ctypes.c_void_p, ctypes.c_char_p):
                self._argument = ctypes.cast(address, declared)
        elif _is_from_cffi(deallocator):
            self._argument = _ffi().cast("void *", address)
        self._deallocator, self._nbytes = deallocator, nbytes
        # The module's globals may be gone when the interpreter's exit runs __del__.
        self._account = account
        account(nbytes, 1)

    def __del__(self) -> None:
        self._account(-self._nbytes, -1)
        self._deallocator(self._argument)


def _is_from_cffi(function: object) -> bool:
    """In cffi's API mode, a C function is a built-in method of a library object."""
    owners = function, getattr(function, "__self__", None)
    return any(type(owner).__module__ == "_cffi_backend" for owner in owners)


@functools.cache
def _ffi() -> Any:
    return importlib.import_module("cffi").FFI()


class Owner:
    """The state that all pointers into one range share: whether it is valid, and its references."""

    __slots__ = ("memory", "origin", "references")

    def __init__(self, memory: MemoryRange, origin: Origin) -> None:
        self.memory: MemoryRange | None = memory
        self.origin = origin
        self.references = 1

    def live(self) -> MemoryRange:
        """Return the range, or raise `WrongStateError` if it may no longer be used."""
        memory = self.memory
        if memory is not None:
            return memory
        if self.origin == "stack" and self.references:
            raise WrongStateError(
                "this memory's stack frame has ended; copy what must outlive the frame"
            )
        raise WrongStateError("this memory has been freed or closed")

    def drop(self, references: int) -> None:
        """Give up `references`, and the memory with the last of them."""
        self.references -= references
        if not self.references:
            self.memory = None


def address_of(array: NDArray[Any]) -> int:
    """Return the address of an array's first element."""
    return int(array.__array_interface__["data"][0])
