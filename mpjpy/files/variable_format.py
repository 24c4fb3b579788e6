"""The reading of all formats that consist of variables: HDF5, netCDF-4 and classic netCDF."""

import contextlib
import io
import shutil
import tempfile
from collections.abc import Callable, Iterator
from typing import IO, Any

from mpjpy.codec import deliver, dumps
from mpjpy.codec.trees import KeyPath, replaced
from mpjpy.files import npy
from mpjpy.files.file_format import ArrayLocation, FileFormat, FileMetadata
from mpjpy.files.load_request import LoadRequest
from mpjpy.files.stored_array import StoredArray
from mpjpy.files.variables import Entry, Variable, name_of, wrong_checksum

_Leaf = Callable[[Entry, KeyPath, tuple[int, ...]], Any]


class VariableFormat(FileFormat):
    """A format whose value is its variables, in a dict for each group."""

    def read(self, file: IO[bytes], start: bytes, out: Any, pickle: bool) -> Any:
        with _on_disk(file, start) as whole, self.variables(whole) as variables:
            value = _mapped(variables.tree, LoadRequest(()), lambda entry, *_: entry.open().value())
        return deliver(value, out)

    def read_metadata(self, file: IO[bytes], start: bytes, request: LoadRequest) -> FileMetadata:
        locations: list[ArrayLocation] = []
        expected: list[tuple[str, int | None]] = []
        whole: dict[KeyPath, Variable] = {}
        suspects: list[tuple[int, ...]] = []

        def locate(entry: Entry, path: KeyPath, positions: tuple[int, ...]) -> Any:
            variable = entry.open()
            placement = request.place(_keys(path), variable.shape, variable.role)
            if variable.shape and variable.role in ("field", None):
                suspects.append(variable.shape)
            if placement is None or variable.dtype.hasobject:
                whole[path] = variable
                return None
            stored = variable.stored
            header = npy.header_for(variable.shape, stored.dtype if stored else variable.dtype)
            offset, chunks = (stored.offset, None) if stored else (0, variable.chunks)
            has_crc = variable.crc is not None
            locations.append(
                ArrayLocation(header, offset, has_crc, positions, placement, chunks, path)
            )
            expected.append((name_of(path), variable.crc))
            return None

        def verify(crcs: list[int]) -> None:
            for (name, crc), found in zip(expected, crcs, strict=True):
                if crc not in (None, found):
                    raise wrong_checksum(name)

        with self.variables(file) as variables:
            request.check_keys(dict.fromkeys(_all_names(variables.tree, ())))
            tree = _mapped(variables.tree, request, locate)
            request.check_grid([entry.shape for entry in variables.entries().values()], suspects)
            tree = replaced(tree, {path: variable.value() for path, variable in whole.items()})
        return FileMetadata(None if tree is None else dumps(tree), locations, verify)

    def stored_array(self, location: ArrayLocation) -> StoredArray:
        return npy.stored_array(location.header, location.offset)


def _keys(path: KeyPath) -> KeyPath:
    """Return the names by which `names` and `grids` may refer to an entry or its groups."""
    return tuple(name_of(path[:depth]) for depth in range(1, len(path) + 1))


def _all_names(tree: Any, path: KeyPath) -> Iterator[str]:
    for key, item in tree.items() if isinstance(tree, dict) else ():
        yield name_of((*path, key))
        yield from _all_names(item, (*path, key))


def _mapped(
    tree: Any,
    request: LoadRequest,
    leaf: _Leaf,
    path: KeyPath = (),
    positions: tuple[int, ...] = (),
) -> Any:
    """Return the part of `tree` that is wanted, with what `leaf` gives in place of each entry."""
    if isinstance(tree, Entry):
        return leaf(tree, path, positions)
    found: dict[str, Any] = {}
    for key, item in tree.items():
        is_wanted = request.wants(_keys((*path, key)))
        if is_wanted or isinstance(item, dict):
            value = _mapped(item, request, leaf, (*path, key), (*positions, len(found)))
            if is_wanted or value:
                found[key] = value
    return found


@contextlib.contextmanager
def _on_disk(file: IO[bytes], start: bytes) -> Iterator[IO[bytes]]:
    """Yield a file of its own for what a stream has left. These formats are not read in order."""
    if type(file) is io.BufferedReader and file.seekable() and file.tell() == len(start):
        yield file
        file.seek(0, io.SEEK_END)
        return
    with tempfile.TemporaryFile() as copy:
        copy.write(start)
        shutil.copyfileobj(file, copy)
        copy.flush()
        yield copy
