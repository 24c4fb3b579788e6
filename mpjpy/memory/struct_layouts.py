"""The layout of a struct type, from which its class, its dtype and its messages are derived."""

import ctypes
import functools
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from mpjpy.errors import UnsupportedTypeError
from mpjpy.memory.c_types import AGGREGATES, is_address, is_chars, is_string, pointee, unwrapped

MemberPath = tuple[str, ...]


class StructMember(NamedTuple):
    """A member of a struct or union, `offset` bytes from the start of its enclosing struct."""

    path: MemberPath
    """Its name, after those of the structs around it."""
    ctype: Any
    offset: int
    length: MemberPath
    """For a pointer, the path of the member that counts its elements, if any does."""
    non_null: bool
    is_active: bool
    """False for the members of a union other than the one that `travels_as` names."""

    @property
    def element(self) -> Any:
        """The type of the member, or of its elements if it is an array."""
        return unwrapped(self.ctype)[0]

    @property
    def shape(self) -> tuple[int, ...]:
        return unwrapped(self.ctype)[1]

    @property
    def inner(self) -> "StructLayout | None":
        """The layout of its elements, if they are structs."""
        return layout_of(self.element) if issubclass(self.element, AGGREGATES) else None

    @property
    def starts(self) -> range:
        """The offset of each of its elements."""
        step = ctypes.sizeof(self.element) or 1
        return range(self.offset, self.offset + ctypes.sizeof(self.ctype), step)


