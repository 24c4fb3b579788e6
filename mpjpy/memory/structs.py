"""`Struct`, `Union` and `StructArray`: C structs in native memory."""

import ctypes
from collections.abc import Iterator
from operator import index
from typing import Any, ClassVar, Generic, NoReturn, Self, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from mpjpy.errors import WrongStateError
from mpjpy.memory import addresses
from mpjpy.memory.declarations import declared
from mpjpy.memory.exports import checked_size
from mpjpy.memory.layouts import (
    AGGREGATES,
    Member,
    dtype_of,
    is_address,
    is_string,
    members_of,
    pointee,
    unwrapped,
)
from mpjpy.memory.pointer import Pointer
from mpjpy.memory.stack import MemoryStack
from mpjpy.memory.values import converted

_S = TypeVar("_S", bound="Struct")


class Structs:
    """What one struct and an array of them share: a place in memory, and maybe its ownership."""

    __slots__ = ("__weakref__", "_memory", "_offset", "_owns")
    _memory: Pointer
    _offset: int
    _owns: bool

    def _placed(self, memory: Pointer, offset: int, owns: bool = False) -> Self:
        self._memory, self._offset, self._owns = memory, offset, owns
        return self

    def _records(self) -> NDArray[Any]:
        raise NotImplementedError

    @property
    def _held(self) -> addresses.Held:
        return addresses.held_in(self._memory)

    @property
    def address(self) -> int:
        """The address of the first byte."""
        return int(self._memory) + self._offset

    @property
    def pointer(self) -> Pointer:
        """A pointer to these structs, for C calls. A struct also passes into ctypes as it is."""
        records = self._records()
        if not records.flags.c_contiguous:
            raise ValueError("a pointer needs contiguous structs, but this slice has a step")
        pointer = self._memory.with_byte_offset(self._offset).cast(records.dtype)
        pointer.capacity = records.size
        return pointer

    def free(self) -> None:
        """Release what `malloc` or `calloc` gave. Later use raises; NumPy views stay valid."""
        self.__enter__().__exit__()

    def __enter__(self) -> Self:
        self._memory._live()
        if not self._owns:
            raise WrongStateError(
                "only the result of malloc or calloc without a stack can be freed; this memory is "
                "borrowed, or is released by the collector or with its frame"
            )
        return self

    def __exit__(self, *exception: object) -> None:
        self._memory.__exit__()

    @property
    def _as_parameter_(self) -> Any:
        return self.pointer._as_parameter_

    @property
    def __array_interface__(self) -> dict[str, Any]:
        records = self._records()
        return {
            "version": 3,
            "shape": records.shape,
            "strides": records.strides,
            "typestr": f"|V{records.itemsize}",
            "descr": records.dtype,
            "data": self._memory._bytes(0, None),
            "offset": self._offset,
        }

    def __reduce__(self) -> NoReturn:
        raise TypeError("structs cannot be pickled or copied like that; use set or mpjpy.dumps")


class _StructType(type):
    def __new__(
        mcs, name: str, bases: tuple[type, ...], body: dict[str, Any], **options: Any
    ) -> "_StructType":
        # Without slots, a misspelt member would become a Python attribute.
        return super().__new__(mcs, name, bases, {"__slots__": (), **body}, **options)

    def __mul__(cls, count: int) -> Any:
        return cls.ctype * count  # type: ignore[attr-defined]


