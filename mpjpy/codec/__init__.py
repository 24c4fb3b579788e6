"""Payloads to frames and back.

Private: import the public names from `mpjpy`.
"""

from mpjpy.codec import extensions, pickling, standard
from mpjpy.codec._codec import (
    Incoming,
    Outgoing,
    Store,
    TokenReader,
    assign,
    bind_payload,
    deliver,
    encode,
    leaves_of,
    map_leaves,
    overlap,
    prepare,
    read_description_size,
    read_payload,
    stores_for,
    targets_of,
)
from mpjpy.codec.frames import bytes_in, checksum_bytes, dumps, frame_size, loads, size_error
from mpjpy.codec.registry import register
from mpjpy.codec.section_holder import SectionHolder

__all__ = [
    "Incoming",
    "Outgoing",
    "SectionHolder",
    "Store",
    "TokenReader",
    "assign",
    "bind_payload",
    "bytes_in",
    "checksum_bytes",
    "deliver",
    "dumps",
    "encode",
    "extensions",
    "frame_size",
    "leaves_of",
    "loads",
    "map_leaves",
    "overlap",
    "pickling",
    "prepare",
    "read_description_size",
    "read_payload",
    "register",
    "size_error",
    "standard",
    "stores_for",
    "targets_of",
]
