"""mpjpy's own format: a frame, as docs/format.md specifies it, followed by its CRC-32."""

import contextlib
import dataclasses
from collections.abc import Iterator
from typing import IO, Any

import numpy as np

from mpjpy.codec import (
    Outgoing,
    SectionHolder,
    bind_payload,
    checksum_bytes,
    encode,
    frame_size,
    loads,
    standard,
)
from mpjpy.codec.frames import as_buffer, check_checksum
from mpjpy.codec.trees import child_keys, key_paths, replaced
from mpjpy.errors import BufferOverflowError, UnsupportedTypeError
from mpjpy.files import metadata_tree, shared_values
from mpjpy.files.contents import Contents
from mpjpy.files.crc_share import CrcShare
from mpjpy.files.file_body import CHUNK_BYTES, read_up_to, write_all
from mpjpy.files.file_format import ArrayLocation, FileLayout, FileMetadata, WritableFormat
from mpjpy.files.frame_index import CHECKPOINT_PREFIX, StoredFrame, array_sections
from mpjpy.files.load_request import ROWS, LoadRequest, Role
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.stored_array import BoxReader, StoredArray
from mpjpy.files.variables import Entry, Variable, Variables
from mpjpy.kernels import crc32
from mpjpy.wire import CHECKSUM_SIZE, FRAME_HEADER_SIZE, OBJECT_HEADER_SIZE, ArrayHeader, wire_order

MAGIC = b"MPJF"
_ROLES: dict[int, Role] = {ROWS: "rows"}


class FrameFormat(WritableFormat):
    """The format of any payload, and of every file whose name asks for no other."""

    name = "frame"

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
                crc = _crc_of(frame, FRAME_HEADER_SIZE, frame.end, crc32(start))
                check_checksum(crc, frame.big, frame.read_checksum())
            if frame.is_buffer or isinstance(out, SectionHolder):
                return _read_as_buffer(frame, out)
            return _read_payload(frame, out, pickle)
        finally:
            frame.body.seek_to_end()

    def lay_out(
        self, file: SharedFile, contents: Contents, byteorder: str | None, pickle: bool
    ) -> FileLayout:
        frame = encode(_payload(contents, pickle), wire_order(byteorder), True, True, pickle)
        size, big, count = frame.remaining, frame.big, len(contents.fields) + len(contents.rows)
        sections = array_sections(frame.description)[:count]
        if any(section.positions is None for section in sections):
            raise UnsupportedTypeError("the keys must be text, numbers, or tuples of those")
        done, crc = 0, CrcShare()
        for gap_start, gap_end in [*((each.offset, each.end) for each in sections), (size, size)]:
            for offset in range(done, gap_start, CHUNK_BYTES):
                frame.pack(chunk := bytearray(min(gap_start - offset, CHUNK_BYTES)))
                crc.add(offset, chunk)
                file.write(offset, memoryview(chunk))
            frame.leave_out(gap_end - gap_start)
            done = gap_end

        def finish(crcs: list[int]) -> None:
            for section, own in zip(sections, crcs, strict=True):
                crc.add_crc(section.end, own)
            file.write(size, memoryview(checksum_bytes(crc.value(size), big)))

        locations = [ArrayLocation(section.header, section.offset, True) for section in sections]
        return FileLayout(size + CHECKSUM_SIZE, locations, finish)

    def read_metadata(self, file: IO[bytes], start: bytes, request: LoadRequest) -> FileMetadata:
        return metadata_tree.read_metadata(StoredFrame(file, start), request)

    @contextlib.contextmanager
    def variables(self, file: IO[bytes]) -> Iterator[Variables]:
        """A frame's checksum covers all of it, so this reads the whole file once."""
        file.seek(0)
        frame = StoredFrame(file, bytes(read_up_to(file, FRAME_HEADER_SIZE)))
        metadata = metadata_tree.read_metadata(frame, LoadRequest(()), unwraps=True)
        arrays = [self.stored_array(location) for location in metadata.arrays]
        metadata.verify([_crc_of(frame, each.offset, each.end) for each in arrays])
        tree: Any = None if metadata.tree is None else loads(metadata.tree)
        dimensions, attrs = {}, {}
        if frame.read_description().startswith(CHECKPOINT_PREFIX, OBJECT_HEADER_SIZE):
            tree, _, _, dimensions, attrs = tree
        paths, found = key_paths(tree, [location.positions for location in metadata.arrays]), {}
        for path, location, stored in zip(paths, metadata.arrays, arrays, strict=True):
            if stored.file_dtype is not None:
                read, role = BoxReader(file, stored).__getitem__, _ROLES.get(location.placement)
                found[path] = Variable(stored.shape, stored.dtype, read, stored=stored, role=role)
        yield Variables(_entries(replaced(tree, found), dimensions, attrs), attrs.get("", {}))

    def stored_array(self, location: ArrayLocation) -> StoredArray:
        header = ArrayHeader.parse(location.header)
        dtype, itemsize = header.wire_type.dtype, header.wire_type.itemsize
        ordered = dtype.newbyteorder(">" if header.big else "<")
        is_plain = dtype.itemsize == itemsize and (ordered == dtype or dtype.kind in "iufcmMU")
        file_dtype = ordered if is_plain else None
        return StoredArray(
            location.offset, header.shape, header.axes, itemsize, dtype, file_dtype, header
        )


def _payload(contents: Contents, pickle: bool) -> Any:
    if not contents.is_dict:
        return contents.fields[None]
    lengths = {*contents.grid_shape[:1], *(len(field) for field in contents.fields.values())}
    shared = shared_values.marked_as_whole(
        contents.shared, None if contents.rows else lengths, pickle
    )
    items = contents.fields | contents.rows | shared
    if not (contents.rows or contents.has_axis_names or contents.attrs):
        return items
    dimensions = {
        key: list(names) for key, names in contents.dimensions.items() if contents.has_axis_names
    }
    return standard.Checkpoint(
        items, len(contents.fields), len(items) - len(shared), dimensions, contents.attrs
    )


def _crc_of(frame: StoredFrame, start: int, stop: int, crc: int = 0) -> int:
    for chunk in frame.body.chunks(start, stop):
        crc = crc32(chunk, crc)
    return crc


def _entries(value: Any, dimensions: dict[Any, Any], attrs: dict[Any, Any], key: Any = None) -> Any:
    """Return the entries for the arrays of `value`, whose own `key` is that in `attrs`."""
    if type(value) is np.ndarray or isinstance(value, np.generic):
        cells = np.asarray(value)
        value = Variable(
            cells.shape, cells.dtype, lambda box: np.asarray(cells[box]), role="shared"
        )
    if isinstance(value, Variable):
        names = tuple(dimensions.get(key, ()))
        return Entry.of(
            dataclasses.replace(value, attrs=attrs.get(key, {}), dimensions=lambda: names)
        )
    around = ({}, {}) if key is not None else (dimensions, attrs)
    return {each: _entries(value[each], *around, each) for each in child_keys(value) or ()}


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
