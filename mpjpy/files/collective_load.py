"""`Grid.load`, for every format.

1. The ranks open the file, and check that they all see the same one.
2. The leader has the format read the metadata tree, and broadcasts it.
3. If any rank has an `out`, the ranks verify the data and check `out`, before they write to it.
4. The ranks read the distributed arrays, and verify the checksums if step 3 has not. An array goes
   in slabs if the file's bytes are its values, and otherwise in pieces of whole chunks.
5. Every rank decodes the metadata tree, and puts its local arrays into it.
"""

import errno
import operator
import os
import stat
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from mpjpy.codec import assign, loads, map_leaves, prepare
from mpjpy.codec.trees import KeyPath, item_at, key_paths, path_text, replaced
from mpjpy.collectives import Collective, even_edges
from mpjpy.decomposition.fields import Field, checked_field
from mpjpy.decomposition.geometry import Axis, Decomposition, rows_decomposition
from mpjpy.decomposition.grid_arguments import signature_of
from mpjpy.decomposition.routes import redistribute_round
from mpjpy.errors import ShapeMismatchError, TypeMismatchError
from mpjpy.files import formats
from mpjpy.files.chunked_reads import ChunkedReads
from mpjpy.files.collective_call import SAME_FILE_ADVICE, CollectiveFileCall
from mpjpy.files.crc_share import CrcShare, combined_shares
from mpjpy.files.drafts import identity, opened
from mpjpy.files.file_format import ArrayLocation
from mpjpy.files.load_request import ROWS, UNWANTED, LoadRequest
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.slabs import SLAB_BYTES, Slabs
from mpjpy.files.stored_array import StoredArray
from mpjpy.kernels import crc32
from mpjpy.selections import array_or_device, reordering

_CHECKSUM_CHUNK_BYTES = 1 << 18  # small enough to stay in the cache


class _Array(NamedTuple):
    """A distributed array, and how it is cut."""

    location: ArrayLocation
    stored: StoredArray
    cuts: Decomposition
    crc: CrcShare


