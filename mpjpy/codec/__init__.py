"""Payloads to frames and back, in memory and in files.

Private: import the public names from `mpjpy`.
"""

from mpjpy.codec import extensions, pickling, standard
from mpjpy.codec._codec import (
    Incoming,
    Outgoing,
    assign,
    deliver,
    encode,
    overlap,
    payload_head_size,
    plan_payload,
    prepare,
    read_payload,
)
from mpjpy.codec.files import dump, load
from mpjpy.codec.frames import bytes_in, dumps, frame_size, loads
from mpjpy.codec.registry import register
from mpjpy.codec.section_holder import SectionHolder

__all__ = [
    "Incoming",
    "Outgoing",
    "SectionHolder",
    "assign",
    "bytes_in",
    "deliver",
    "dump",
    "dumps",
    "encode",
    "extensions",
    "frame_size",
    "load",
    "loads",
    "overlap",
    "payload_head_size",
    "pickling",
    "plan_payload",
    "prepare",
    "read_payload",
    "register",
    "standard",
]
