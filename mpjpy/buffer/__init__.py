"""Buffers and frames: payloads to sections, and back."""

from mpjpy.buffer.aliasing import overlap
from mpjpy.buffer.files import dump, load
from mpjpy.buffer.frames import dumps, loads
from mpjpy.buffer.message import Buffer
from mpjpy.buffer.nio import NIOBuffer
from mpjpy.buffer.pool import BuddyPool
from mpjpy.buffer.registry import register

__all__ = [
    "BuddyPool",
    "Buffer",
    "NIOBuffer",
    "dump",
    "dumps",
    "load",
    "loads",
    "overlap",
    "register",
]
