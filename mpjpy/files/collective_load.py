"""`Grid.load`, for every format.

1. The ranks open the file, and check that they all see the same one.
2. The leader has the format read the metadata tree, and broadcasts it.
3. If any rank has an `out`, the ranks verify the checksum and check `out`, before they write to it.
4. The ranks read the distributed arrays in slabs, and verify the checksum if step 3 has not.
5. Every rank decodes the metadata tree, and puts its local arrays into it.
"""

import errno
import operator
import os
import stat
from collections.abc import Sequence
from typing import Any

import numpy as np

from mpjpy.codec import assign, loads, prepare
from mpjpy.codec.trees import KeyPath, child_keys, item_at, map_leaves, path_text, replaced
from mpjpy.collectives import Collective
from mpjpy.decomposition.fields import Field, checked_field
from mpjpy.decomposition.geometry import Axis
from mpjpy.decomposition.routes import redistribute_round
from mpjpy.errors import FormatError, ShapeMismatchError, TypeMismatchError
from mpjpy.files import formats
from mpjpy.files.collective_call import SAME_FILE_ADVICE, CollectiveFileCall
from mpjpy.files.drafts import identity, opened
from mpjpy.files.file_format import ArrayLocation
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.slabs import Slabs
from mpjpy.files.stored_array import StoredArray
from mpjpy.selections import array_or_device, reordering

_CHECKSUM_CHUNK_BYTES = 1 << 19  # small enough to stay in the cache


