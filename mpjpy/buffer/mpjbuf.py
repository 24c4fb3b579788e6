"""MPJ Express's messages: our sections of the eight Java types, with no frame around them."""

from collections.abc import Iterator

from mpjpy.buffer.transcode import transcode
from mpjpy.errors import FormatError, UnsupportedTypeError
from mpjpy.wire import JAVA_DTYPES, Section, Type, aligned, read_section

_REFUSED = {
    **{type.value: type.name for type in Type if type not in JAVA_DTYPES},
    **{Type.OBJECT + 1 + type: f"{type.name}_DYNAMIC" for type in JAVA_DTYPES},
    17: "UNDEFINED",
}


def to_java(body: memoryview, big: bool) -> bytes:
    """Return sections as the bytes of a Java buffer."""
    for _ in _java_sections(body, big):
        pass
    return bytes(body)


def from_java(message: memoryview, big: bool) -> memoryview:
    """Return a checked copy of a Java buffer's bytes, with zeros in place of its stale padding."""
    try:
        return transcode(message, _java_sections(message, big), big)
    except FormatError as error:
        other = "little" if big else "big"
        raise FormatError(f'{error}; if these bytes are {other}-endian, pass "{other}"') from None


def _java_sections(body: memoryview, big: bool) -> Iterator[Section]:
    end = 0
    while end < len(body):
        start = aligned(end)
        if start < len(body) and body[start] in _REFUSED:
            raise UnsupportedTypeError(
                f"the section at byte {start} has the type {_REFUSED[body[start]]}; mpjpy and "
                f"MPJ Express share only {', '.join(type.name for type in JAVA_DTYPES)}"
            )
        section = read_section(body, end, big)
        end = section.end
        yield section
