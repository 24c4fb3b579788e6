"""`Struct` and `Union`: C's aggregates, declared as classes."""

import ctypes
from operator import index
from typing import Any, ClassVar, Self, overload

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import WrongStateError
from mpjpy.memory import access_errors, pointer_members
from mpjpy.memory.c_types import AGGREGATES
from mpjpy.memory.declarations import declared
from mpjpy.memory.foreign_memory import c_argument
from mpjpy.memory.member_access import attribute_for
from mpjpy.memory.pointer import BYTE, Pointer
from mpjpy.memory.sizes import checked_size
from mpjpy.memory.stack import MemoryStack
from mpjpy.memory.struct_arrays import StructArray
from mpjpy.memory.struct_layouts import StructLayout, layout_of
from mpjpy.memory.struct_storage import StructStorage


class _StructType(type):
    """The metaclass of structs, with which `T * n` declares an array member."""

    def __new__(
        mcs, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any
    ) -> "_StructType":
        # Without slots, a misspelt member would become a Python attribute.
        return super().__new__(mcs, name, bases, {"__slots__": (), **body}, **options)

    def __mul__(cls, count: int) -> Any:
        return cls.ctype * count  # type: ignore[attr-defined]


class Struct(StructStorage, metaclass=_StructType):
    """A C struct, declared by a subclass with annotated members. `T(**members)` starts as zero.

    A member is a ctypes scalar, a NumPy integer or float type, `size_t`, `long`, `Pointer`,
    `ctypes.c_char_p`, a `Struct`, a `Union`, or `type * n`; see `member` for more. The class
    keyword `pack=n` acts as `#pragma pack(n)`. Nested structs and arrays are live views. To
    tell a type checker what a member reads as, write `Annotated[float, ctypes.c_double]`.
    """

    SIZEOF: ClassVar[int]
    """The bytes of one struct, padding included."""
    ALIGNOF: ClassVar[int]
    """The alignment of a struct in bytes."""
    dtype: ClassVar[np.dtype[Any]]
    """The NumPy record with this layout. Addresses are unsigned integers."""
    ctype: ClassVar[Any] = type("Struct", (ctypes.Structure,), {})
    """The ctypes type with this layout, for a function that takes the struct by value."""
    _layout: ClassVar[StructLayout] = layout_of(ctype)

    def __init_subclass__(cls, pack: int | None = None, travels_as: str | None = None) -> None:
        cls.ctype = declared(cls, cls.ctype, pack, travels_as)
        cls.ctype._struct_ = cls
        cls.SIZEOF, cls.ALIGNOF = ctypes.sizeof(cls.ctype), ctypes.alignment(cls.ctype)
        cls._layout = layout_of(cls.ctype)
        cls.dtype = cls._layout.dtype
        for name in vars(cls.ctype).get("_anonymous_", ()):
            delattr(cls, name)
        for name, member in cls._layout.members.items():
            if hasattr(Struct, name) or name in Struct.__annotations__:
                raise TypeError(f"the member {cls.__name__}.{name} hides Struct.{name}; rename it")
            setattr(cls, name, attribute_for(member))

    @classmethod
    def offsetof(cls, name: str) -> int:
        """Return the offset of a member in bytes; of a nested one with a name like "a.b"."""
        first, _, rest = name.partition(".")
        member = cls._layout.members.get(first)
        if member is None or (rest and not issubclass(member.ctype, AGGREGATES)):
            raise AttributeError(f"{cls.__name__} has no member {name!r}")
        return member.offset + (int(member.ctype._struct_.offsetof(rest)) if rest else 0)

    @overload
    @classmethod
    def create(cls, n: None = None) -> Self: ...
    @overload
    @classmethod
    def create(cls, n: int) -> StructArray[Self]: ...
    @classmethod
    def create(cls, n: int | None = None) -> Any:
        """Return a zeroed struct, or an array of `n`, which the collector releases."""
        return cls._over(Pointer.calloc(cls._size(n)), n)

    @overload
    @classmethod
    def malloc(cls, n: None = None, *, stack: MemoryStack | None = None) -> Self: ...
    @overload
    @classmethod
    def malloc(cls, n: int, *, stack: MemoryStack | None = None) -> StructArray[Self]: ...
    @classmethod
    def malloc(cls, n: int | None = None, *, stack: MemoryStack | None = None) -> Any:
        """Return an undefined struct, or `n`: until `free`, or the end of the frame of `stack`.

        Its pointers and C strings are null, since reading them would otherwise crash.
        """
        if cls._layout.address_offsets:
            return cls.calloc(n, stack=stack)
        if stack is None:
            return cls._over(Pointer.malloc(cls._size(n)), n, owns=True)
        return cls._over(stack.malloc(cls._size(n), cls.ALIGNOF), n)

    @overload
    @classmethod
    def calloc(cls, n: None = None, *, stack: MemoryStack | None = None) -> Self: ...
    @overload
    @classmethod
    def calloc(cls, n: int, *, stack: MemoryStack | None = None) -> StructArray[Self]: ...
    @classmethod
    def calloc(cls, n: int | None = None, *, stack: MemoryStack | None = None) -> Any:
        """Like `malloc`, all zero."""
        if stack is None:
            return cls._over(Pointer.calloc(cls._size(n)), n, owns=True)
        return cls._over(stack.calloc(cls._size(n), cls.ALIGNOF), n)

    @overload
    @classmethod
    def from_buffer(cls, memory: Any, n: None = None) -> Self: ...
    @overload
    @classmethod
    def from_buffer(cls, memory: Any, n: int) -> StructArray[Self]: ...
    @classmethod
    def from_buffer(cls, memory: Any, n: int | None = None) -> Any:
        """Return the struct, or `n`, at the start of a buffer or a pointer's range, uncopied."""
        size = cls._size(n)
        pointer = Pointer.to(memory.pointer if isinstance(memory, StructStorage) else memory)
        pointer._retype(BYTE)
        limit = pointer.limit
        if pointer.is_null or (limit is not None and limit < size):
            raise ValueError(f"{cls.__name__} needs {size} bytes, but memory has {limit}")
        pointer.capacity = size
        return cls._over(pointer, n)

    @overload
    @classmethod
    def from_address(cls, address: int | Pointer | None, n: None = None) -> Self: ...
    @overload
    @classmethod
    def from_address(cls, address: int | Pointer | None, n: int) -> StructArray[Self]: ...
    @classmethod
    def from_address(cls, address: int | Pointer | None, n: int | None = None) -> Any:
        """Return the struct, or `n`, in memory that someone else owns and keeps valid.

        What is assigned to its pointers and C strings lives until they are assigned again.
        """
        if not address:
            raise ValueError(f"the address of a {cls.__name__} is null; see from_address_or_none")
        if not isinstance(address, Pointer):
            address = Pointer.from_address(address, cls._size(n))
        return cls.from_buffer(address, n)

    @overload
    @classmethod
    def from_address_or_none(cls, address: int | Pointer | None, n: None = None) -> Self | None: ...
    @overload
    @classmethod
    def from_address_or_none(
        cls, address: int | Pointer | None, n: int
    ) -> StructArray[Self] | None: ...
    @classmethod
    def from_address_or_none(cls, address: int | Pointer | None, n: int | None = None) -> Any:
        """Like `from_address`, but return None for a null address."""
        return cls.from_address(address, n) if address else None

    def set(self, other: Self) -> Self:
        """Copy all members of `other`, and keep alive what its pointers keep."""
        if not isinstance(other, Struct) or not issubclass(other.ctype, self.ctype):
            raise TypeError(f"expected a {type(self).__name__}, not {type(other).__name__}")
        moved = {at: other._held.get(other.address + at) for at in self._layout.address_offsets}
        self._bytes(0, self.SIZEOF, True)[:] = other._bytes(0, self.SIZEOF)
        for at, entry in moved.items():
            self._held.pop(self.address + at, None)
            if entry is not None:
                self._held[self.address + at] = entry
        return self

    def clear(self) -> None:
        """Set every byte to zero."""
        self.set(self.create())

    def validate(self) -> None:
        """Raise ValueError if a member declared non-null is null, here or in a nested struct.

        A length that passes the known end of its pointer's memory is an IndexError.
        """
        self._memory._live()
        for member in (each for each in self._layout.members.values() if each.is_active):
            slot = self.address + member.offset
            if member.non_null and not pointer_members.pointer_at(self._held, slot):
                raise ValueError(f"{type(self).__name__}.{member.path[0]} must not be null")
            if member.length:
                getattr(self, member.path[0])
            for start in member.starts if member.inner else ():
                member.element._struct_._over(self._memory, None, self._offset + start).validate()

    def __repr__(self) -> str:
        try:
            return f"<{type(self).__name__} at {self.address:#x}: {self._records()}>"
        except WrongStateError:
            return f"<{type(self).__name__}, freed>"

    @property
    def _as_parameter_(self) -> Any:
        return c_argument(self._memory._live(), self.address, None)

    @classmethod
    def _size(cls, n: int | None) -> int:
        if not cls._layout.members:
            raise access_errors.no_members(cls)
        return cls.SIZEOF * (1 if n is None else checked_size(n, "n"))

    @classmethod
    def _over(cls, memory: Pointer, n: int | None, offset: int = 0, owns: bool = False) -> Any:
        made = cls.__new__(cls) if n is None else StructArray._of(cls, index(n), cls.SIZEOF)
        return made._placed(memory, offset, owns)

    def _records(self) -> NDArray[Any]:
        return np.ndarray((), self.dtype, self._bytes(0, self.SIZEOF))

    def _item_ctype(self) -> Any:
        return self.ctype

    def _bytes(self, offset: int, size: int, writing: bool = False) -> NDArray[np.uint8]:
        return self._memory._bytes(self._offset + offset, size, writing)


class Union(Struct):
    """A C union. Only with the class keyword `travels_as="member"` can it be in a message."""

    ctype = type("Union", (ctypes.Union,), {})