class Struct(Structs, metaclass=_StructType):
    """A C struct, declared by a subclass with annotated members. `T(**members)` starts as zero.

    A member is a ctypes scalar, a NumPy integer or float type, `size_t`, `long`, `Pointer`,
    `ctypes.c_char_p`, a `Struct`, a `Union`, or `type * n`; see `member` for more. The class
    keyword `pack=n` acts as `#pragma pack(n)`. Nested structs and arrays are live views.
    """

    SIZEOF: ClassVar[int]
    ALIGNOF: ClassVar[int]
    dtype: ClassVar[np.dtype[Any]]
    """The NumPy record with this layout. Addresses are unsigned integers."""
    ctype: ClassVar[Any] = type("Struct", (ctypes.Structure,), {})
    """The ctypes type with this layout, for a function that takes the struct by value."""
    _members: ClassVar[dict[str, Member]] = {}

    def __init_subclass__(cls, pack: int | None = None, travels_as: str | None = None) -> None:
        cls.ctype = declared(cls, cls.ctype, pack, travels_as)
        cls.ctype._struct_ = cls
        cls.SIZEOF, cls.ALIGNOF = ctypes.sizeof(cls.ctype), ctypes.alignment(cls.ctype)
        cls.dtype = dtype_of(cls.ctype)
        cls._members = {member.name: member for member in members_of(cls.ctype)}
        for name in vars(cls.ctype).get("_anonymous_", ()):
            delattr(cls, name)
        for name, member in cls._members.items():
            if hasattr(Struct, name) or name in Struct.__annotations__:
                raise TypeError(f"the member {cls.__name__}.{name} hides Struct.{name}; rename it")
            setattr(cls, name, _property(member))

    def __init__(self, **members: Any) -> None:
        self._placed(Pointer.calloc(self._size(None)), 0)
        for name, value in members.items():
            if name not in self._members:
                raise TypeError(f"{type(self).__name__} has no member {name!r}")
            setattr(self, name, value)

    @classmethod
    def offsetof(cls, name: str) -> int:
        """Return the offset of a member in bytes; of a nested one with a name like "a.b"."""
        first, _, rest = name.partition(".")
        member = cls._members.get(first)
        if member is None or (rest and not issubclass(member.ctype, AGGREGATES)):
            raise AttributeError(f"{cls.__name__} has no member {name!r}")
        return member.offset + (int(member.ctype._struct_.offsetof(rest)) if rest else 0)

    @classmethod
    def create(cls, n: int | None = None) -> Any:
        """Return a zeroed struct, or an array of `n`, which the collector releases."""
        return cls._over(Pointer.calloc(cls._size(n)), n)

    @classmethod
    def malloc(cls, n: int | None = None, *, stack: MemoryStack | None = None) -> Any:
        """Return an undefined struct, or `n`: until `free`, or the end of the frame of `stack`.

        Its pointers and C strings are null, since reading them would otherwise crash.
        """
        if addresses.address_offsets(cls.ctype):
            return cls.calloc(n, stack=stack)
        if stack is None:
            return cls._over(Pointer.malloc(cls._size(n)), n, owns=True)
        return cls._over(stack.malloc(cls._size(n), cls.ALIGNOF), n)

    @classmethod
    def calloc(cls, n: int | None = None, *, stack: MemoryStack | None = None) -> Any:
        """Like `malloc`, all zero."""
        if stack is None:
            return cls._over(Pointer.calloc(cls._size(n)), n, owns=True)
        return cls._over(stack.calloc(cls._size(n), cls.ALIGNOF), n)

    @classmethod
    def from_buffer(cls, memory: Any, n: int | None = None) -> Any:
        """Return the struct, or `n`, at the start of a buffer or a pointer's window, uncopied."""
        size = cls._size(n)
        pointer = Pointer.to(memory.pointer if isinstance(memory, Structs) else memory).cast("u1")
        if not pointer or (pointer.limit is not None and pointer.limit < size):
            raise ValueError(f"{cls.__name__} needs {size} bytes, but memory has {pointer.limit}")
        pointer.capacity = size
        return cls._over(pointer, n)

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

    @classmethod
    def from_address_or_none(cls, address: int | Pointer | None, n: int | None = None) -> Any:
        """Like `from_address`, but return None for a null address."""
        return cls.from_address(address, n) if address else None

    def set(self, other: Self) -> Self:
        """Copy all members of `other`, and keep alive what its pointers keep."""
        if not isinstance(other, Struct) or not issubclass(other.ctype, self.ctype):
            raise TypeError(f"expected a {type(self).__name__}, not {type(other).__name__}")
        source, held = other.address, other._held
        moved = {at: held.get(source + at) for at in addresses.address_offsets(self.ctype)}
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
        is_union = issubclass(self.ctype, ctypes.Union)
        if is_union and not hasattr(self.ctype, "_travels_as_"):
            return
        for member in members_of(self.ctype, True) if is_union else self._members.values():
            slot = self.address + member.offset
            if member.non_null and not addresses.pointer_at(self._held, slot):
                raise ValueError(f"{type(self).__name__}.{member.name} must not be null")
            element = unwrapped(member.ctype)[0]
            if member.length is not None:
                self._read(member)
            elif issubclass(element, AGGREGATES):
                for at in range(0, ctypes.sizeof(member.ctype), ctypes.sizeof(element)):
                    self._read(member._replace(ctype=element, offset=member.offset + at)).validate()

    def __repr__(self) -> str:
        try:
            return f"<{type(self).__name__} at {self.address:#x}: {self._records()}>"
        except WrongStateError:
            return f"<{type(self).__name__}, freed>"

    @classmethod
    def _size(cls, n: int | None) -> int:
        if not cls._members:
            raise TypeError(f"{cls.__name__} has no members; declare some in a subclass")
        return cls.SIZEOF * (1 if n is None else checked_size(n, "n"))

    @classmethod
    def _over(cls, memory: Pointer, n: int | None, offset: int = 0, owns: bool = False) -> Any:
        made = cls.__new__(cls) if n is None else StructArray._of(cls, index(n), cls.SIZEOF)
        return made._placed(memory, offset, owns)

    def _records(self) -> NDArray[Any]:
        return np.ndarray((), self.dtype, self._bytes(0, self.SIZEOF))

    def _bytes(self, offset: int, size: int, writing: bool = False) -> NDArray[np.uint8]:
        return self._memory._bytes(self._offset + offset, size, writing)

    def _read(self, member: Member) -> Any:
        name, ctype, offset, length, _ = member
        element, shape = unwrapped(ctype)
        if issubclass(element, AGGREGATES) and len(shape) < 2:
            self._memory._live()
            count = shape[0] if shape else None
            return element._struct_._over(self._memory, count, self._offset + offset)
        if shape and (issubclass(element, AGGREGATES) or is_address(element)):
            return tuple(self._read(item) for item in _items(member))
        if is_string(ctype):
            return addresses.text_at(self._held, self.address + offset)
        if is_address(ctype):
            dtype = dtype_of(pointee(ctype)).base
            pointer = addresses.pointer_at(self._held, self.address + offset, dtype)
            if length is None:
                return pointer
            where = f"{type(self).__name__}.{name}"
            return addresses.counted(pointer, getattr(self, length), where)
        array = np.ndarray((), dtype_of(ctype), self._bytes(offset, ctypes.sizeof(ctype)))
        return array if shape else array.item()

    def _write(self, member: Member, value: Any) -> None:
        name, ctype, offset, length, _ = member
        where, (element, shape) = f"{type(self).__name__}.{name}", unwrapped(ctype)
        data = self._bytes(offset, ctypes.sizeof(ctype), True)
        if shape and (issubclass(element, AGGREGATES) or is_address(element)):
            if len(value) != shape[0]:
                raise ValueError(f"{where} has {shape[0]} items, but the value has {len(value)}")
            # In a copy, so that a bad item changes nothing and the items may overlap.
            staged = self.create().set(self)
            for item, part in zip(_items(member), value, strict=True):
                staged._write(item, part)
            self.set(staged)
        elif issubclass(ctype, AGGREGATES):
            self._read(member).set(value)
        elif is_string(ctype):
            addresses.hold(self._held, self.address + offset, addresses.c_string(value, where))
        elif is_address(ctype):
            pointer = addresses.c_pointer(value, ctype, where)
            if length is not None and pointer.limit is not None:
                count, rest = divmod(pointer.limit * pointer.sizeof, ctypes.sizeof(pointee(ctype)))
                if rest:
                    raise ValueError(f"the value for {where} ends {rest} bytes into an element")
                setattr(self, length, count)
            addresses.hold(self._held, self.address + offset, pointer)
        else:
            dtype = dtype_of(ctype)
            np.ndarray((), dtype, data)[...] = converted(value, dtype, where)


