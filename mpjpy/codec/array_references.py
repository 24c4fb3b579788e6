"""Finds the references to arrays in the msgpack of an OBJECT section, without decoding it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from mpjpy.codec._codec import TokenReader
from mpjpy.codec.extensions import MARKS, Code, Mark
from mpjpy.codec.tokens import ContainerStart, Extension
from mpjpy.errors import FormatError

_MAX_NESTING = 1024
_MARK_OF = {Extension(*extension): mark for mark, extension in MARKS.items()}


class ArrayReference(NamedTuple):
    """The token that stands for an array, whose data is in a later section."""

    header: bytes
    """A copy of that section's header. These are the last bytes of the token."""
    start: int
    end: int
    positions: tuple[int, ...] | None
    """Its position in each dict, list or tuple around it, or None inside any other value."""
    mark: Mark | None
    """The mark of the list that holds it. For BYTES or BUFFER the array stands for such a value."""


@dataclass(slots=True)
class _OpenContainer:
    """A list or map whose items are being read."""

    is_map: bool
    tokens: int  # a map has one for each key and one for each value
    index: int = -1
    mark: Mark | None = None

    def position(self) -> int | None:
        if self.is_map:
            return self.index // 2 if self.index % 2 else None
        if self.mark is None:
            return self.index
        return self.index - 1 if self.mark is Mark.TUPLE else None


def array_references(packed: memoryview, count: int) -> Iterator[ArrayReference]:
    """Yield the first `count` references to arrays in `packed`, or raise FormatError."""
    reader = TokenReader(packed)
    stack = [_OpenContainer(False, 1)]
    while count:
        if not stack:
            raise FormatError("the header of an OBJECT section does not agree with its contents")
        container = stack[-1]
        container.index += 1
        if container.index == container.tokens:
            stack.pop()
            continue
        start, token = reader.position, reader.next()
        if type(token) is ContainerStart:
            if len(stack) > _MAX_NESTING:
                raise FormatError(f"an OBJECT section is nested more than {_MAX_NESTING} deep")
            stack.append(_OpenContainer(token.is_map, token.length * (2 if token.is_map else 1)))
        elif type(token) is Extension and token.code == Code.ARRAY:
            positions = _positions(stack[1:])
            yield ArrayReference(token.data, start, reader.position, positions, container.mark)
            count -= 1
        elif type(token) is Extension and container.index == 0 and not container.is_map:
            container.mark = _MARK_OF.get(token)


def _positions(stack: list[_OpenContainer]) -> tuple[int, ...] | None:
    positions = []
    for container in stack:
        if (position := container.position()) is None:
            return None
        positions.append(position)
    return tuple(positions)
