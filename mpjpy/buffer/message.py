"""`Buffer`: a message as a run of typed sections. messages.pxi has its other methods."""

from typing import Any, Literal, Self

from mpjpy.arena import Arena
from mpjpy.buffer import mpjbuf
from mpjpy.buffer._buffer import SectionBuffer
from mpjpy.buffer.pool import BuddyPool
from mpjpy.codec import SectionHolder, bytes_in, dumps, loads

_ByteOrder = Literal["big", "little", "native"]


class Buffer(SectionBuffer, SectionHolder):
    """A message: a run of typed sections, first written, then committed, then read.

    It grows as needed, unless `capacity` bounds the bytes of its sections. Its memory comes from
    `pool` if one is given, and `byteorder` is native by default. Offsets, strides and indexes count
    elements in logical C order, and no index may be negative. A call that fails changes neither the
    buffer nor its arguments. The end of a `with` block frees it.
    """

    def __enter__(self) -> Self:
        self._check_room(0)
        return self

    def __exit__(self, *exception: object) -> None:
        self.free()

    def to_bytes(self) -> bytes:
        """Return the frame of this committed buffer."""
        return dumps(self)

    @classmethod
    def from_bytes(cls, data: Any) -> Self:
        """Return a committed buffer with the sections of any frame."""
        buffer = cls()
        loads(data, out=buffer)
        return buffer

    def to_mpjbuf(self) -> bytes:
        """Return the bytes that MPJ Express reads. Every section must be of a Java number type.

        They are big-endian, as Java expects, unless this buffer was made with another `byteorder`.
        """
        return mpjbuf.to_java(*self._sections(self._big_for_java))

    @classmethod
    def from_mpjbuf(cls, data: Any, byteorder: _ByteOrder = "big") -> Self:
        """Return a committed buffer from MPJ Express's bytes, which do not record their order."""
        buffer = cls(byteorder=byteorder)
        big = buffer.byteorder == "big"
        buffer._adopt(mpjbuf.from_java(bytes_in(data), big), big)
        return buffer

    def __repr__(self) -> str:
        if self._state == "freed":
            return "<Buffer, freed>"
        return f"<Buffer of {self.size} bytes, {self.byteorder}-endian, {self._state}>"

    @staticmethod
    def _arena_of(pool: object) -> Arena:
        if not isinstance(pool, BuddyPool):
            raise ValueError(f"pool must be a BuddyPool or None, not {pool!r}")
        return pool._arena
