"""Finds the arrays of a frame from its description, and checks their headers in a file.

The *description* is the start of a frame: its header, and then either the header of its one array
or its whole OBJECT section. See docs/format.md.
"""

from collections.abc import Iterable, Iterator
from typing import IO, NamedTuple

from mpjpy.codec import frame_size, read_description_size, size_error
from mpjpy.codec.array_references import ArrayReference, array_references
from mpjpy.codec.extensions import name_prefix
from mpjpy.errors import FormatError
from mpjpy.files.file_body import FileBody, take_body
from mpjpy.wire import (
    CHECKSUM_SIZE,
    FRAME_HEADER_SIZE,
    OBJECT_HEADER_SIZE,
    ArrayHeader,
    Type,
    aligned,
    check_sections,
    read_frame_header,
    read_object_header,
)

MSGPACK_START = FRAME_HEADER_SIZE + OBJECT_HEADER_SIZE
CHECKPOINT_PREFIX = name_prefix("mpjpy.checkpoint")


class ArraySection(NamedTuple):
    """An array of a frame, whose data lies from `offset` to `end`."""

    header: bytes
    offset: int
    end: int
    shape: tuple[int, ...]
    reference: ArrayReference | None
    """What stands for the array in the OBJECT section, if the frame has one."""

    @property
    def positions(self) -> tuple[int, ...] | None:
        """Its position in each dict, list or tuple around it, or None inside any other value."""
        return () if self.reference is None else self.reference.positions


def array_sections(description: bytes) -> list[ArraySection]:
    """Return the arrays of the frame that starts with `description`."""
    end = len(description)
    if description[FRAME_HEADER_SIZE] != Type.OBJECT:
        return [_section(description[FRAME_HEADER_SIZE:], end, None)]
    big = read_frame_header(description[:FRAME_HEADER_SIZE])[1]
    *_, count = read_object_header(description, FRAME_HEADER_SIZE, big)
    sections = []
    for reference in _references(description, count):
        offset = aligned(end) + len(reference.header)
        sections.append(_section(reference.header, offset, reference))
        end = sections[-1].end
    return sections


def _references(description: bytes, count: int) -> Iterator[ArrayReference]:
    """Positions count within a checkpoint's dict, as if it had no wrapper."""
    skipped = len(CHECKPOINT_PREFIX) * description.startswith(CHECKPOINT_PREFIX, MSGPACK_START)
    for found in array_references(memoryview(description)[MSGPACK_START + skipped :], count):
        positions = found.positions
        if skipped:
            positions = positions[1:] if positions and positions[0] == 0 else None
        yield found._replace(
            start=found.start + skipped, end=found.end + skipped, positions=positions
        )


def _section(header: bytes, offset: int, reference: ArrayReference | None) -> ArraySection:
    parsed = ArrayHeader.parse(header)
    return ArraySection(header, offset, offset + parsed.nbytes, parsed.shape, reference)


class StoredFrame:
    """A frame in a file, of which only the `header` has been read. Its sections end at `end`."""

    def __init__(self, file: IO[bytes], header: bytes) -> None:
        size, self.big, self.is_buffer, self.has_checksum = read_frame_header(header)
        self.header, self.end = header, FRAME_HEADER_SIZE + size
        self.body: FileBody = take_body(
            file, FRAME_HEADER_SIZE, frame_size(header), size_error, self.end
        )

    def read_description(self) -> bytearray:
        """Return the description, but without the frame's header."""
        start = self.body.read(FRAME_HEADER_SIZE, min(MSGPACK_START, self.end))
        stop = FRAME_HEADER_SIZE + read_description_size(start, self.big)
        if stop > self.end:
            raise FormatError("the frame ends inside the description of its payload")
        return self.body.read(FRAME_HEADER_SIZE, stop)

    def read_checksum(self) -> bytearray:
        return self.body.read(self.end, self.end + CHECKSUM_SIZE)

    def check_sections(self, offset: int, arrays: Iterable[tuple[bytes, int, bool | None]]) -> None:
        """Check that the sections from `offset` on are those that the description announces.

        Each array comes as its header, its data's size, and if it holds a Buffer, whether that is
        big-endian.
        """
        for header, nbytes, buffer_is_big in arrays:
            expected = bytes(-offset % 8) + header
            data = offset + len(expected)
            if data + nbytes > self.end or self.body.read(offset, data) != expected:
                raise FormatError(
                    "an array section differs from its description in the OBJECT section"
                )
            offset = data + nbytes
            if buffer_is_big is not None:
                check_sections(memoryview(self.body.read(data, offset)), buffer_is_big)
