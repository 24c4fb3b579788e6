"""Turns the msgpack tokens of an OBJECT section into the values that an outline shows."""

from typing import Any, NamedTuple

from mpjpy import Error, FormatError, UnsupportedTypeError
from mpjpy.codec import TokenReader, extensions, standard
from mpjpy.codec.tokens import ContainerStart, Extension, LongString
from mpjpy.wire import ArrayHeader
from mpjpy.wire.dtypes import MSGPACK_ERRORS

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


class ArrayToken(NamedTuple):
    """A reference to an array, with the header that its section must have."""

    header: bytes


class Opaque(NamedTuple):
    """A value of which only the start is read, or whose type is missing here."""

    type: str
    start: str | bytes
    nbytes: int


def decoded(token: Any) -> Any:
    """Return a token as a ContainerStart, an ArrayToken, an Opaque, a Mark or a scalar."""
    if type(token) is LongString:
        start = bytes(token.data[:_SHORT_BYTES])
        if token.is_text:
            return Opaque("str", start.decode(errors="replace"), len(token.data))
        return Opaque("bytes", start, len(token.data))
    if type(token) is not Extension:
        return token
    if token.code == extensions.Code.ARRAY:
        return ArrayToken(token.data)
    try:
        return extensions.unpack(token.code, token.data)
    except UnsupportedTypeError:
        header = ArrayHeader.parse(token.data)
        return Opaque(str(header.wire_type), token.data[header.size :], header.nbytes)
    except FormatError:
        raise
    except (ValueError, OverflowError, SystemError):  # text that Python cannot hold
        raise FormatError("an OBJECT section holds a malformed NumPy scalar") from None


def _shown_whole(reader: TokenReader) -> Any:
    token = decoded(reader.next())
    if type(token) in (ArrayToken, Opaque):
        raise ValueError
    if type(token) is not ContainerStart:
        return token
    if token.is_map:
        return {_shown_whole(reader): _shown_whole(reader) for _ in range(token.length)}
    items = [_shown_whole(reader) for _ in range(token.length)]
    if not items or type(items[0]) is not extensions.Mark:
        return items
    if items[0] is extensions.Mark.TUPLE:
        return tuple(items[1:])
    mark, name, parts = items
    if mark is not extensions.Mark.REGISTERED or name not in _SHOWN_WHOLE:
        raise ValueError
    return standard.TABLE[name].decode(name, parts)


def short_value(packed: memoryview) -> tuple[str, int] | None:
    """If `packed` starts with a date, a path or the like, return its text and its size in bytes."""
    reader = TokenReader(packed[:_SHORT_BYTES])
    try:
        return str(_shown_whole(reader)), reader.position
    except (Error, *MSGPACK_ERRORS):
        return None