class StructLayout:
    """The members of a ctypes struct or union, with those of its bases and anonymous members.

    The properties that concern messages raise a TypeError if the struct cannot be sent.
    """

    def __init__(self, ctype: Any) -> None:
        self.ctype = ctype
        self._unions_without_choice: list[str] = []
        members = list(self._read(ctype))
        self.members = {member.path[0]: member for member in members}
        self.dtype = self._record((member, dtype_of(member.element)) for member in members)

    def _read(self, ctype: Any) -> Iterator[StructMember]:
        is_union, chosen = issubclass(ctype, ctypes.Union), getattr(ctype, "_travels_as_", None)
        fields = [field for base in ctype.__mro__[::-1] for field in vars(base).get("_fields_", ())]
        if is_union and chosen not in [field[0] for field in fields]:
            self._unions_without_choice.append(ctype.__name__)
        for name, kind, *bits in fields:
            if bits:
                raise UnsupportedTypeError(f"{ctype.__name__}.{name} is a bit-field")
            offset, is_active = getattr(ctype, name).offset, not is_union or name == chosen
            if name in getattr(ctype, "_anonymous_", ()):
                inner = layout_of(kind)
                self._unions_without_choice += inner._unions_without_choice * is_active
                for each in inner.members.values():
                    yield each._replace(
                        offset=offset + each.offset, is_active=is_active and each.is_active
                    )
            else:
                length = getattr(ctype, "_lengths_", {}).get(name)
                non_null = name in getattr(ctype, "_non_null_", ())
                yield StructMember(
                    (name,), kind, offset, (length,) if length else (), non_null, is_active
                )

    def _record(self, elements: Iterable[tuple[StructMember, np.dtype[Any]]]) -> np.dtype[Any]:
        pairs = list(elements)
        spec: Any = {
            "names": [member.path[0] for member, _ in pairs],
            "formats": [np.dtype((element, member.shape)) for member, element in pairs],
            "offsets": [member.offset for member, _ in pairs],
            "itemsize": ctypes.sizeof(self.ctype),
        }
        dtype: np.dtype[Any] = np.dtype(spec)
        return dtype

    @functools.cached_property
    def address_offsets(self) -> frozenset[int]:
        """The offsets of all pointers in the struct."""
        return frozenset(
            start + at
            for each in self.members.values()
            for at in (each.inner.address_offsets if each.inner else [0] * is_address(each.element))
            for start in each.starts
        )

    @functools.cached_property
    def sent_members(self) -> list[StructMember]:
        """The active members, except pointers to an unknown amount of data."""
        if self._unions_without_choice:
            raise UnsupportedTypeError(
                f"the union {self._unions_without_choice[0]} does not say which member it holds; "
                "name one with travels_as= (_travels_as_ in a ctypes.Union)"
            )
        active = [each for each in self.members.values() if each.is_active]
        self.check_lengths(active)
        for target in (pointee(each.ctype) for each in active if each.length):
            if is_address(target) or issubclass(target, ctypes.Array):
                raise UnsupportedTypeError(
                    "a pointer with a length must point at scalars or structs, "
                    f"not {target.__name__}"
                )
        return [m for m in active if m.length or is_string(m.element) or not is_address(m.element)]

    def _leaves(self, above: MemberPath = ()) -> Iterator[StructMember]:
        for each in self.sent_members:
            path = above + each.path
            if each.inner:
                yield from each.inner._leaves(path)
            else:
                yield each._replace(path=path, length=each.length and above + each.length)

    @functools.cached_property
    def values(self) -> list[StructMember]:
        """The members, at any depth, that are not pointers, and so are sent as they are."""
        return [leaf for leaf in self._leaves() if not is_address(leaf.element)]

    @functools.cached_property
    def narrow(self) -> list[StructMember]:
        """The values that are narrower here than in a message."""
        return [m for m in self.values if wide_dtype(m.element).itemsize > ctypes.sizeof(m.element)]

    @functools.cached_property
    def references(self) -> list[StructMember]:
        """The pointers, for which the data behind them is sent: `length` elements, or else text."""
        return [leaf for leaf in self._leaves() if is_address(leaf.element)]

    @functools.cached_property
    def in_place(self) -> np.dtype[Any]:
        """The dtype of the struct's memory, with only the `values` as fields."""
        return self._record(
            (each, each.inner.in_place if each.inner else dtype_of(each.element))
            for each in self.sent_members
            if not is_address(each.element)
        )

    @functools.cached_property
    def wire_dtype(self) -> np.dtype[Any]:
        """The dtype of a message: the values at their sent width, and objects for pointers."""
        fields: list[Any] = []
        for each in self.sent_members:
            element = each.inner.wire_dtype if each.inner else wide_dtype(each.element)
            fields.append(
                (each.path[0], object if is_address(each.element) else element, each.shape)
            )
        return np.dtype(fields)

    def check_lengths(self, among: Iterable[StructMember]) -> None:
        """Refuse a declared length that is not an integer member, or is not a pointer's."""
        members = {each.path: each for each in among}
        for each in (each for each in members.values() if each.length):
            where, counter = f"{self.ctype.__name__}.{each.path[0]}", members.get(each.length)
            if not issubclass(each.ctype, ctypes.c_void_p | ctypes._Pointer):
                raise TypeError(f"{where} has a length, so it must be a pointer to data")
            if not counter or is_address(counter.ctype) or dtype_of(counter.ctype).kind not in "iu":
                raise TypeError(
                    f"the length of {where} must name an integer member, not {each.length[0]}"
                )


layout_of = functools.lru_cache(1024)(StructLayout)


@functools.lru_cache(1024)
def dtype_of(ctype: Any) -> np.dtype[Any]:
    """Return the dtype with the layout of `ctype`. Addresses are unsigned integers."""
    element, shape = unwrapped(ctype)
    if shape:
        return np.dtype((dtype_of(element), shape))
    if issubclass(ctype, AGGREGATES):
        return layout_of(ctype).dtype
    if issubclass(ctype, ctypes.py_object):
        raise UnsupportedTypeError("it holds Python objects")
    if is_chars(ctype):
        return np.dtype(f"S{ctype._length_}")
    if issubclass(ctype, ctypes.c_wchar):
        return np.dtype("U1")
    return np.dtype(np.uintp if is_address(ctype) else ctype)


def wide_dtype(scalar: Any) -> np.dtype[Any]:
    """Return the dtype in which a ctypes scalar is sent."""
    return np.dtype(getattr(scalar, "_travels_as_", dtype_of(scalar)))
