"""Reads msgpack piece by piece, so that a long list or string takes no memory."""

from typing import Any, NamedTuple

import msgpack

from mpjpy import Error, FormatError, UnsupportedTypeError
from mpjpy.codec import extensions, standard
from mpjpy.wire import ArrayHeader

_LISTS = frozenset([*range(0x90, 0xA0), 0xDC, 0xDD])
_MAPS = frozenset([*range(0x80, 0x90), 0xDE, 0xDF])
_STR32, _BIN32 = 0xDB, 0xC6
_STEP = 1 << 16
_SHORT_BYTES = 1024
# Standard types that read best as the text that Python gives them.
_SHOWN_WHOLE = {
    f"mpjpy.{name}"
    for name in (
        "range", "slice", "Ellipsis", "date", "time", "datetime", "timedelta", "timezone",
        "ZoneInfo", "Decimal", "Fraction", "UUID", "PosixPath", "PurePosixPath", "PureWindowsPath",
        "dtype", "masked",
    )
}  # fmt: skip


class Opening(NamedTuple):
    """The start of a list or map, whose items are the next tokens."""

    is_map: bool
    length: int


class Slot(NamedTuple):
    """An array, by the header that its section must have."""

    header: bytes


class Opaque(NamedTuple):
    """A value of which only the start is read, or whose type is missing here."""

    type: str
    start: str | bytes
    nbytes: int


def _extension(code: int, data: bytes) -> Any:
    if code == extensions.Code.ARRAY:
        return Slot(data)
    try:
        return extensions.unpack(code, data)
    except UnsupportedTypeError:
        header = ArrayHeader.parse(data)
        return Opaque(str(header.wire_type), data[header.size :], header.nbytes)


def _shown_whole(items: list[Any]) -> Any:
    if not items or type(items[0]) is not extensions.Mark:
        return items
    if items[0] is extensions.Mark.TUPLE:
        return tuple(items[1:])
    mark, name, parts = items
    if mark is not extensions.Mark.REGISTERED or name not in _SHOWN_WHOLE:
        raise ValueError
    return standard.TABLE[name].decode(name, parts)


class Tokens:
    def __init__(self, memory: memoryview) -> None:
        self._memory = memory
        self._seek(0)

    def _seek(self, position: int) -> None:
        self._origin = self._fed = position
        self._unpacker = msgpack.Unpacker(
            self, read_size=_STEP, max_buffer_size=0, ext_hook=_extension,
            unicode_errors="surrogatepass",
        )  # fmt: skip

    def read(self, size: int) -> bytes:
        """Feed msgpack, as a file would."""
        data = bytes(self._memory[self._fed : self._fed + size])
        self._fed += len(data)
        return data

    @property
    def position(self) -> int:
        position: int = self._origin + self._unpacker.tell()
        return position

    def next(self) -> Any:
        """Return an Opening, a Slot, an Opaque, a Mark or a scalar, or raise FormatError."""
        try:
            position = self.position
            first = self._memory[position]
            if first in _LISTS:
                return Opening(False, self._unpacker.read_array_header())
            if first in _MAPS:
                return Opening(True, self._unpacker.read_map_header())
            if first in (_STR32, _BIN32):
                return self._long_string(position, first == _STR32)
            value = self._unpacker.unpack()
            if type(value) is msgpack.Timestamp:
                raise ValueError
            return value
        except FormatError:
            raise
        except (IndexError, ValueError, OverflowError, SystemError, msgpack.UnpackException):
            raise FormatError("an OBJECT section holds malformed msgpack") from None

    def short_value(self, position: int) -> str | None:
        """If a date, a path or the like starts at `position`, pass it and return its text."""
        unpacker = msgpack.Unpacker(
            ext_hook=extensions.unpack, list_hook=_shown_whole, unicode_errors="surrogatepass",
            max_buffer_size=_SHORT_BYTES,
        )  # fmt: skip
        unpacker.feed(self._memory[position : position + _SHORT_BYTES])
        try:
            text = str(unpacker.unpack())
        except (Error, ValueError, TypeError, RecursionError, msgpack.UnpackException):
            return None
        self._unpacker.skip()
        return text

    def _long_string(self, position: int, is_text: bool) -> Any:
        start, nbytes = position + 5, int.from_bytes(self._memory[position + 1 : position + 5])
        if nbytes <= _STEP:
            return self._unpacker.unpack()
        if start + nbytes > len(self._memory):
            raise ValueError
        self._seek(start + nbytes)
        data = bytes(self._memory[start : start + 1024])
        if is_text:
            return Opaque("str", data.decode(errors="replace"), nbytes)
        return Opaque("bytes", data, nbytes)
