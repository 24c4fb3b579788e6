from collections.abc import Iterable, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray
from typing_extensions import disjoint_base

from mpjpy.buffer.pool import BuddyPool
from mpjpy.wire import Type

_Integers: TypeAlias = Sequence[int] | NDArray[np.integer[Any]]
_ByteOrder: TypeAlias = Literal["big", "little", "native"]

@disjoint_base
class NIOBuffer:
    """A raw buffer of `capacity` bytes with no headers, like MPJ Express's class of this name.

    It wraps the start of the writable `memory` without copying, or allocates zeros. `buf_off`
    counts bytes. Offsets, strides and indexes into arrays count elements in logical C order, and
    none may be negative. `rev_bytes=True` says that the stored bytes are in the opposite of
    `encoding`. Every argument is checked before any byte moves.
    """

    @property
    def _memory(self) -> object | None: ...
    def __init__(self, capacity: int, memory: Any = None) -> None: ...
    @property
    def capacity(self) -> int:
        """The number of bytes."""

    @property
    def encoding(self) -> Literal["big", "little"]:
        """The byte order of the stored values; native at first. Setting it changes no byte."""

    @encoding.setter
    def encoding(self, encoding: Literal["big", "little"]) -> None: ...
    def get_buffer(self) -> memoryview:
        """Return a writable view of the bytes. It stays valid after `free`."""

    def set_buffer(self, memory: Any) -> None:
        """Wrap other writable memory, whose size becomes the capacity."""

    def copy(self, src: Any, src_off: int, src_len: int, dst_off: int) -> None:
        """Copy `src_len` bytes from byte `src_off` of `src`: contiguous memory or an NIOBuffer."""

    def clear(self) -> None:
        """Set every byte to zero."""

    def free(self) -> None:
        """Release the memory. The buffer cannot be used afterwards."""

    def put_byte(self, value: int, buf_off: int) -> None:
        """Store one byte, given as signed or unsigned."""

    def get_byte(self, buf_off: int) -> int:
        """Return one byte, signed."""

    def put_int(self, value: int, buf_off: int) -> None:
        """Store a signed 32-bit integer."""

    def get_int(self, buf_off: int, rev_bytes: bool = False) -> int:
        """Return a signed 32-bit integer."""

    def write(self, source: Any, src_off: int, num_els: int, buf_off: int) -> None:
        """Store `num_els` consecutive elements of `source`, from `src_off` on."""

    def read(
        self, dest: Any, dst_off: int, num_els: int, buf_off: int, rev_bytes: bool = False
    ) -> None:
        """Load `num_els` consecutive elements of `dest`, from `dst_off` on."""

    def gather(self, source: Any, num_els: int, offs: int, indexes: ArrayLike, buf_off: int) -> int:
        """Store `source[indexes[offs + k]]` for each k below `num_els`, and return `num_els`."""

    def scatter(
        self,
        dest: Any,
        num_els: int,
        offs: int,
        indexes: ArrayLike,
        buf_off: int,
        rev_bytes: bool = False,
    ) -> int:
        """Load `dest[indexes[offs + k]]` for each k below `num_els`, and return `num_els`."""

    def str_gather(
        self,
        source: Any,
        src_off: int,
        rank: int,
        exts: int,
        strs: int,
        shape: _Integers,
        buf_off: int,
    ) -> None:
        """Store a strided region: `rank` extents at `shape[exts:]`, strides at `shape[strs:]`."""

    def str_scatter(
        self,
        dest: Any,
        dst_off: int,
        rank: int,
        exts: int,
        strs: int,
        shape: _Integers,
        buf_off: int,
        rev_bytes: bool = False,
    ) -> None:
        """Load a strided region, described as for `str_gather`. The last write wins."""

@disjoint_base
class SectionBuffer:
    def __init__(
        self,
        capacity: int | None = None,
        *,
        byteorder: _ByteOrder | None = None,
        pool: BuddyPool | None = None,
        pickle: bool = False,
    ) -> None: ...
    @property
    def size(self) -> int:
        """The bytes that the sections take, with their headers and padding."""

    @property
    def byteorder(self) -> Literal["big", "little"]:
        """The byte order of the sections: the sender's, in a buffer that was received."""

    @property
    def pickle(self) -> bool:
        """Whether this buffer may pickle and unpickle objects. A newly received one may not."""

    @pickle.setter
    def pickle(self, allowed: bool) -> None: ...
    def put_section_header(self, type: Type | DTypeLike) -> None:
        """Start a section of a `Type` or a dtype. Every write adds to it, until the next starts."""

    def write(self, source: Any, offset: int = 0, count: int | None = None) -> None:
        """Add `count` elements of `source` from `offset` on; by default, all that follow.

        `source` is an array of the section's type, or a list for an OBJECT section.
        """

    def gather(self, source: Any, indexes: ArrayLike) -> None:
        """Add the elements of `source` at `indexes`."""

    def str_gather(
        self, source: Any, offset: int, extents: Iterable[int], strides: Iterable[int]
    ) -> None:
        """Add the elements at `offset + sum(i[d] * strides[d])`, the last index fastest."""

    def put(self, payload: Any) -> None:
        """Append one payload, with all that `get` needs to rebuild it. This ends the section."""

    def commit(self) -> None:
        """End the writing, and read from the start. Called again, it rewinds."""

    def get_section_header(self) -> Type:
        """Move to the next section, once the last is used up, and return its type."""

    @property
    def section_size(self) -> int:
        """The number of elements in the section that is being read."""

    @property
    def section_dtype(self) -> np.dtype[Any]:
        """The element type of the section that is being read, in native byte order."""

    @property
    def remaining(self) -> int:
        """The number of unread elements in the section that is being read."""

    def skip_section(self) -> None:
        """Pass the rest of the section whose header was read; without one, all of the next."""

    def read(self, dest: Any, offset: int = 0, count: int | None = None) -> None:
        """Fill `count` elements of `dest` from `offset` on; by default, all that follow.

        `dest` is an array of the section's type, or a list for an OBJECT section.
        """

    def scatter(self, dest: Any, indexes: ArrayLike) -> None:
        """Fill the elements of `dest` at `indexes`. The last write wins."""

    def str_scatter(
        self, dest: Any, offset: int, extents: Iterable[int], strides: Iterable[int]
    ) -> None:
        """Fill the elements at `offset + sum(i[d] * strides[d])`. The last write wins."""

    def get(self, out: Any = None) -> Any:
        """Return the next section, header and all, as a payload; a plain one as a 1-D array.

        `out` is as for `loads`. If the payload does not fit it, the cursor stays where it was.
        """

    def clear(self) -> None:
        """Drop the contents, and be writable again in the byte order given at the start."""

    def free(self) -> None:
        """Release the memory and end all use of this buffer. A send that has started goes on."""

    @property
    def _big_for_java(self) -> bool: ...
    @property
    def _state(self) -> Literal["writable", "committed", "freed"]: ...
    def _sections(self, big: bool | None) -> tuple[memoryview, bool]: ...
    def _check_room(self, nbytes: int) -> None: ...
    def _adopt(self, memory: Any, big: bool) -> None: ...
