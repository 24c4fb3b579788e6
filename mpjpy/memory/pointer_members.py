"""The pointer and C string members of structs, and the memory that they keep alive.

A `slot` is the address of such a member itself, as opposed to the address that it holds.
"""

import ctypes
from typing import Any

import numpy as np

from mpjpy.errors import TypeMismatchError
from mpjpy.memory._access import MemoryRange, pointer_over
from mpjpy.memory.c_types import is_address
from mpjpy.memory.pointer import BYTE, Pointer

Held = dict[int, tuple[Any, MemoryRange]]
"""By the address of a member: the pointer that Python put there, and its memory."""

HELD_BY_BORROWED: Held = {}
"""One table for all structs in borrowed memory, which C may read after Python has dropped them."""


def held_in(pointer: Pointer) -> Held:
    """Return what the structs in the memory of `pointer` keep alive."""
    memory = pointer._live()
    if pointer._owner.origin == "borrowed" and memory.held is not HELD_BY_BORROWED:
        HELD_BY_BORROWED.update(memory.held)
        memory.held = HELD_BY_BORROWED
    return memory.held


def hold(held: Held, slot: int, pointer: Pointer) -> None:
    """Make the member at the address `slot` point where `pointer` does."""
    value = int(pointer)
    ctypes.c_void_p.from_address(slot).value = value
    if value:
        held[slot] = pointer, pointer._live()
    else:
        held.pop(slot, None)


def pointer_at(held: Held, slot: int, dtype: np.dtype[Any] = BYTE) -> Pointer:
    """Return the member at the address `slot`, with its bounds and owner if Python set it."""
    address = ctypes.c_void_p.from_address(slot).value or 0
    if not address:
        return Pointer()
    pointer: Pointer | None = held[slot][0] if slot in held else None
    if pointer is not None and (
        pointer._current_address == address
        or pointer._current_address < address < (pointer._limit or 0)
    ):
        pointer = pointer._derived(address)
    else:
        pointer = Pointer.from_address(address)
    pointer._retype(dtype)
    return pointer


def counted(pointer: Pointer, length: int, where: str) -> Pointer:
    """End the range of `pointer` after `length` elements, which it must have."""
    if pointer and (length < 0 or (pointer.limit is not None and length > pointer.limit)):
        known = "" if pointer.limit is None else f", but it points at {pointer.limit} elements"
        raise IndexError(f"the length of {where} is {length}{known}")
    if pointer:
        pointer.limit = length
    return pointer


def text_at(held: Held, slot: int) -> str | None:
    """Return the C string member at the address `slot`. Bytes that are not UTF-8 are escaped."""
    pointer = pointer_at(held, slot)
    if not pointer._address:
        return None
    if pointer._limit is None:
        data = ctypes.string_at(int(pointer))
    else:
        data, end, _ = pointer._bytes(0, None).tobytes().partition(b"\0")
        if not end:
            raise IndexError(f"the C string in {pointer!r} has no NUL at its end")
    return data.decode(errors="surrogateescape")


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
