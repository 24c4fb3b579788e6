"""Reads the msgpack of an OBJECT section one token at a time, without building its values.

This serves the code that needs byte positions: checkpoints, `mpjpy inspect`, and the conversion of
a Buffer to another byte order. Messages are decoded by the compiled codec instead.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgpack

from mpjpy.codec.extensions import MARKS, Code, Mark
from mpjpy.errors import FormatError
from mpjpy.wire.dtypes import MSGPACK_ERRORS

# The first bytes of msgpack's types.
_LISTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_STR32, _BIN32 = 0xDB, 0xC6

# The compiled reader's tables, indexed by the first byte of a token.
WIDTHS = bytes([
    *[0] * 0xC4,
    1, 2, 4,  1, 2, 4,  4, 8,  # bin, ext, float
    1, 2, 4, 8,  1, 2, 4, 8,  # uint, int
    0, 0, 0, 0, 0,  1, 2, 4,  # fixext, str
    2, 4,  2, 4,  # array, map
    *[0] * 32,
])  # fmt: skip
"""The size of the length or value that follows the first byte."""
IMPLIED = bytes([
    *range(128), *range(16), *range(16), *range(32),  # fixint, fixmap, fixarray, fixstr
    *[0] * 20,  1, 2, 4, 8, 16,  *[0] * 7,  # fixext
    *range(0xE0, 0x100),  # negative fixint
])  # fmt: skip
"""The length or value that the first byte itself holds."""

_READ_SIZE = 1 << 16
_MAX_NESTING = 1024  # as in msgpack's own unpacker
_MARK_OF = {extension: mark for mark, extension in MARKS.items()}


class ContainerStart(NamedTuple):
    """The start of a list or a map, whose items are the next tokens."""

    is_map: bool
    length: int


class LongString(NamedTuple):
    """A text or a byte string of more than 64 KiB, which is neither copied nor decoded."""

    is_text: bool
    data: memoryview


class _MemoryFile:
    """Memory as a file for msgpack to read. `io.BytesIO` would copy all of it."""

    def __init__(self, memory: memoryview) -> None:
        self._rest = memory

    def read(self, size: int) -> bytes:
        data, self._rest = self._rest[:size], self._rest[size:]
        return bytes(data)


class TokenReader:
    """A cursor over msgpack data, whose memory use does not grow with lists or strings."""

    def __init__(self, memory: memoryview) -> None:
        self._memory = memory
        self.seek(0)

    def seek(self, position: int) -> None:
        """Move to `position`, where a token must start."""
        self._origin = position
        self._unpacker = msgpack.Unpacker(
            _MemoryFile(self._memory[position:]),
            read_size=_READ_SIZE,
            max_buffer_size=0,
            unicode_errors="surrogatepass",
        )

    @property
    def position(self) -> int:
        """The offset of the next token."""
        position: int = self._origin + self._unpacker.tell()
        return position

    def next(self) -> Any:
        """Return a ContainerStart, a LongString, an ExtType or a scalar, or raise FormatError."""
        try:
            position = self.position
            first = self._memory[position]
            if first in _LISTS:
                return ContainerStart(False, self._unpacker.read_array_header())
            if first in _MAPS:
                return ContainerStart(True, self._unpacker.read_map_header())
            if first in (_STR32, _BIN32):
                start = position + 5
                end = start + int.from_bytes(self._memory[position + 1 : start])
                if start + _READ_SIZE < end <= len(self._memory):
                    self.seek(end)
                    return LongString(first == _STR32, self._memory[start:end])
                if end > len(self._memory):
                    raise ValueError("the data ends inside a string")
            value = self._unpacker.unpack()
            if type(value) is msgpack.Timestamp:
                raise ValueError("timestamps are not part of the format")
            return value
        except (IndexError, *MSGPACK_ERRORS):
            raise FormatError("an OBJECT section holds malformed msgpack") from None

    def skip(self) -> None:
        """Move past the next value, with all its items."""
        left = 1
        while left:
            token, left = self.next(), left - 1
            if type(token) is ContainerStart:
                left += token.length * (2 if token.is_map else 1)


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
        elif type(token) is msgpack.ExtType and token.code == Code.ARRAY:
            positions = _positions(stack[1:])
            yield ArrayReference(token.data, start, reader.position, positions, container.mark)
            count -= 1
        elif type(token) is msgpack.ExtType and container.index == 0 and not container.is_map:
            container.mark = _MARK_OF.get(token)


def _positions(stack: list[_OpenContainer]) -> tuple[int, ...] | None:
    positions = []
    for container in stack:
        if (position := container.position()) is None:
            return None
        positions.append(position)
    return tuple(positions)
