"""Splits a stored frame into its distributed arrays and its *metadata tree*.

The metadata tree is a small frame of the file's value, with None in place of each array that the
grid distributes. One rank reads it and broadcasts it. It is made from the file's bytes without
decoding them, because a pickle must not run before the checksum has been verified.
"""

import struct
from collections.abc import Sequence
from typing import Any

from msgpack import Packer

from mpjpy.codec import TokenReader, checksum_bytes, dumps, loads, standard
from mpjpy.codec.array_references import ArrayReference
from mpjpy.codec.extensions import name_prefix
from mpjpy.codec.tokens import ContainerStart
from mpjpy.errors import FormatError, UnsupportedTypeError
from mpjpy.files.crc_share import CrcShare
from mpjpy.files.file_format import ArrayLocation, FileMetadata
from mpjpy.files.frame_index import (
    CHECKPOINT_PREFIX,
    MSGPACK_START,
    ArraySection,
    StoredFrame,
    array_sections,
)
from mpjpy.files.load_request import LoadRequest
from mpjpy.wire import FRAME_HEADER_SIZE, Type

_MSGPACK_NONE = b"\xc0"
_WHOLE_PREFIX = name_prefix("mpjpy.whole") + b"\x91"  # what follows is decoded as itself
_FLAGS_OFFSET, _SIZE_OFFSET = 6, 8  # in a frame's header; the latter also in an OBJECT section's


def read_metadata(frame: StoredFrame, request: LoadRequest, unwraps: bool = False) -> FileMetadata:
    """Read all of `frame` except the data of the arrays that are distributed or not wanted.

    If it `unwraps`, a `standard.Checkpoint` is decoded as the list of its parts.
    """
    description, sections = _checked_description(frame)
    keys, rows = _keys_and_rows(description, request.needs_keys)
    request.check_keys(dict.fromkeys(keys))
    locations, references, ends, suspects, kept = [], [], [], [], 0
    for section in sections:
        path = section.positions or ()
        own_keys, is_rows = tuple(keys[n] for n in path[:1] if keys), bool(path) and path[0] in rows
        if request.wants(own_keys) and not is_rows and not (rows and section.positions is None):
            suspects.append(section.shape)
        if section.positions is None:
            continue
        placement = request.place(own_keys, section.shape, "rows" if is_rows else None)
        if placement is not None:
            locations.append(
                ArrayLocation(section.header, section.offset, frame.has_checksum, path, placement)
            )
            references += [section.reference] if section.reference else []
            ends.append(section.end)
    request.check_grid([section.shape for section in sections], suspects)
    distributed = {location.offset for location in locations}

    tree = _without(description, references)
    if unwraps and tree.startswith(CHECKPOINT_PREFIX, MSGPACK_START):
        tree[MSGPACK_START : MSGPACK_START + len(CHECKPOINT_PREFIX)] = _WHOLE_PREFIX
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

    checksum = frame.read_checksum() if frame.has_checksum else None

    def verify(crcs: list[int]) -> None:
        for end, own in zip(ends, crcs, strict=True):
            crc.add_crc(end, own)
        if checksum and checksum != checksum_bytes(crc.value(frame.end), frame.big):
            raise FormatError("the frame is damaged: its checksum does not match")

    if description[FRAME_HEADER_SIZE] != Type.OBJECT:
        return FileMetadata(None, locations, verify)
    return FileMetadata(_with_sizes(tree, frame.big, msgpack_size, kept), locations, verify)


def _with_sizes(frame: bytearray, big: bool, msgpack_size: int, arrays: int) -> bytearray:
    order, frame[_FLAGS_OFFSET] = ">" if big else "<", 0  # no checksum follows
    struct.pack_into(f"{order}Q", frame, _SIZE_OFFSET, len(frame) - FRAME_HEADER_SIZE)
    struct.pack_into(f"{order}QQ", frame, FRAME_HEADER_SIZE + _SIZE_OFFSET, msgpack_size, arrays)
    return frame


def _keys_and_rows(description: bytes, needs_keys: bool) -> tuple[list[Any], range]:
    """Return the keys of the frame's dict if they are needed, and the positions of its rows."""
    is_wrapped = description.startswith(CHECKPOINT_PREFIX, MSGPACK_START)
    if description[FRAME_HEADER_SIZE] != Type.OBJECT or not (is_wrapped or needs_keys):
        return [], range(0)
    packed = memoryview(description)[MSGPACK_START + is_wrapped * (len(CHECKPOINT_PREFIX) + 1) :]
    reader, keys = TokenReader(packed), []
    if type(start := reader.next()) is not ContainerStart or not start.is_map:
        return [], range(0)
    for _ in range(start.length):
        position = reader.position
        reader.skip()
        keys.append(packed[position : reader.position])
        reader.skip()
    ends = [reader.next(), reader.next()] if is_wrapped else [0, 0]
    if not all(type(end) is int for end in ends):
        raise FormatError("the frame is damaged: it does not say which of its arrays are rows")
    if not needs_keys:
        return [], range(*ends)
    listed = b"".join([_WHOLE_PREFIX, Packer().pack_array_header(len(keys)), *keys])
    headers = dumps(standard.Whole(None), byteorder="big")[:MSGPACK_START]
    return loads(_with_sizes(bytearray(headers + listed), True, len(listed), 0)), range(*ends)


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
