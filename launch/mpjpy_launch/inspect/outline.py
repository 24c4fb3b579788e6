"""Outlines the body of a frame: its sections, and the values and arrays of those of type OBJECT."""

import re
from typing import Any, NamedTuple

import numpy as np

from mpjpy import FormatError, LimitError, Type
from mpjpy.codec import TokenReader, extensions, pickling, standard
from mpjpy.codec.tokens import ContainerStart
from mpjpy.wire import OBJECT_HEADER_SIZE, Section, aligned, read_object_header, read_section
from mpjpy_launch.inspect.outline_rows import (
    SHOWN_CHARACTERS,
    SHOWN_VALUES,
    DamageError,
    OutlineRow,
    OutlineRows,
    array_row,
    dtype_text,
    listing,
    shorten,
    value_text,
)
from mpjpy_launch.inspect.token_values import ArrayToken, Opaque, decoded, short_value

Mark = extensions.Mark

_DEEPEST = 250  # the most that MPJPY_MAX_DEPTH allows
_DEEPEST_BUFFER_COST = 2  # a nested Buffer takes more of Python's stack than a list does
_MOST_KEYS_COMPARED = 10_000
_NOT_PLAIN = (ContainerStart, ArrayToken, Mark)
_PARTS = {name: tuple(row.parts) for name, row in standard.TABLE.items()}
_PARTS[pickling.NAME] = pickling.PARTS


class SectionData(NamedTuple):
    """A run of sections, which starts at `offset` in the file."""

    memory: memoryview
    offset: int
    big: bool

    def section(self, after: int) -> tuple["SectionData", Section]:
        """Return the rest of the body from the next section on, and that section within it."""
        start = aligned(after)
        rest = SectionData(self.memory[start:], self.offset + start, self.big)
        try:
            return rest, read_section(rest.memory, 0, self.big)
        except (FormatError, LimitError) as error:
            raise DamageError(rest.offset, re.sub(r" at byte 0\b", "", str(error))) from None

    def end_of(self, rest: "SectionData", section: Section) -> int:
        return rest.offset - self.offset + section.end


def outline_payload(body: SectionData, rows: OutlineRows) -> None:
    """Add the rows of a payload, or raise DamageError after those that are whole."""
    if body.memory and body.memory[0] not in (Type.ARRAY, Type.OBJECT):
        raise DamageError(
            body.offset, f"a payload cannot start with the type code {body.memory[0]}"
        )
    end = outline_section(body, 0, "payload", rows, 0)
    if end < len(body.memory):
        raise DamageError(body.offset + end, "the frame goes on after its payload")


def outline_buffer(
    body: SectionData, rows: OutlineRows, place: str = "section", depth: int = 0
) -> None:
    """Add the rows of a Buffer, or raise DamageError after those that are whole."""
    end = number = 0
    while end < len(body.memory):
        end = outline_section(body, end, f"{place} {number}", rows, depth)
        number += 1


def outline_section(
    body: SectionData, after: int, place: str, rows: OutlineRows, depth: int
) -> int:
    """Add the rows of the next section, and return where it ends."""
    start = aligned(after)
    if start < len(body.memory) and body.memory[start] == Type.OBJECT:
        return _ObjectSection(body, start, rows).outline(place, depth)
    rest, section = body.section(after)
    if rows.has_room():
        rows.kept.append(array_row(place, rest.offset, rest.memory, section))
    return body.end_of(rest, section)


def _plain_row(place: str, offset: int, token: Any) -> OutlineRow:
    if type(token) is Opaque:
        kind, size = token.type, f"{token.nbytes} bytes"
    elif isinstance(token, np.generic):
        kind, size = f"{dtype_text(token.dtype)} scalar", ""
    else:
        kind = "None" if token is None else type(token).__name__
        size = str(len(token)) if isinstance(token, str | bytes) else ""
    return OutlineRow(place, offset, "", kind, size, "", shorten(value_text(token)))


