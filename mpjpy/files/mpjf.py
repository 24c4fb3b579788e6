"""mpjpy's own format: a frame, as docs/format.md specifies it, followed by its CRC-32."""

from typing import IO, Any

from mpjpy.codec import (
    Outgoing,
    SectionHolder,
    bind_payload,
    checksum_bytes,
    encode,
    frame_size,
    loads,
)
from mpjpy.codec.frames import as_buffer, check_checksum
from mpjpy.errors import BufferOverflowError, UnsupportedTypeError
from mpjpy.files import metadata_tree, shared_values
from mpjpy.files.file_body import CHUNK_BYTES, read_up_to, write_all
from mpjpy.files.file_format import ArrayLocation, FileFormat, FileLayout, FileMetadata
from mpjpy.files.frame_index import StoredFrame, array_sections
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.stored_array import StoredArray
from mpjpy.kernels import crc32
from mpjpy.wire import FRAME_HEADER_SIZE, ArrayHeader, wire_order


class FrameFormat(FileFormat):
    """The format of any payload, and of every file whose name asks for no other."""

    name = "frame"
    has_checksum = True

    def write(self, file: IO[bytes], payload: Any, frame: Outgoing, checksum: bool) -> None:
        crc = 0
        while frame.remaining:
            frame.pack(chunk := bytearray(min(frame.remaining, CHUNK_BYTES)))
            crc = crc32(chunk, crc) if checksum else 0
            write_all(file, chunk)
        if checksum:
            write_all(file, checksum_bytes(crc, frame.big))

    def read(self, file: IO[bytes], start: bytes, out: Any, pickle: bool) -> Any:
        rest = frame_size(start) - FRAME_HEADER_SIZE
        if rest <= CHUNK_BYTES:
            return loads(start + read_up_to(file, rest), out=out, pickle=pickle)
        frame = StoredFrame(file, start)
        try:
            if frame.has_checksum:
                crc = crc32(start)
                for chunk in frame.body.chunks(FRAME_HEADER_SIZE, frame.end):
                    crc = crc32(chunk, crc)
                check_checksum(crc, frame.big, frame.read_checksum())
            if frame.is_buffer or isinstance(out, SectionHolder):
                return _read_as_buffer(frame, out)
            return _read_payload(frame, out, pickle)
        finally:
            frame.body.seek_to_end()

    def lay_out(
        self,
        file: SharedFile,
        fields: Any,
        shared: dict[Any, Any],
        byteorder: str | None,
        pickle: bool,
    ) -> FileLayout:
        payload, count = fields, len(fields) if isinstance(fields, dict) else 1
        if shared:
            length = next(iter(fields.values())).shape[0]
            payload = fields | shared_values.marked_as_whole(shared, length, pickle)
        frame = encode(payload, wire_order(byteorder), True, True, pickle)
        size, big, sections = frame.remaining, frame.big, array_sections(frame.description)[:count]
        if any(section.positions is None for section in sections):
            raise UnsupportedTypeError("the keys must be text, numbers, or tuples of those")
        done = 0
        for gap_start, gap_end in [*((each.offset, each.end) for each in sections), (size, size)]:
            for offset in range(done, gap_start, CHUNK_BYTES):
                frame.pack(chunk := bytearray(min(gap_start - offset, CHUNK_BYTES)))
                file.write(offset, memoryview(chunk))
            frame.leave_out(gap_end - gap_start)
            done = gap_end
        locations = [ArrayLocation(section.header, section.offset) for section in sections]
        return FileLayout(size, locations, lambda crc: checksum_bytes(crc, big))

    def read_metadata(self, file: IO[bytes], start: bytes, shape: tuple[int, ...]) -> FileMetadata:
        return metadata_tree.read_metadata(StoredFrame(file, start), shape)

    def stored_array(self, location: ArrayLocation) -> StoredArray:
        header = ArrayHeader.parse(location.header)
        dtype, itemsize = header.wire_type.dtype, header.wire_type.itemsize
        ordered = dtype.newbyteorder(">" if header.big else "<")
        is_plain = dtype.itemsize == itemsize and (ordered == dtype or dtype.kind in "iufcmMU")
        file_dtype = ordered if is_plain else None
        return StoredArray(
            location.offset, header.shape, header.axes, itemsize, dtype, file_dtype, header
        )


def _read_payload(frame: StoredFrame, out: Any, pickle: bool) -> Any:
    description, size = frame.read_description(), frame.end - FRAME_HEADER_SIZE
    try:
        incoming, arrays = bind_payload(description, size, frame.big, out, pickle)
    except (UnsupportedTypeError, BufferOverflowError) as error:
        error.payload = _read_as_buffer(frame, None)
        raise
    frame.check_sections(FRAME_HEADER_SIZE + len(description), arrays)
    for chunk in frame.body.chunks(FRAME_HEADER_SIZE + len(description), frame.end, last_time=True):
        incoming.unpack(chunk)
    return incoming.result()


def _read_as_buffer(frame: StoredFrame, out: Any) -> SectionHolder:
    chunks = frame.body.chunks(FRAME_HEADER_SIZE, frame.end, last_time=True)
    return as_buffer(chunks, frame.end - FRAME_HEADER_SIZE, frame.big, out)
