"""Buffers and frames: payloads to sections, and back.

Private: import the public names from `mpjpy`.
"""

from mpjpy.buffer import extensions
from mpjpy.buffer._decode import Incoming
from mpjpy.buffer._destination import prepare
from mpjpy.buffer._encode import Outgoing, encode
from mpjpy.buffer.aliasing import overlap
from mpjpy.buffer.files import dump, load
from mpjpy.buffer.frames import dumps, frame_size, loads
from mpjpy.buffer.landing import Staged
from mpjpy.buffer.message import Buffer
from mpjpy.buffer.nio import NIOBuffer
from mpjpy.buffer.pool import BuddyPool
from mpjpy.buffer.registry import register

__all__ = [
    "BuddyPool",
    "Buffer",
    "Incoming",
    "NIOBuffer",
    "Outgoing",
    "Staged",
    "dump",
    "dumps",
    "encode",
    "extensions",
    "frame_size",
    "load",
    "loads",
    "overlap",
    "prepare",
    "register",
]
