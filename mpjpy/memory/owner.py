"""Who may use memory, and when it goes.

As with an arena's `Block`, an `Extent` lasts until its last reference dies, and each view is a
reference. Closing only takes it away from the pointers, so no view can dangle.
"""

import ctypes
import sys
from collections.abc import Callable
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from mpjpy.arena import account
from mpjpy.errors import WrongStateError

Origin = Literal["allocated", "adopted", "wrapped", "borrowed", "stack"]
ADDRESS_LIMIT = 1 << 8 * ctypes.sizeof(ctypes.c_void_p)


class Extent:
    """The bytes from `start` to `end` (None if unknown), valid while `keeper` lives."""

    __slots__ = ("__weakref__", "end", "entries", "keeper", "readonly", "start")

    def __init__(
        self, start: int, nbytes: int | None, keeper: object, readonly: bool = False
    ) -> None:
        self.start = start
        self.end = None if nbytes is None else start + nbytes
        self.keeper = keeper
        self.readonly = readonly
        # For a table of pointers: each slot's address, with the pointer put there and its memory.
        self.entries: dict[int, tuple[Any, Extent]] = {}

    def view(self, address: int, nbytes: int) -> NDArray[np.uint8]:
        """Return bytes that the caller has checked, as an array that keeps this extent alive."""
        return np.asarray(_Window(self, address, nbytes))


class _Window:
    __slots__ = ("__array_interface__", "extent")

    def __init__(self, extent: Extent, address: int, nbytes: int) -> None:
        self.extent = extent
        self.__array_interface__ = {
            "version": 3,
            "typestr": "|u1",
            "shape": (nbytes,),
            "data": (address, extent.readonly),
        }


class Adopted:
    """Foreign memory, which is in the accounts until this object dies and deallocates it."""

    def __init__(self, address: int, nbytes: int, deallocator: Callable[[Any], object]) -> None:
        self._argument: Any = address
        # Without argtypes ctypes would cut an integer to 32 bits, and cffi would refuse it.
        if hasattr(deallocator, "argtypes"):
            (declared, *_) = deallocator.argtypes or [ctypes.c_void_p]
            if hasattr(declared, "contents") or declared in (ctypes.c_void_p, ctypes.c_char_p):
                self._argument = ctypes.cast(address, declared)
        elif "_cffi_backend" in sys.modules:
            ffi = sys.modules["_cffi_backend"].FFI()
            if isinstance(deallocator, ffi.CData) or isinstance(
                getattr(deallocator, "__self__", None), sys.modules["_cffi_backend"].Lib
            ):
                self._argument = ffi.cast("void *", address)
        self._deallocator, self._nbytes = deallocator, nbytes
        # The module's globals may be gone when the interpreter's exit runs __del__.
        self._account = account
        account(nbytes, 1)

    def __del__(self) -> None:
        self._account(-self._nbytes, -1)
        self._deallocator(self._argument)


class Owner:
    """What all pointers into one extent share: the right to use it, and a count of references."""

    __slots__ = ("extent", "origin", "references")

    def __init__(self, extent: Extent, origin: Origin) -> None:
        self.extent: Extent | None = extent
        self.origin = origin
        self.references = 1

    def live(self) -> Extent:
        """Return the extent, or raise `WrongStateError` if it may no longer be used."""
        extent = self.extent
        if extent is not None:
            return extent
        if self.origin == "stack" and self.references:
            raise WrongStateError(
                "this memory's stack frame has ended; copy what must outlive the frame"
            )
        raise WrongStateError("this memory has been freed or closed")

    def drop(self, references: int) -> None:
        """Give up `references`, and the extent with the last one."""
        self.references -= references
        if not self.references:
            self.extent = None


def address_of(array: NDArray[Any]) -> int:
    """Return the address of an array's first element."""
    return int(array.__array_interface__["data"][0])
