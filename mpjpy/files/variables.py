"""A file as netCDF sees it: named arrays in groups, with attributes and named axes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from mpjpy.codec.trees import KeyPath
from mpjpy.decomposition import box_math
from mpjpy.decomposition.fields import Array
from mpjpy.decomposition.geometry import Box
from mpjpy.errors import FormatError
from mpjpy.files.load_request import Role
from mpjpy.files.stored_array import StoredArray
from mpjpy.kernels import crc32


@dataclass(frozen=True)
class Variable:
    """An array that stays in its file. `variable[box]` gives the values of some cells."""

    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    read: Callable[[Box], Array]
    attrs: Mapping[str, Any] = field(default_factory=dict)
    dimensions: Callable[[], tuple[str, ...]] = tuple
    """Returns the names of its first axes."""
    chunks: tuple[int, ...] = ()
    """The shape of the boxes that are stored, and perhaps compressed, as one."""
    stored: StoredArray | None = None
    """Where it lies, if its bytes in the file are its values."""
    role: Role = None
    crc: int | None = None
    """The CRC-32 that those bytes must have."""
    whole: Callable[[], Any] | None = None
    """Returns all of it as it was written, if that needs more than `read`."""

    def __getitem__(self, box: Box) -> Array:
        return self.read(box).astype(self.dtype, copy=False)

    def value(self) -> Any:
        """Return all of it. A variable without axes gives a NumPy scalar."""
        return self.whole() if self.whole else self[box_math.whole(self.shape)][()]

    def verify(self, name: str) -> None:
        """Compare its checksum, if it has one, reading a few MiB at a time."""
        if self.crc is None:
            return
        crc = 0
        for box in box_math.pieces(box_math.whole(self.shape)):
            crc = crc_of(self.read(box), crc)
        if crc != self.crc:
            raise wrong_checksum(name)


class Entry(NamedTuple):
    """A variable that has not been opened. So one that cannot be read stops only those who ask."""

    shape: tuple[int, ...]
    open: Callable[[], Variable]

    @classmethod
    def of(cls, variable: Variable) -> "Entry":
        return cls(variable.shape, lambda: variable)


class Variables(NamedTuple):
    """A file's entries in nested dicts, or its only entry, and the file's own attributes."""

    tree: Any
    attrs: Mapping[str, Any] = {}

    def entries(self) -> dict[KeyPath, Entry]:
        """Return the entries by their paths, in the file's order."""
        return dict(_entries(self.tree, ()))


def _entries(tree: Any, path: KeyPath) -> Iterator[tuple[KeyPath, Entry]]:
    if isinstance(tree, Entry):
        yield path, tree
    else:
        for key, item in tree.items():
            yield from _entries(item, (*path, key))


def name_of(path: KeyPath) -> str:
    """Return a path as HDF5's and netCDF's tools write it."""
    return "/".join(map(str, path))


def crc_of(cells: Array, crc: int = 0) -> int:
    """Continue a checksum. Each text of an array of objects counts as its UTF-8 and a NUL."""
    if not cells.dtype.hasobject:
        return crc32(cells.reshape(-1).view(np.uint8).data, crc)
    return crc32(
        b"".join(text.encode(errors="surrogateescape") + b"\0" for text in cells.flat), crc
    )


def wrong_checksum(name: str) -> FormatError:
    return FormatError(
        f"the variable {name!r} is damaged: its checksum does not match. If you have changed it on "
        'purpose, delete its attribute "mpjpy"'
    )