class Union(Struct):
    """A C union. Only with the class keyword `travels_as="member"` can it be in a message."""

    ctype = type("Union", (ctypes.Union,), {})


class StructArray(Structs, Generic[_S]):
    """Structs in a row, made by `create(n)` and its kin. Items and slices are views.

    `np.asarray` gives their records, and `structs["name"]` one member of all, without a copy.
    """

    __slots__ = ("_count", "_step", "_struct")
    _count: int
    _step: int
    _struct: type[_S]

    def __init__(self) -> None:
        raise TypeError("make an array of structs with create(n), malloc(n) or calloc(n)")

    @staticmethod
    def _of(struct: type[_S], count: int, step: int) -> "StructArray[_S]":
        made: StructArray[_S] = StructArray.__new__(StructArray)
        made._struct, made._count, made._step = struct, count, step
        return made

    @property
    def dtype(self) -> np.dtype[Any]:
        """The record of one struct."""
        return self._struct.dtype

    def set(self, other: "StructArray[_S]") -> Self:
        """Copy as many structs of the same class, which may overlap these."""
        if not isinstance(other, StructArray) or not issubclass(other._struct, self._struct):
            raise TypeError(f"expected an array of {self._struct.__name__}, not {other!r}")
        if len(other) != len(self):
            raise ValueError(f"expected {len(self)} structs, but got {len(other)}")
        if addresses.address_offsets(self._struct.ctype):
            copies = [self._struct.create().set(item) for item in other]
            for item, copy in zip(self, copies, strict=True):
                item.set(copy)
        else:
            self._blobs()[...] = other._blobs()
        return self

    def clear(self) -> None:
        """Set every byte to zero."""
        self._blobs()[...] = 0
        offsets, held = addresses.address_offsets(self._struct.ctype), self._held
        for item in self if held and offsets else ():
            item.clear()

    def validate(self) -> None:
        """Validate every struct."""
        for item in self:
            item.validate()

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[_S]:
        return (self[i] for i in range(self._count))

    @overload
    def __getitem__(self, key: int) -> _S: ...
    @overload
    def __getitem__(self, key: slice) -> "StructArray[_S]": ...
    @overload
    def __getitem__(self, key: str) -> NDArray[Any]: ...
    def __getitem__(self, key: int | slice | str) -> Any:
        self._memory._live()
        if isinstance(key, str):
            return self._records()[key]
        if isinstance(key, slice):
            span = range(self._count)[key]
            step = self._step * span.step if len(span) > 1 else self._struct.SIZEOF
            offset = self._offset + (span.start * self._step if span else 0)
            return self._of(self._struct, len(span), step)._placed(self._memory, offset)
        if not -self._count <= index(key) < self._count:
            raise IndexError(f"index {key} is outside an array of {self._count} structs")
        offset = self._offset + index(key) % self._count * self._step
        return self._struct._over(self._memory, None, offset)

    def __setitem__(self, key: int | slice | str, value: Any) -> None:
        if isinstance(key, str):
            self[key][...] = value
        else:
            self[key].set(value)

    def __repr__(self) -> str:
        return f"<array of {self._count} {self._struct.__name__}>"

    def _records(self) -> NDArray[Any]:
        memory = self._memory._bytes(0, None)
        return np.ndarray((self._count,), self.dtype, memory, self._offset, (self._step,))

    def _blobs(self) -> NDArray[np.uint8]:
        return self._records()[:, None].view(np.uint8)


def _property(member: Member) -> property:
    return property(lambda self: self._read(member), lambda self, value: self._write(member, value))


def _items(member: Member) -> Iterator[Member]:
    ctype = member.ctype._type_
    for i in range(member.ctype._length_):
        yield member._replace(ctype=ctype, offset=member.offset + i * ctypes.sizeof(ctype))