class CollectiveLoad(CollectiveFileCall):
    """One call of `Grid.load`."""

    def run(self, path: Any, out: Any, root: Any) -> Any:
        with self.begin() as call:
            signature = self.set_path_and_root(path, root)
            prepare(out)
            any_has_out = call.agree(signature, out is not None, operator.or_)
        if self.root is None:
            self.refresh_lookups()
        self._open_same_file()

        self._tree: bytearray | None = None
        format_name, locations, self._checked_size, self._unverified_crc = self.on_leader(
            self._read_metadata
        )
        self._tree = self.comm.bcast(self._tree, self.leader, timeout=self._timeout)
        self._locations = [ArrayLocation(*location) for location in locations]
        self._stored: list[StoredArray] = []
        stored_array = formats.BY_NAME[format_name].stored_array
        self.on_all_ranks(lambda: self._stored.extend(map(stored_array, self._locations)))

        if any_has_out and self._unverified_crc is not None:
            self._verify(self._read_for_checksum())
        self.on_all_ranks(lambda: self._choose_fields(out))

        file = SharedFile(self._fd, has_checksum=self._unverified_crc is not None)
        with self.begin() as call:
            call.agree()
            for stored, field in zip(self._stored, self._local_arrays, strict=True):
                Slabs(self.decomposition, self.rank, self.root, stored).read(call, file, field)
                self._fill_shared_points(call, field)
        self._verify(file)
        self.on_all_ranks(self._assemble_result)
        return self._result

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

    def _read_metadata(self) -> tuple[str, list[tuple[Any, ...]], int, int | None]:
        with open(self._fd, "rb", buffering=0, closefd=False) as file:
            file_format, start = formats.format_of_content(file)
            metadata = file_format.read_metadata(file, start, self.decomposition.shape)
        self._tree = metadata.tree
        locations = [tuple(location) for location in metadata.arrays]
        return file_format.name, locations, metadata.checked_size, metadata.data_crc

    def _read_for_checksum(self) -> SharedFile:
        """Read an even share of the distributed arrays' data, and keep only its checksum."""
        file = SharedFile(self._fd, has_checksum=True)
        buffer = memoryview(bytearray(_CHECKSUM_CHUNK_BYTES))
        reader, readers = (self.rank, self.comm.size) if self.root is None else (0, 1)
        for stored in self._stored if self.opens_file else ():
            offsets = range(stored.offset, stored.end, _CHECKSUM_CHUNK_BYTES)
            first, last = (len(offsets) * n // readers for n in (reader, reader + 1))
            for offset in offsets[first:last]:
                file.read(offset, buffer[: stored.end - offset])
        return file

    def _verify(self, file: SharedFile) -> None:
        """Raise on all ranks if any has failed to read, or if the checksum does not match."""

        def own_share() -> int:
            file.raise_failure()
            return file.crc.value(self._checked_size)

        def compare() -> None:
            if self._unverified_crc not in (None, found):
                raise FormatError("the frame is damaged: its checksum does not match")

        found = self.combined(own_share, operator.xor)
        self.on_leader(compare)
        self._unverified_crc = None

    def _decoded_tree(self, out: Any = None) -> Any:
        if self._tree is None:
            return None
        return loads(self._tree, out=out, pickle=self.comm.pickle)

    def _choose_fields(self, out: Any) -> None:
        """Find or allocate the local array for each distributed array, and check all of `out`.

        Without an `out` the checksum may not be verified yet, so the tree must not be decoded.
        """
        self._given, self._rest_of_out = [None] * len(self._stored), None
        paths: list[KeyPath] = [()] * len(self._stored)
        if out is not None:
            paths = _key_paths(self._decoded_tree(), self._locations)
            self._given = [item_at(out, path) for path in paths]
            self._rest_of_out = replaced(out, dict.fromkeys(paths))
            # A trial on new arrays of the same shapes finds any mismatch, and leaves `out` alone.
            self._decoded_tree(map_leaves(_empty_like, self._rest_of_out))
        self._local_arrays = list(map(self._field, self._stored, self._given, paths))

    def _field(self, stored: StoredArray, given: Any, path: KeyPath) -> Field:
        trailing = stored.shape[len(self.decomposition.axes) :]
        shape = self.decomposition.local_shape(self.rank) + trailing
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

    def _fill_shared_points(self, call: Collective, field: Field) -> None:
        """On a staggered grid, copy each point that two blocks share from its owner."""
        if not any(axis.staggered for axis in self.decomposition.axes):
            return
        sends, receives = redistribute_round(self.decomposition, self.decomposition, self.rank)
        own = zip(sends.pop(self.rank, ()), receives.pop(self.rank, ()), strict=True)
        for source, target in own:
            if source != target:
                assign(field[source], field[target])
        call.exchange(
            [(rank, [field[box] for box in boxes]) for rank, boxes in sends.items()],
            [(rank, [field[box] for box in boxes]) for rank, boxes in receives.items()],
        )

    def _assemble_result(self) -> None:
        # On an empty periodic axis a staggered block still has one point, which no file holds.
        if not all(self.decomposition.shape):
            coords = self.decomposition.coords_of(self.rank)
            interior = tuple(map(Axis.interior, self.decomposition.axes, coords))
            for cells in (field[interior] for field in self._local_arrays):
                assign(np.broadcast_to(np.zeros((), cells.dtype), cells.shape), cells)
        tree = self._decoded_tree(self._rest_of_out)
        found = zip(_key_paths(tree, self._locations), self._given, self._local_arrays, strict=True)
        arrays = {path: field if given is None else given for path, given, field in found}
        self._result = replaced(tree, arrays)


def _key_paths(tree: Any, locations: Sequence[ArrayLocation]) -> list[KeyPath]:
    """Return the keys and indexes that lead to each array in the decoded metadata tree."""
    paths, keys_of = [], {}
    for location in locations:
        item, keys = tree, []
        for position in location.positions:
            if id(item) not in keys_of:
                keys_of[id(item)] = list(child_keys(item) or ())
            keys.append(keys_of[id(item)][position])
            item = item[keys[-1]]
        paths.append(tuple(keys))
    return paths


def _empty_like(out: Any) -> Any:
    if out is None:
        return None
    array = array_or_device(out, "an item of out")
    return np.empty(array.shape, array.dtype)
