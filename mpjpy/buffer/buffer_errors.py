"""The errors of _buffer.pyx: a constant for each fixed text, and a function for the others."""

from collections.abc import Sequence
from operator import index
from typing import Any

from numpy.typing import NDArray

from mpjpy.errors import (
    BufferOverflowError,
    BufferUnderflowError,
    LimitError,
    SectionSizeMismatchError,
    TypeMismatchError,
)
from mpjpy.wire import Type

NIO_FREED = "this NIOBuffer has been freed; make a new one"
FREED = "this Buffer has been freed; make a new one"
COMMITTED = "this Buffer is committed; call clear() to write a new message"
NOT_COMMITTED = "this Buffer is still being written; call commit() first"
NOT_WRITING = "no section is being written; call put_section_header() first"
NOT_READING = "no section is being read; call get_section_header() first"
SECTIONS_CHANGED = "this Buffer's sections are damaged; let only one thread at a time write to it"
INDEXES_CHANGED = "an index went out of bounds during the copy; no other thread may change them"

_SATURATED = 2**63 - 1


class _PastCapacityError(BufferOverflowError, IndexError):
    """The error for a write past the end, which is both an overflow and a bad index."""


def _amount(number: int) -> str:
    return str(number) if number < _SATURATED else f"at least {_SATURATED}"


def range_outside(length: int, offset: int, count: int | None) -> IndexError:
    offset = index(offset)
    count = max(length - offset, 0) if count is None else index(count)
    return IndexError(
        f"{count} elements from offset {offset} are out of bounds for {length} elements"
    )


def indexes_outside(length: int, indexes: NDArray[Any]) -> IndexError:
    return _extreme_outside(length, int(indexes.min()), int(indexes.max()))


def region_outside(
    length: int, offset: int, extents: Sequence[int], strides: Sequence[int]
) -> IndexError:
    spans = [(index(n) - 1) * index(step) for n, step in zip(extents, strides, strict=True)]
    lowest = index(offset) + sum(span for span in spans if span < 0)
    highest = index(offset) + sum(span for span in spans if span > 0)
    return _extreme_outside(length, lowest, highest)


def _extreme_outside(length: int, lowest: int, highest: int) -> IndexError:
    wrong = lowest if lowest < 0 else highest
    return IndexError(f"index {wrong} is out of bounds for {length} elements")


def unpaired_strides(extents: int, strides: int) -> ValueError:
    return ValueError(
        f"expected a stride for each extent, but got {extents} extents and {strides} strides"
    )


def entries_outside(name: str, length: int, start: int, count: int) -> IndexError:
    return IndexError(
        f"{_amount(count)} entries from {index(start)} are out of bounds for {name}, "
        f"which has {length}"
    )


def bytes_outside(capacity: int, offset: int, nbytes: int, writing: bool) -> IndexError:
    start = index(offset)
    return (_PastCapacityError if writing and start >= 0 else IndexError)(
        f"{_amount(nbytes)} bytes from byte {start} are out of bounds for a capacity of {capacity}"
    )


def source_outside(size: int, offset: int, count: int) -> IndexError:
    return IndexError(
        f"{count} bytes from src_off {index(offset)} are out of bounds for {size} bytes"
    )


def memory_too_short(capacity: int, size: int) -> ValueError:
    return ValueError(f"capacity is {capacity}, but memory has only {size} bytes")


def bad_encoding(encoding: object) -> ValueError:
    return ValueError(f'encoding must be "big" or "little", not {encoding!r}')


def bad_byteorder(byteorder: object) -> ValueError:
    return ValueError(f'byteorder must be "big", "little" or "native", not {byteorder!r}')


def wrong_kind(code: int, given: object, where: str) -> TypeMismatchError:
    return TypeMismatchError(
        f"the section is of type {Type(code).name}, so {where} must be "
        f"{'a list' if code == Type.OBJECT else 'an array'}, not {type(given).__name__}"
    )


def wrong_dtype(element_type: object, dtype: object, where: str) -> TypeMismatchError:
    return TypeMismatchError(
        f"the section holds {element_type}, but {where} is {dtype}; a Buffer converts "
        "nothing, so pass an array of the section's type"
    )


def past_capacity(size: int, capacity: int) -> BufferOverflowError:
    return BufferOverflowError(
        f"the sections need {size} bytes or more, but this Buffer's capacity is {capacity}; "
        "a Buffer made without a capacity grows as needed"
    )


def past_address_space(size: int) -> LimitError:
    return LimitError(f"{size} bytes are more than this processor can address")


def too_many_elements(most: int, count: int, more: int) -> LimitError:
    return LimitError(
        f"this section holds at most {most} elements, not {_amount(count + more)}; "
        "start another, or use put(), which has no such limit"
    )


def unread_elements(remaining: int, code: int) -> SectionSizeMismatchError:
    return SectionSizeMismatchError(
        f"{remaining} elements of the {Type(code).name} section are unread; "
        "read them, or call skip_section()"
    )


def too_few_remain(count: int, remaining: int, code: int) -> SectionSizeMismatchError:
    return SectionSizeMismatchError(
        f"{_amount(count)} elements were asked for, but only {remaining} remain "
        f"in the {Type(code).name} section"
    )


def no_further_section() -> BufferUnderflowError:
    return BufferUnderflowError("this Buffer has no further section; commit() rewinds it")
