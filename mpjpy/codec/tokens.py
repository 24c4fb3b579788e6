"""The tokens of msgpack that `TokenReader` returns in place of a value."""

from typing import NamedTuple


class ContainerStart(NamedTuple):
    """The start of a list or a map, whose items are the next tokens."""

    is_map: bool
    length: int


class LongString(NamedTuple):
    """A text or a byte string of more than 64 KiB, which is neither copied nor decoded."""

    is_text: bool
    data: memoryview


class Extension(NamedTuple):
    """A value of one of msgpack's extension types. extensions.py has the format's codes."""

    code: int
    data: bytes
