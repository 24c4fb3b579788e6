"""What a file format must provide. Slabs, drafts and errors are common to all formats."""

import abc
from collections.abc import Callable, Sequence
from typing import IO, Any, ClassVar, NamedTuple

from mpjpy.codec import Outgoing
from mpjpy.errors import ShapeMismatchError
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.stored_array import StoredArray


class ArrayLocation(NamedTuple):
    """The place of a distributed array in a file. One rank finds it, and sends it to all."""

    header: bytes
    """The array's dtype and shape, in whatever form the format's `stored_array` reads."""
    offset: int
    """Where its data starts."""
    positions: tuple[int, ...] = ()
    """Its position in each dict, list or tuple around it."""


class FileLayout(NamedTuple):
    """The size and the arrays of a new file, which lacks only their data and its checksum."""

    size: int
    arrays: list[ArrayLocation]
    trailer: Callable[[int], bytes] | None = None
    """Gives the bytes to append, from the CRC-32 of the first `size` bytes."""


class FileMetadata(NamedTuple):
    """All that a file holds, except the data of its distributed arrays."""

    tree: bytearray | None
    """The metadata tree: a frame of the file's value, with None in place of each distributed array.

    It is None itself if the value is one array.
    """
    arrays: list[ArrayLocation]
    checked_size: int = 0
    """The number of bytes that the checksum covers."""
    data_crc: int | None = None
    """The `CrcShare` that the distributed arrays' data must have, if the file has a checksum."""


class FileFormat(abc.ABC):
    """A format of files. Each has a module of its own, and an entry in formats.py.

    `mpjpy.dump` and `mpjpy.load` call `write` and `read`. For `Grid.dump` and `Grid.load`, one rank
    calls `lay_out` or `read_metadata`, and then all ranks move the arrays' data in slabs.

    The readers get a `file` from which its first bytes, `start`, have already been read.
    """

    name: ClassVar[str]
    has_checksum: ClassVar[bool]

    @abc.abstractmethod
    def write(self, file: IO[bytes], payload: Any, frame: Outgoing, checksum: bool) -> None:
        """Write `payload`. Its `frame` shows that it can be stored, and has the byte order."""

    @abc.abstractmethod
    def read(self, file: IO[bytes], start: bytes, out: Any, pickle: bool) -> Any:
        """Return one payload, and leave the file after it. Check it all before writing `out`."""

    @abc.abstractmethod
    def lay_out(
        self,
        file: SharedFile,
        fields: Any,
        shared: dict[Any, Any],
        byteorder: str | None,
        pickle: bool,
    ) -> FileLayout:
        """Write everything but the data of `fields`.

        `fields` is one array or a dict of arrays, with the global shapes but without values.
        """

    @abc.abstractmethod
    def read_metadata(self, file: IO[bytes], start: bytes, shape: tuple[int, ...]) -> FileMetadata:
        """Read everything but the data of the arrays that a grid of `shape` distributes."""

    @abc.abstractmethod
    def stored_array(self, location: ArrayLocation) -> StoredArray:
        """Return how the array at `location` lies in the file."""


def fitting_shapes(shapes: Sequence[tuple[int, ...]], grid_shape: tuple[int, ...]) -> list[bool]:
    """Tell which of a file's arrays start with the grid's shape. Refuse the file if none does."""
    fits = [shape[: len(grid_shape)] == grid_shape for shape in shapes]
    if fits and not any(fits):
        found = ", ".join(map(str, list(dict.fromkeys(shapes))[:4]))
        raise ShapeMismatchError(
            f"the file has the shape {found}; expected the grid's, {grid_shape}"
        )
    return fits