class _ObjectSection:
    """One OBJECT section. Its arrays are found one by one, so that those before a fault show."""

    def __init__(self, body: SectionData, start: int, rows: OutlineRows) -> None:
        self.body, self.rows, self.offset = body, rows, body.offset + start
        self.data = start + OBJECT_HEADER_SIZE
        if self.data > len(body.memory):
            raise DamageError(self.offset, "the data ends inside the header of an OBJECT section")
        self.single, unused, self.count, self.length, self.arrays = read_object_header(
            body.memory, start, body.big
        )
        if unused:
            raise DamageError(self.offset, "the header of an OBJECT section is damaged")
        self.end = self.data + self.length
        self.packed = body.memory[self.data : self.end]
        self.tokens = TokenReader(self.packed)
        self.at = self.offset

    def outline(self, place: str, depth: int) -> int:
        first = len(self.rows.kept)
        try:
            items = self._value(self._next(), place, depth)
        finally:
            if first < len(self.rows.kept) and not (row := self.rows.kept[first]).section:
                self.rows.kept[first] = row._replace(offset=self.offset, section="OBJECT")
        declared = self.single, self.count, self.length
        found = items is None, 1 if items is None else items, self.tokens.position
        if declared != found or self.arrays:
            raise DamageError(
                self.offset, "the header of an OBJECT section does not fit its contents"
            )
        end: int = self.end
        return end

    def _next(self) -> Any:
        self.at = self.body.offset + self.data + self.tokens.position
        try:
            return decoded(self.tokens.next())
        except (FormatError, LimitError) as error:
            raise DamageError(self.at, str(error)) from None

    def _malformed(self, what: str) -> DamageError:
        return DamageError(self.at, f"an OBJECT section holds {what}")

    def _add(self, place: str, at: int, kind: str, size: object = "", preview: str = "") -> None:
        if self.rows.has_room():
            self.rows.kept.append(OutlineRow(place, at, "", kind, str(size), "", preview))

    def _value(self, token: Any, place: str, depth: int) -> int | None:
        """Add the rows of the value that starts with `token`; return its length if it is a list."""
        at = self.at
        if type(token) is ArrayToken:
            rest, section = self._array(token)
            if self.rows.has_room():
                self.rows.kept.append(array_row(place, rest.offset, rest.memory, section))
        elif type(token) is Mark:
            raise self._malformed("a mark that does not start a list")
        elif type(token) is not ContainerStart:
            if self.rows.has_room():
                self.rows.kept.append(_plain_row(place, at, token))
        elif depth >= _DEEPEST:
            raise self._malformed(f"values that are nested more than {_DEEPEST} deep")
        elif token.is_map:
            self._add(place, at, "dict", token.length)
            keys: set[Any] = set()
            for _ in range(token.length):
                key = self._key(depth + 1)
                if type(key) is str and len(keys) < _MOST_KEYS_COMPARED:
                    if key in keys:
                        raise self._malformed(f"the key {shorten(value_text(key))} twice")
                    keys.add(key)
                self._value(self._next(), f"{place}[{shorten(value_text(key))}]", depth + 1)
        else:
            first = self._next() if token.length else None
            if type(first) is not Mark:
                self._items("list", token.length, first, place, at, depth)
                return token.length
            if first is Mark.TUPLE:
                first = self._next() if token.length > 1 else None
                self._items("tuple", token.length - 1, first, place, at, depth)
            else:
                self._marked(first, token.length - 1, place, at, depth)
        return None

    def _key(self, depth: int) -> Any:
        token = self._next()
        if type(token) not in _NOT_PLAIN:
            return token
        is_list = type(token) is ContainerStart and not token.is_map and token.length
        if not (is_list and depth < _DEEPEST and self._next() is Mark.TUPLE):
            raise self._malformed("a key that is neither a scalar nor a tuple")
        return tuple([self._key(depth + 1) for _ in range(token.length - 1)])

    def _items(self, kind: str, count: int, token: Any, place: str, at: int, depth: int) -> None:
        """Add a row that previews the leading plain items, and rows for the other items."""
        row, everything = len(self.rows.kept), self.rows.most is None
        self._add(place, at, kind, count)
        texts: list[str] = []
        previewing = not everything
        for index in range(count):
            if index:
                token = self._next()
            if type(token) in _NOT_PLAIN:
                previewing = False
            elif previewing:
                if index < SHOWN_VALUES:
                    texts.append(value_text(token))
                    if row < len(self.rows.kept):
                        self.rows.kept[row] = self.rows.kept[row]._replace(
                            preview=listing(texts, count)
                        )
                continue
            self._value(token, f"{place}[{index}]", depth + 1)

    def _array(self, slot: Any) -> tuple[SectionData, Section]:
        if type(slot) is not ArrayToken or not self.arrays:
            raise self._malformed("a reference to an array that it does not have")
        self.arrays -= 1
        start = aligned(self.end)
        if self.body.memory[start : start + 1] not in (b"", bytes([Type.ARRAY])):
            raise DamageError(self.body.offset + start, "an OBJECT section lacks one of its arrays")
        if any(self.body.memory[self.end : start]):
            raise DamageError(
                self.body.offset + self.end, "the padding before an array is not zero"
            )
        rest, section = self.body.section(self.end)
        if rest.memory[: section.data] != slot.header:
            raise DamageError(rest.offset, "an array's header is not the one in its OBJECT section")
        self.end = self.body.end_of(rest, section)
        return rest, section

    def _standard(self, name: str, place: str, at: int, depth: int) -> None:
        """Add a row for a standard type or a pickle, which is never opened, and for its parts."""
        kind, parts = name.removeprefix("mpjpy."), _PARTS[name]
        start = at - self.body.offset - self.data
        if (found := short_value(self.packed[start:])) is not None:
            text, size = found
            self.tokens.seek(start + size)
            self._add(place, at, kind, "", shorten(text if text.isprintable() else repr(text)))
            return
        self._add(place, at, kind, "", "not opened" if name == pickling.NAME else "")
        if type(token := self._next()) is not ContainerStart or token != (False, len(parts)):
            raise self._malformed(f"a malformed {kind}")
        for part in parts:
            self._value(self._next(), f"{place}.{part}", depth + 2)

    def _marked(self, mark: Mark, count: int, place: str, at: int, depth: int) -> None:
        if count != (1 if mark is Mark.BYTES else 2):
            raise self._malformed(f"a malformed value with the mark {mark.name}")
        if mark is Mark.REGISTERED:
            if type(name := self._next()) is not str:
                raise self._malformed("a registered class without a name")
            if name in _PARTS:
                self._standard(name, place, at, depth)
            else:
                self._add(place, at, f"registered {shorten(value_text(name))}")
                self._value(self._next(), f"{place}.encoded", depth + 1)
            return
        rest, section = self._array(self._next())
        big = mark is Mark.BUFFER and self._next()
        assert section.header is not None
        holds_bytes = len(section.header.shape) == 1 and str(section.wire_type) == "uint8"
        if not holds_bytes or type(big) is not bool:
            raise self._malformed(f"a malformed value with the mark {mark.name}")
        data = rest.memory[section.data : section.end]
        if mark is Mark.BYTES:
            kind, order = "bytes", ""
            preview = shorten(value_text(bytes(data[: SHOWN_CHARACTERS + 1])))
        else:
            kind, order, preview = "Buffer", "big" if big else "little", ""
        if self.rows.has_room():
            size = f"{len(data)} bytes"
            self.rows.kept.append(
                OutlineRow(place, rest.offset, "ARRAY", kind, size, order, preview)
            )
        if mark is Mark.BUFFER:
            nested = SectionData(data, rest.offset + section.data, big)
            outline_buffer(nested, self.rows, f"{place} section", depth + _DEEPEST_BUFFER_COST)
