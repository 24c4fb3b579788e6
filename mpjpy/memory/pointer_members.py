"""The values of the pointer and C string members of structs. slots.pxi loads and stores them."""

import ctypes
from typing import Any

import numpy as np

from mpjpy.errors import TypeMismatchError
from mpjpy.memory._access import (
    HELD_BY_BORROWED,
    MemoryRange,
    held_in,
    hold,
    pointer_at,
    pointer_over,
    text_at,
)
from mpjpy.memory.c_types import is_address
from mpjpy.memory.pointer import BYTE, Pointer

__all__ = [
    "HELD_BY_BORROWED",
    "Held",
    "c_pointer",
    "c_string",
    "counted",
    "held_in",
    "hold",
    "pointer_at",
    "text_at",
]

Held = dict[int, tuple[Any, MemoryRange]]
"""By the address of a member: the pointer that Python put there, and its memory."""


def counted(pointer: Pointer, length: int, where: str) -> Pointer:
    """End the range of `pointer` after `length` elements, which it must have."""
    if pointer and (length < 0 or (pointer.limit is not None and length > pointer.limit)):
        known = "" if pointer.limit is None else f", but it points at {pointer.limit} elements"
        raise IndexError(f"the length of {where} is {length}{known}")
    if pointer:
        pointer.limit = length
    return pointer


def c_string(value: Any, where: str) -> Pointer:
    """Return a pointer to a copy of text or bytes, or the pointer that was given."""
    if value is None or isinstance(value, Pointer):
        return Pointer.to(value) if value else Pointer()
    data = value.encode(errors="surrogateescape") if isinstance(value, str) else value
    if not isinstance(data, bytes):
        raise TypeError(f"{where} takes a str, bytes, a Pointer or None, not {value!r}")
    if b"\0" in data:
        raise ValueError(f"{where} is a C string, which cannot hold a NUL")
    return Pointer.to(bytearray(data + b"\0"))


def c_pointer(value: Any, element: np.dtype[Any], where: str) -> Pointer:
    """Return what a member that points at `element` holds once `value` is assigned to it."""
    if value is None or isinstance(value, int):
        return Pointer.from_address(value or 0)
    if hasattr(value, "_b_base_") and is_address(type(value)):
        address = ctypes.cast(value, ctypes.c_void_p).value or 0
        return pointer_over(MemoryRange(address, None, value), "wrapped", BYTE)
    pointer = Pointer.to(value.pointer if hasattr(type(value), "_held") else value)
    if element != pointer._dtype and BYTE not in (element, pointer._dtype):
        raise TypeMismatchError(f"{where} points at {element}, but the value has {pointer.dtype}")
    return pointer
