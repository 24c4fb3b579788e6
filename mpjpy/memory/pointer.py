"""`Pointer`: an address that knows its element type, its bounds and its owner."""

import sys
from collections.abc import Callable, Iterator
from operator import index
from typing import Any, NoReturn, Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from mpjpy.errors import TypeMismatchError, WrongStateError
from mpjpy.memory._access import (
    MemoryRange,
    PointerBase,
    allocated,
    pointer_over,
    set_pointer_class,
)
from mpjpy.memory.foreign_memory import array_for_pointer, c_argument, plain_dtype
from mpjpy.memory.meaning import check_assigned
from mpjpy.memory.owner import ADDRESS_LIMIT, Adopted, address_of
from mpjpy.memory.sizes import checked_byte, checked_size

BYTE = np.dtype(np.uint8)


class Pointer(PointerBase):
    """A checked pointer to elements of one `dtype` at an `address`. `Pointer()` is null.

    Its range is the elements from `position` to `limit`. Indexes, offsets, bulk operations, C
    calls, `int`, `==` and `hash` all start at `position`. Access outside the range is an
    `IndexError`, through a null pointer a `ValueError`, and after `close` a `WrongStateError`.
    `np.asarray` gives a view of the range, and the end of a `with` block closes the pointer.
    """

    def __init__(self) -> None:
        self._point_at(MemoryRange(0, 0, None), "borrowed", BYTE)

    @staticmethod
    def to_pointers(*pointers: "Pointer") -> "Pointer":
        """Return a `void**`, whose elements are pointers. It keeps their memory alive."""
        table = Pointer.allocate(np.uintp, len(pointers))
        table._is_table = True
        for slot, pointer in enumerate(pointers):
            table[slot] = pointer
        return table

    @staticmethod
    def from_address(
        address: int, nbytes: int | None = None, deallocator: Callable[[Any], object] | None = None
    ) -> "Pointer":
        """Point at foreign bytes, which are borrowed unless a `deallocator` is given.

        That is called once with the address, when no pointer, view or message needs the memory.
        Without `nbytes` nothing can be checked until `capacity` or `limit` is set.
        """
        address, size = checked_size(address, "address"), checked_size(nbytes or 0, "nbytes")
        if address + size >= ADDRESS_LIMIT or size > sys.maxsize:
            raise ValueError(f"{size} bytes at {address:#x} do not fit in the address space")
        if deallocator is not None and not callable(deallocator):
            raise TypeError(f"deallocator must be callable or None, not {deallocator!r}")
        if not address:
            if size:
                raise ValueError(f"the address is null, so it cannot have {size} bytes")
            return Pointer()
        keep_alive = None if deallocator is None else Adopted(address, size, deallocator)
        memory = MemoryRange(address, None if nbytes is None else size, keep_alive)
        return pointer_over(memory, "borrowed" if keep_alive is None else "adopted", BYTE)

    def realloc(self, nbytes: int) -> "Pointer":
        """Move an allocation into one of `nbytes`, and close this pointer unless that fails."""
        old = self._live()
        if not self.is_null and (
            self._owner.origin != "allocated" or self._address != old.start or not self._references
        ):
            raise WrongStateError("realloc needs the pointer that allocate, malloc or calloc gave")
        moved = allocated(checked_size(nbytes, "nbytes"), self._dtype, zeroed=False)
        if not self.is_null:
            new, kept = moved._live(), min(nbytes, (old.end or 0) - old.start)
            new.view(new.start, kept)[:] = old.view(old.start, kept)
            new.held = {at - old.start + new.start: each for at, each in old.held.items()}
            moved._is_table = self._is_table
            self.close()
        return moved

    @property
    def is_null(self) -> bool:
        """Whether the address is 0."""
        return not self._address

    @property
    def address(self) -> int:
        """The address of element 0, whatever the position."""
        self._live()
        return self._address

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of an element."""
        return self._dtype

    @property
    def sizeof(self) -> int:
        """The bytes of an element."""
        return self._dtype.itemsize

    @property
    def position(self) -> int:
        """The first element of the range. It is fixed once the pointer has been hashed."""
        return self._position

    @position.setter
    def position(self, position: int) -> None:
        self._checked_bound("position", position, 0, self.limit)
        if self._was_hashed and position != self._position:
            raise WrongStateError(
                "this pointer has been a key of a dict or a member of a set, which would lose it "
                "if its position moved; move a new pointer, from get_pointer(), or use "
                "int(pointer) as the key"
            )
        self._position = index(position)

    @property
    def limit(self) -> int | None:
        """The element after the range, or None if unknown."""
        return None if self._limit is None else (self._limit - self._address) // self.sizeof

    @limit.setter
    def limit(self, limit: int) -> None:
        self._limit = self._checked_bound("limit", limit, self._position, self.capacity)

    @property
    def capacity(self) -> int | None:
        """The number of elements, or None if unknown. A known capacity can only be lowered."""
        return None if self._end is None else (self._end - self._address) // self.sizeof

    @capacity.setter
    def capacity(self, capacity: int) -> None:
        end = self._end = self._checked_bound("capacity", capacity, self._position, self.capacity)
        self._limit = end if self._limit is None else min(self._limit, end)

    def with_byte_offset(self, offset: int) -> "Pointer":
        """Return a pointer `offset` bytes further on, or back, in the same memory."""
        memory, address, end = self._live(), self._current_address + index(offset), self._end
        if offset and self.is_null:
            raise ValueError("a null pointer cannot be moved")
        first = 1 if memory.end is None else memory.start
        if not first <= address <= (ADDRESS_LIMIT - 1 if end is None else end):
            raise IndexError(f"an offset of {offset} bytes leaves the memory of {self!r}")
        return self._derived(address)

    def get_pointer(self, i: int = 0) -> "Pointer":
        """Return a pointer `i` elements further on, or back, in the same memory."""
        return self.with_byte_offset(index(i) * self.sizeof)

    def cast(self, dtype: DTypeLike) -> "Pointer":
        """Return a pointer to the same bytes as elements of `dtype`."""
        typed = self._derived(self._current_address)
        typed._retype(dtype)
        return typed

    def get_byte_buffer(self, offset: int = 0, size: int | None = None) -> memoryview:
        """Return a view of `size` bytes of the range, or the rest. It outlives `close`."""
        return self._bytes(offset, size).data

    def put(self, source: Any) -> Self:
        """Copy an array, buffer or pointer's range to the start of the range.

        The element types must agree, unless one of them is plain bytes.
        """
        array = array_for_pointer(source, "source")
        alike = np.can_cast(plain_dtype(array.dtype), self._dtype, "equiv")
        if not alike and BYTE not in (array.dtype, self._dtype):
            raise TypeMismatchError(
                f"expected {self._dtype} or bytes, but source holds {array.dtype}; cast one of them"
            )
        target = self._bytes(0, array.nbytes, writing=True)
        target.view(self._dtype if alike else array.dtype).reshape(array.shape)[...] = array
        return self

    def fill(self, byte: int) -> Self:
        """Set each byte of the range to `byte`, given as signed or unsigned."""
        self._bytes(0, None, writing=True).fill(checked_byte(byte))
        return self

    def zero(self) -> Self:
        """Set each byte of the range to 0."""
        return self.fill(0)

    @property
    def reference_count(self) -> int:
        """The references to the memory: 1 for the first pointer, and 1 for each `retain`."""
        return 0 if self._owner.memory is None else self._owner.references

    def retain(self) -> Self:
        """Add a reference, which this pointer holds until `release` or `close`."""
        self._live()
        self._references += 1
        self._owner.references += 1
        return self

    def release(self) -> bool:
        """Give up one of this pointer's references; return True if that freed the memory."""
        self._live()
        if not self._references:
            raise WrongStateError("this pointer only borrows its memory; retain it before release")
        if self._owner.references == 1 and self._owner.origin in ("borrowed", "stack"):
            raise WrongStateError("this memory is borrowed, so only its owner can free it")
        self._references -= 1
        self._owner.drop(1)
        self._closed = not self._owner.references
        return self._closed

    def close(self) -> None:
        """End the use of this pointer and give up its references. Closing twice is an error.

        If that was the last reference, the pointers derived from it close too. Views stay valid.
        """
        if self._closed or self._references:
            self._live()
        self.__exit__()

    def __enter__(self) -> Self:
        self._live()
        return self

    def __exit__(self, *exception: object) -> None:
        references, self._references, self._closed = self._references, 0, True
        self._owner.drop(references)

    def __iter__(self) -> Iterator[Any]:
        return map(self.__getitem__, range(len(self)))

    @property
    def __array_interface__(self) -> dict[str, Any]:
        # Given a buffer for data, NumPy holds on to that, and not to a pointer that may be closed.
        data, dtype = self._bytes(0, len(self) * self.sizeof), self._dtype
        interface = {"version": 3, "shape": (len(self),), "typestr": dtype.str, "data": data}
        if dtype.kind not in "biufcSUmM" or dtype.isbuiltin == 2:
            # A list of fields would turn padding into members, and cannot name bfloat16.
            interface.update(typestr=f"|V{dtype.itemsize}", descr=dtype)
        return interface

    @property
    def _as_parameter_(self) -> Any:
        memory = self._live()
        if not self._address:
            return None
        return c_argument(memory, self._current_address, None if self._is_table else self._dtype)

    def __bool__(self) -> bool:
        return not self.is_null

    def __eq__(self, other: object) -> bool:
        return (
            self._current_address == other._current_address
            if isinstance(other, Pointer)
            else NotImplemented
        )

    def __hash__(self) -> int:
        self._was_hashed = True
        return hash(self._current_address)

    def __copy__(self) -> "Pointer":
        return self.with_byte_offset(0)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Pointer cannot be pickled or deep-copied; use np.array(pointer)")

    def __repr__(self) -> str:
        if self._closed or self._owner.memory is None:
            return "<Pointer, closed>"
        if self.is_null:
            return "<Pointer, null>"
        bounds = f"position {self._position}, limit {self.limit}, capacity {self.capacity}"
        return f"<Pointer to {self._dtype} at {self._address:#x}, {bounds}>"

    def _get(self, key: int | slice) -> Any:
        """Return a slice, or an element that is not a plain number."""
        if isinstance(key, slice):
            return self._elements()[key]
        value = self._element(key)[0]
        if not self._is_table:
            return value
        for pointer, memory in self._live().held.values():
            if memory.start <= int(value) < (memory.end or 0):
                found = pointer_over(memory, "borrowed", pointer.dtype)
                found._owner, found._references = pointer._owner, 0
                found._address, found._is_table = int(value), pointer._is_table
                return found
        return Pointer.from_address(int(value))

    def _set(self, key: int | slice, value: Any) -> None:
        """Assign anything but a plain number that fits its element, or raise."""
        if self._is_table:
            if isinstance(key, slice) or not isinstance(value, Pointer):
                raise TypeError(f"a void** takes one Pointer at an index, not {value!r} at {key}")
            slot = self._element(key)
            slot[0] = int(value)
            self._live().held[address_of(slot)] = value, value._live()
            return
        check_assigned(value, "the value")
        if isinstance(key, slice):
            self._elements()[key] = value
        else:
            self._element(key)[0] = value

    def _checked_bound(self, name: str, value: int, least: int, most: int | None) -> int:
        self._live()
        if most is None:
            most = min(ADDRESS_LIMIT - 1 - self._address, sys.maxsize) // self.sizeof
        if not least <= index(value) <= most:
            raise IndexError(f"{name} must be {least} to {most}, not {value}")
        return self._address + index(value) * self.sizeof

    def _element(self, i: int) -> NDArray[Any]:
        return self._bytes(index(i) * self.sizeof, self.sizeof).view(self._dtype)

    def _elements(self) -> NDArray[Any]:
        return self._bytes(0, None).view(self._dtype)


set_pointer_class(Pointer)
