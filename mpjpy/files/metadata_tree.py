"""Splits a stored frame into its distributed arrays and its *metadata tree*.

The metadata tree is a small frame of the file's value, with None in place of each array that the
grid distributes. One rank reads it and broadcasts it. It is made from the file's bytes without
decoding them, because a pickle must not run before the checksum has been verified.
"""

import struct
from collections.abc import Sequence

from mpjpy.codec.tokens import ArrayReference
from mpjpy.errors import FormatError, UnsupportedTypeError
from mpjpy.files.crc_share import CrcShare
from mpjpy.files.file_format import ArrayLocation, FileMetadata, fitting_shapes
from mpjpy.files.frame_index import MSGPACK_START, ArraySection, StoredFrame, array_sections
from mpjpy.wire import FRAME_HEADER_SIZE, Type

_MSGPACK_NONE = b"\xc0"
_FLAGS_OFFSET, _SIZE_OFFSET = 6, 8  # in a frame's header; the latter also in an OBJECT section's


def read_metadata(frame: StoredFrame, grid_shape: tuple[int, ...]) -> FileMetadata:
    """Read all of `frame` except the data of the arrays that a grid of this shape distributes."""
    description, sections = _checked_description(frame)
    fits = fitting_shapes([section.shape for section in sections], grid_shape)
    locations, references, kept = [], [], 0
    for section, fit in zip(sections, fits, strict=True):
        if fit and section.positions is not None:
            locations.append(ArrayLocation(section.header, section.offset, section.positions))
            references += [section.reference] if section.reference else []
    distributed = {location.offset for location in locations}

    tree = _without(description, references)
    msgpack_size, done, crc = len(tree) - MSGPACK_START, len(description), CrcShare()
    crc.add(0, description)
    for section in sections:
        is_kept = section.offset not in distributed
        padding = min(-done % 8, section.offset - done)
        crc.add(done, bytes(padding))
        done += padding
        if is_kept:
            tree += bytes(-len(tree) % 8)
            kept += 1
        for chunk in frame.body.chunks(done, section.end if is_kept else section.offset):
            crc.add(done, chunk)
            done += len(chunk)
            if is_kept:
                tree += chunk
        done = section.end

    order, data_crc = ">" if frame.big else "<", None
    if frame.has_checksum:
        data_crc = struct.unpack(f"{order}I", frame.read_checksum())[0] ^ crc.value(frame.end)
    if description[FRAME_HEADER_SIZE] != Type.OBJECT:
        return FileMetadata(None, locations, frame.end, data_crc)
    tree[_FLAGS_OFFSET] = 0  # no checksum follows
    struct.pack_into(f"{order}Q", tree, _SIZE_OFFSET, len(tree) - FRAME_HEADER_SIZE)
    struct.pack_into(f"{order}QQ", tree, FRAME_HEADER_SIZE + _SIZE_OFFSET, msgpack_size, kept)
    return FileMetadata(tree, locations, frame.end, data_crc)


def _checked_description(frame: StoredFrame) -> tuple[bytes, list[ArraySection]]:
    """Return the frame's description and its arrays, having checked them against the file."""
    if frame.is_buffer:
        raise UnsupportedTypeError("the file holds a Buffer; read that with mpjpy.load")
    description = frame.header + frame.read_description()
    sections = array_sections(description)
    arrays = [(each.header, each.end - each.offset, None) for each in sections if each.reference]
    frame.check_sections(len(description), arrays)
    if (sections[-1].end if sections else len(description)) != frame.end:
        raise FormatError("the size of the frame differs from that of its sections")
    return description, sections


def _without(description: bytes, references: Sequence[ArrayReference]) -> bytearray:
    """Return `description` with None in place of these references."""
    starts = [0, *(MSGPACK_START + reference.end for reference in references)]
    stops = [*(MSGPACK_START + reference.start for reference in references), len(description)]
    pieces = (description[start:stop] for start, stop in zip(starts, stops, strict=True))
    return bytearray(_MSGPACK_NONE).join(pieces)
