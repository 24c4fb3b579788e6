"""All that is known of a struct type: its members, its addresses, and what a message holds."""

import ctypes
import functools
from typing import Any, NamedTuple

import numpy as np

from mpjpy.errors import UnsupportedTypeError
from mpjpy.memory.declarations import check_lengths
from mpjpy.memory.layouts import (
    AGGREGATES,
    dtype_of,
    is_address,
    is_string,
    members_of,
    pointee,
    record_of,
    unwrapped,
)

Path = tuple[str, ...]


class Reference(NamedTuple):
    """A member that travels as what it points at: text, or `length` elements of a ctypes type."""

    path: Path
    element: Any = None
    length: Path = ()


class MessageForm(NamedTuple):
    """The parts of a struct type that a message holds."""

    in_place: np.dtype[Any]
    """The bytes of the struct, with only the `values` as fields."""
    carried: np.dtype[Any]
    """The values as wide as they travel, and an object for each reference."""
    values: tuple[Path, ...]
    narrow: tuple[Path, ...]
    """The values that are narrower here than in a message."""
    references: tuple[Reference, ...]


class Description:
    """A ctypes struct or union. `description_of` makes one for each."""

    def __init__(self, ctype: Any) -> None:
        self.ctype, self.dtype = ctype, dtype_of(ctype)
        self.members = {member.name: member for member in members_of(ctype)}

    @functools.cached_property
    def address_offsets(self) -> frozenset[int]:
        """Where in the struct addresses lie."""
        offsets: set[int] = set()
        for member in self.members.values():
            element = unwrapped(member.ctype)[0]
            is_struct = issubclass(element, AGGREGATES)
            inner = (
                description_of(element).address_offsets if is_struct else [0] * is_address(element)
            )
            starts = range(0, ctypes.sizeof(member.ctype), ctypes.sizeof(element)) if inner else ()
            offsets.update(member.offset + start + at for start in starts for at in inner)
        return frozenset(offsets)

    @functools.cached_property
    def form(self) -> MessageForm:
        """How it travels. Raises UnsupportedTypeError if it cannot."""
        return _form_of(self.ctype)


description_of = functools.lru_cache(1024)(Description)


def _form_of(ctype: Any) -> MessageForm:
    values: list[Path] = []
    narrow: list[Path] = []
    references: list[Reference] = []

    def visit(aggregate: Any, above: Path) -> tuple[np.dtype[Any], np.dtype[Any]]:
        check_lengths(aggregate, travelling=True)
        placed: list[tuple[str, np.dtype[Any], int]] = []
        carried: list[Any] = []
        for member in members_of(aggregate, travelling=True):
            path, (element, shape) = (*above, member.name), unwrapped(member.ctype)
            if is_address(element):
                if member.length is not None:
                    references.append(Reference(path, _element(element), (*above, member.length)))
                elif is_string(element):
                    references.append(Reference(path))
                else:
                    continue
                carried.append((member.name, object, shape))
                continue
            if issubclass(element, AGGREGATES):
                here, sent = visit(element, path)
            else:
                here = dtype_of(element)
                sent = np.dtype(getattr(element, "_travels_as_", here))
                values.append(path)
                if sent.itemsize > here.itemsize:
                    narrow.append(path)
            placed.append((member.name, np.dtype((here, shape)), member.offset))
            carried.append((member.name, sent, shape))
        return record_of(placed, ctypes.sizeof(aggregate)), np.dtype(carried)

    return MessageForm(*visit(ctype, ()), tuple(values), tuple(narrow), tuple(references))


def _element(pointer: Any) -> Any:
    element = pointee(pointer)
    if is_address(element) or issubclass(element, ctypes.Array):
        raise UnsupportedTypeError(
            f"a pointer with a length must point at scalars or structs, not {element.__name__}"
        )
    return element