class CollectiveLoad(CollectiveFileCall):
    """One call of `Grid.load`."""

    def run(
        self,
        path: Any,
        out: Any,
        names: Any,
        grids: Callable[[], dict[Any, Decomposition]],
        root: Any,
    ) -> Any:
        """`grids` checks and returns that argument."""
        with self.begin() as call:
            signature = self.set_path_and_root(path, root) + self._set_request(names, grids())
            prepare(out)
            any_has_out = call.agree(signature, out is not None, operator.or_)
        if self.root is None:
            self.refresh_lookups()
        self._open_same_file()
        self._read_metadata()

        self._is_verified = False
        if any_has_out:
            self._add_to_checksums(self._arrays)
            self._verify()
            for location, stored, cuts, _ in self._wanted:
                if location.chunks:
                    self._chunked.try_out(location, stored, cuts)
        self.on_all_ranks(lambda: self._choose_fields(out))
        self._read_arrays()
        if not any_has_out:
            self._add_to_checksums(
                each for each in self._arrays if each.location.placement == UNWANTED
            )
        self._verify()
        self.on_all_ranks(self._assemble_result)
        return self._result

    def _set_request(self, names: Any, grids: dict[Any, Decomposition]) -> tuple[Any, ...]:
        """Return the signature of these two arguments."""
        if names is not None:
            names = [names] if isinstance(names, str) else sorted(set(names), key=repr)
        grids = dict(sorted(grids.items(), key=lambda item: repr(item[0])))
        self._grids = self.decomposition, *grids.values()
        shapes = {key: grid.shape for key, grid in grids.items()}
        self._request = LoadRequest(self.decomposition.shape, shapes, names)
        signature: tuple[Any, ...] = ("names=", repr(names))
        for key, grid in grids.items():
            signature += f"grids[{key!r}]=", *signature_of(grid)
        return signature

    def _open_same_file(self) -> None:
        def open_file() -> dict[tuple[int, ...], int]:
            self._fd = -1
            if not self.opens_file:
                return {}
            if self.root is not None:
                self.resolve_path()
            self._fd = self.enter_context(opened(self.path, os.O_RDONLY | os.O_NONBLOCK))
            if not stat.S_ISREG(os.fstat(self._fd).st_mode):
                raise self.not_a_file()
            return {identity(self._fd): self.rank}

        # Two different files are enough for the error, and keep the messages small.
        files = self.combined(open_file, lambda low, high: dict([*(high | low).items()][:2]))
        if len(files) > 1:
            ranks = " and ".join(map(str, sorted(files.values())))
            text = f"Ranks {ranks} see different files ({SAME_FILE_ADVICE})"
            raise OSError(errno.EINVAL, text, str(self.path))

    def _read_metadata(self) -> None:
        def read() -> tuple[str, list[tuple[Any, ...]]]:
            with open(self._fd, "rb", buffering=0, closefd=False) as file:
                file_format, start = formats.format_of_content(file)
                self._metadata = file_format.read_metadata(file, start, self._request)
            return file_format.name, list(map(tuple, self._metadata.arrays))

        def locate() -> None:
            self._arrays: list[_Array] = []
            for location in map(ArrayLocation._make, locations):
                stored = file_format.stored_array(location)
                self._arrays.append(
                    _Array(location, stored, self._cuts(location, stored), CrcShare())
                )
            self._wanted = [each for each in self._arrays if each.location.placement != UNWANTED]

        name, locations = self.on_leader(read)
        file_format, self._file = formats.BY_NAME[name], SharedFile(self._fd)
        self._has_all_entries = file_format is formats.FRAME
        self._chunked = ChunkedReads(self, file_format, self._fd)
        tree = self._metadata.tree if self.is_leader else None
        self._tree = self.comm.bcast(tree, self.leader, timeout=self.timeout)
        self.on_all_ranks(locate)

    def _cuts(self, location: ArrayLocation, stored: StoredArray) -> Decomposition:
        if location.placement == ROWS:
            return rows_decomposition(np.diff(even_edges(stored.shape[0], self.comm.size)).tolist())
        return self._grids[0 if location.placement == UNWANTED else location.placement]

    def _read_arrays(self) -> None:
        pairs = list(zip(self._wanted, self._local_arrays, strict=True))
        for (location, stored, cuts, _), field in pairs:
            if location.chunks is not None:
                self._chunked.read(location, stored, cuts, field)
        with self.begin() as call:
            call.agree()
            for (location, stored, cuts, crc), field in pairs:
                if location.chunks is None:
                    own = crc if location.has_checksum and not self._is_verified else None
                    Slabs(cuts, self.rank, self.root, stored, own).read(call, self._file, field)
                _fill_shared_points(call, cuts, self.rank, field)

    def _add_to_checksums(self, arrays: Iterable[_Array]) -> None:
        """Read an even share of each array's data, and keep only its checksum."""
        buffer = memoryview(bytearray(_CHECKSUM_CHUNK_BYTES))
        reader, readers = (self.rank, self.comm.size) if self.root is None else (0, 1)
        for location, stored, _, crc in arrays if self.opens_file else ():
            offsets = range(stored.offset, stored.end if location.has_checksum else 0, SLAB_BYTES)
            first, last = (len(offsets) * n // readers for n in (reader, reader + 1))
            for offset in offsets[first:last]:
                end = min(offset + SLAB_BYTES, stored.end)
                own = 0
                for start in range(offset, end, len(buffer)):
                    self._file.read(start, buffer[: end - start])
                    own = crc32(buffer[: end - start], own)
                crc.add_crc(end, own)

    def _verify(self) -> None:
        """Raise on all ranks if any has failed to read, or if a checksum does not match."""

        def own_shares() -> list[int]:
            self._file.raise_failure()
            return [each.crc.value(each.stored.end) for each in self._arrays]

        crcs = self.combined(own_shares, combined_shares)
        if not self._is_verified:
            self.on_leader(lambda: self._metadata.verify(crcs))
        self._is_verified = True

    def _decoded_tree(self, out: Any = None) -> Any:
        if self._tree is None:
            return None
        return loads(self._tree, out=out, pickle=self.comm.pickle)

    def _paths_in(self, tree: Any) -> list[KeyPath]:
        return key_paths(tree, [each.location.positions for each in self._wanted])

    def _unwanted_keys(self, tree: Any) -> list[Any]:
        """A frame's tree has all its entries, since some may refer to others."""
        is_whole = self._request.names is not None and self._has_all_entries
        return [key for key in tree if not self._request.wants((key,))] if is_whole else []

    def _choose_fields(self, out: Any) -> None:
        """Find or allocate the local array for each distributed array, and check all of `out`.

        Without an `out` the checksum may not be verified yet, so the tree must not be decoded.
        """
        self._given, self._rest_of_out = [None] * len(self._wanted), None
        paths: list[KeyPath] = [()] * len(self._wanted)
        if out is not None:
            paths = self._paths_in(tree := self._decoded_tree())
            self._given = [item_at(out, path) for path in paths]
            self._rest_of_out = replaced(out, dict.fromkeys(paths))
            if unwanted := self._unwanted_keys(tree):
                if type(out) is not dict or not out.keys().isdisjoint(unwanted):
                    raise ShapeMismatchError("out must be a dict that has only the keys of names")
                self._rest_of_out = self._rest_of_out | dict.fromkeys(unwanted)
            # A trial on new arrays of the same shapes finds any mismatch, and leaves `out` alone.
            self._decoded_tree(map_leaves(_empty_like, self._rest_of_out, "out"))
        self._local_arrays = list(map(self._field, self._wanted, self._given, paths))

    def _field(self, array: _Array, given: Any, path: KeyPath) -> Field:
        _, stored, cuts, _ = array
        shape = cuts.local_shape(self.rank) + stored.shape[len(cuts.axes) :]
        if given is None:
            return np.zeros(shape, stored.dtype)
        where = path_text("out", path)
        field = checked_field(given, (), where)
        if field.shape != shape:
            advice = reordering(field.shape, shape, where)
            raise ShapeMismatchError(f"{where} has shape {field.shape}; expected {shape}{advice}")
        try:
            assign(np.empty(0, stored.dtype), np.empty(0, field.dtype))
        except TypeMismatchError:
            text = f"{where} is {field.dtype}, but the file has {stored.dtype}"
            raise TypeMismatchError(text) from None
        return field

    def _assemble_result(self) -> None:
        # On an empty periodic axis a staggered block still has one point, which no file holds.
        for (_, _, cuts, _), field in zip(self._wanted, self._local_arrays, strict=True):
            if not all(cuts.shape):
                cells = field[tuple(map(Axis.interior, cuts.axes, cuts.coords_of(self.rank)))]
                assign(np.broadcast_to(np.zeros((), cells.dtype), cells.shape), cells)
        tree = self._decoded_tree(self._rest_of_out)
        found = zip(self._paths_in(tree), self._given, self._local_arrays, strict=True)
        self._result = replaced(
            tree, {path: field if given is None else given for path, given, field in found}
        )
        for key in self._unwanted_keys(tree):
            del self._result[key]


def _fill_shared_points(call: Collective, cuts: Decomposition, rank: int, field: Field) -> None:
    """On a staggered grid, copy each point that two blocks share from its owner."""
    if not any(axis.staggered for axis in cuts.axes):
        return
    sends, receives = redistribute_round(cuts, cuts, rank)
    for source, target in zip(sends.pop(rank, ()), receives.pop(rank, ()), strict=True):
        if source != target:
            assign(field[source], field[target])
    call.exchange(
        [(peer, [field[box] for box in boxes]) for peer, boxes in sends.items()],
        [(peer, [field[box] for box in boxes]) for peer, boxes in receives.items()],
    )


def _empty_like(out: Any) -> Any:
    if out is None:
        return None
    array = array_or_device(out, "an item of out")
    return np.empty(array.shape, array.dtype)
