"""Who owns the memory behind a pointer, and how adopted memory is freed."""

import ctypes
import functools
import importlib
from collections.abc import Callable
from typing import Any, Literal

from numpy.typing import NDArray

from mpjpy.arena import account

Origin = Literal["allocated", "adopted", "wrapped", "borrowed", "stack"]
ADDRESS_LIMIT = 1 << 8 * ctypes.sizeof(ctypes.c_void_p)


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


def address_of(array: NDArray[Any]) -> int:
    """Return the address of an array's first element."""
    return int(array.__array_interface__["data"][0])
