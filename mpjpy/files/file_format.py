"""What a file format must provide. Slabs, drafts and errors are common to all formats."""

import abc
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import IO, Any, ClassVar, NamedTuple

from mpjpy.codec import Outgoing
from mpjpy.files.contents import Contents
from mpjpy.files.load_request import LoadRequest
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.stored_array import StoredArray
from mpjpy.files.variables import Variables


class ArrayLocation(NamedTuple):
    """The place of a distributed array in a file. One rank finds it, and sends it to all."""

    header: bytes
    """The array's dtype and shape, in whatever form the format's `stored_array` reads."""
    offset: int
    """Where its data starts."""
    has_checksum: bool
    positions: tuple[int, ...] = ()
    """Its position in each dict, list or tuple around it."""
    placement: int = 0
    """How it is cut, as `LoadRequest.place` has decided."""
    chunks: tuple[int, ...] | None = None
    """None if the file's bytes are its values. Otherwise a `Variable` reads it in such chunks."""
    path: tuple[str, ...] = ()
    """The path of that variable."""


class FileLayout(NamedTuple):
    """The size and the arrays of a new file, which lacks only their data and their checksums."""

    size: int
    arrays: list[ArrayLocation]
    finish: Callable[[list[int]], None] = lambda crcs: None
    """Writes the rest of the file, given the CRC-32 of each array."""


class FileMetadata(NamedTuple):
    """All that a file holds, except the data of its distributed arrays."""

    tree: bytes | bytearray | None
    """The metadata tree: a frame of the file's value, with None in place of each distributed array.

    It is None itself if the value is one array.
    """
    arrays: list[ArrayLocation]
    verify: Callable[[list[int]], None] = lambda crcs: None
    """Raises FormatError if the file is damaged, given the CRC-32 of each array."""


class FileFormat(abc.ABC):
    """A format that mpjpy reads. Each has a module of its own, and an entry in formats.py.

    `mpjpy.load` calls `read`. For `Grid.load`, one rank calls `read_metadata`, and then all ranks
    move the arrays' data. Both get a `file` whose first bytes, `start`, have already been read.
    """

    name: ClassVar[str]

    @abc.abstractmethod
    def read(self, file: IO[bytes], start: bytes, out: Any, pickle: bool) -> Any:
        """Return one payload, and leave the file after it. Check it all before writing `out`."""

    @abc.abstractmethod
    def read_metadata(self, file: IO[bytes], start: bytes, request: LoadRequest) -> FileMetadata:
        """Read everything but the data of the arrays that the `request` distributes."""

    @abc.abstractmethod
    def stored_array(self, location: ArrayLocation) -> StoredArray:
        """Return how the array at `location` lies in the file."""

    @abc.abstractmethod
    def variables(self, file: IO[bytes]) -> AbstractContextManager[Variables]:
        """Open the arrays of a file on a disk, so that one rank can read any part of them."""


class WritableFormat(FileFormat):
    """A format that mpjpy also writes. `mpjpy.dump` calls `write`, and `Grid.dump` `lay_out`."""

    @abc.abstractmethod
    def write(self, file: IO[bytes], payload: Any, frame: Outgoing, checksum: bool) -> None:
        """Write `payload`. Its `frame` shows that it can be stored, and has the byte order."""

    @abc.abstractmethod
    def lay_out(
        self, file: SharedFile, contents: Contents, byteorder: str | None, pickle: bool
    ) -> FileLayout:
        """Refuse what the format cannot hold, or write all but the distributed arrays' data."""
