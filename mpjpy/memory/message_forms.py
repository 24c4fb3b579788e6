"""Which members of a struct travel in a message, and as what."""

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

    native: np.dtype[Any]
    """The whole struct."""
    in_place: np.dtype[Any]
    """The same bytes, with only the `values` as fields."""
    carried: np.dtype[Any]
    """The values as wide as they travel, and an object for each reference."""
    values: tuple[Path, ...]
    narrow: tuple[Path, ...]
    """The values that are narrower here than in a message."""
    references: tuple[Reference, ...]


@functools.lru_cache(1024)
def message_form_of(ctype: Any) -> MessageForm:
    """Return how a ctypes struct or union travels, or raise UnsupportedTypeError."""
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

    return MessageForm(
        dtype_of(ctype), *visit(ctype, ()), tuple(values), tuple(narrow), tuple(references)
    )


def _element(pointer: Any) -> Any:
    element = pointee(pointer)
    if is_address(element) or issubclass(element, ctypes.Array):
        raise UnsupportedTypeError(
            f"a pointer with a length must point at scalars or structs, not {element.__name__}"
        )
    return element
