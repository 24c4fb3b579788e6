"""`Grid.dump`, for every format.

1. The ranks check their arguments, and compare them and their shared values.
2. The leader creates a draft, and has the format write all but the fields' data.
3. The other ranks open the draft, and all write the fields in slabs.
4. Every rank syncs the draft. The leader appends the checksum, and renames it over the old file.
"""

import contextlib
import errno
import itertools
import operator
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mpjpy.collectives import Collective
from mpjpy.decomposition.fields import Field, check_fixed_size, check_shape
from mpjpy.files import formats, shared_values
from mpjpy.files.collective_call import SAME_FILE_ADVICE, CollectiveFileCall
from mpjpy.files.drafts import Draft, remove_abandoned_drafts
from mpjpy.files.file_format import ArrayLocation, FileFormat
from mpjpy.files.page_aligned_file import PageAlignedFile
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.slabs import Slabs
from mpjpy.files.stored_array import StoredArray
from mpjpy.selections import array_or_device
from mpjpy.wire import wire_order

# Each round leaves a rank with at most two fragments of pages, so this bounds their memory.
_ROUNDS_PER_FLUSH = 16


@dataclass(frozen=True)
class DraftTarget(os.PathLike[str]):
    """A path for `Grid.dump` that makes it fill the caller's draft, and not rename it.

    So the caller can check the file before it commits it. Only the leader has the `draft`.
    """

    path: str
    file_format: FileFormat
    draft: Draft | None

    def __fspath__(self) -> str:
        return self.path


class CollectiveDump(CollectiveFileCall):
    """One call of `Grid.dump`."""

    def run(self, path: Any, fields: Any, shared: Any, byteorder: str | None, root: Any) -> None:
        is_dict = isinstance(fields, Mapping)
        with self.begin() as call:
            signature = self.set_path_and_root(path, root)
            wire_order(byteorder)
            arrays = self._checked_fields(dict(fields) if is_dict else {None: fields}, is_dict)
            shared = self._checked_shared(shared, arrays, is_dict)
            file_format = _format_for(path, is_dict)
            signature += "byteorder=", byteorder, *self._signature_of(arrays, is_dict)
            others_have_shared = call.agree(signature, bool(self.rank and shared), operator.or_)
        with self.begin() as call:
            self.resolve_path()
            call.agree(("file=", self.path.name) if self.root is None else ())
        if others_have_shared:
            self._compare_shared(shared)
        shared = self._sent_to_leader(shared)

        self._is_parallel = self.root is None and self.comm.size > 1
        self._callers_draft = path.draft if isinstance(path, DraftTarget) else None
        draft_name, format_name, size, locations = self.on_leader(
            lambda: self._create_draft(file_format, arrays, is_dict, shared, byteorder)
        )
        file_format = formats.BY_NAME[format_name]
        self.on_all_ranks(lambda: self._open_draft(draft_name, file_format))
        with self.begin() as call:
            call.agree()
            for location, array in zip(locations, arrays.values(), strict=True):
                stored = file_format.stored_array(ArrayLocation(*location))
                self._write_field(call, stored, array, size)
        crc = self.combined(lambda: self._sync(size), operator.xor)
        self.on_leader(lambda: self._finish(crc))
        if self._is_parallel and not isinstance(path, DraftTarget):
            self.close()
            self.refresh_lookups()

    def _checked_fields(self, fields: dict[Any, Any], is_dict: bool) -> dict[Any, Field]:
        if not fields:
            raise ValueError("fields is empty; expected at least one local array")
        for key, field in fields.items():
            where = f"fields[{key!r}]" if is_dict else "fields"
            fields[key] = array = array_or_device(field, where)
            check_shape(array, self.decomposition.local_shape(self.rank), where)
            check_fixed_size(array, where)
        return fields

    def _checked_shared(
        self, shared: Any, fields: dict[Any, Field], is_dict: bool
    ) -> dict[Any, Any]:
        if shared is None or (self.rank and not (is_dict and isinstance(shared, Mapping))):
            return {}
        if not (is_dict and isinstance(shared, Mapping)):
            raise ValueError("shared must be a dict, and needs fields to be a dict too")
        if twice := [key for key in shared if key in fields]:
            raise ValueError(f"{twice[0]!r} is a key of both fields and shared")
        return dict(shared)

    def _trailing_shape(self, field: Field) -> tuple[int, ...]:
        return field.shape[len(self.decomposition.axes) :]

    def _signature_of(self, fields: dict[Any, Field], is_dict: bool) -> list[Any]:
        signature: list[Any] = []
        for key, field in fields.items():
            signature += [f"fields[{key!r}]=" if is_dict else "fields=", field.dtype]
            if trailing := self._trailing_shape(field):
                signature += ["trailing axes=", trailing]
        return signature

    def _compare_shared(self, shared: dict[Any, Any]) -> None:
        """Refuse the call if storing only rank 0's values would lose another rank's."""
        own: shared_values.Fingerprints = {}
        self.on_all_ranks(lambda: own.update(shared_values.fingerprints(shared, self.comm.pickle)))
        of_rank_0 = self.comm.bcast(own, timeout=self._timeout)
        self.on_all_ranks(lambda: shared_values.check_same(own, of_rank_0))

    def _sent_to_leader(self, shared: dict[Any, Any]) -> dict[Any, Any]:
        """Return rank 0's shared values on the leader."""
        if self.leader == 0:
            return shared
        own = shared if self.rank == 0 else None
        arrived = self.comm.gather(own, self.leader, timeout=self._timeout)
        return arrived[0] if self.is_leader else {}

    def _shared_file(self, fd: int, file_format: FileFormat) -> SharedFile:
        kind = PageAlignedFile if self._is_parallel else SharedFile
        return kind(fd, file_format.has_checksum)

    def _create_draft(
        self,
        file_format: FileFormat,
        fields: dict[Any, Field],
        is_dict: bool,
        shared: dict[Any, Any],
        byteorder: str | None,
    ) -> tuple[str, str, int, list[tuple[Any, ...]]]:
        """Write all but the fields' data, and return what the other ranks need to write that."""
        if self.path.exists() and not self.path.is_file():
            raise self.not_a_file()
        without_values = {
            key: np.broadcast_to(
                np.empty((), field.dtype), self.decomposition.shape + self._trailing_shape(field)
            )
            for key, field in fields.items()
        }
        remove_abandoned_drafts(self.path)
        self._draft = self._callers_draft or self.enter_context(Draft(self.path))
        self._file = self._shared_file(self._draft.fd, file_format)
        stored = without_values if is_dict else without_values[None]
        self._layout = file_format.lay_out(self._file, stored, shared, byteorder, self.comm.pickle)
        os.ftruncate(self._draft.fd, self._layout.size)
        locations = [tuple(location) for location in self._layout.arrays]
        return self._draft.path.name, file_format.name, self._layout.size, locations

    def _open_draft(self, name: str, file_format: FileFormat) -> None:
        """Open the leader's draft on the other ranks."""
        if self.is_leader:
            return
        self._file = self._shared_file(-1, file_format)
        if self.opens_file:
            draft = self.path.with_name(name)
            try:
                fd = self._file.fd = os.open(draft, os.O_WRONLY)
            except FileNotFoundError:
                text = f"Not the folder of rank 0 ({SAME_FILE_ADVICE})"
                raise OSError(errno.ENOENT, text) from None
            self.push(lambda kind, error, traceback: _close(fd, draft, failed=error is not None))

    def _write_field(self, call: Collective, stored: StoredArray, field: Field, size: int) -> None:
        slabs = Slabs(self.decomposition, self.rank, self.root, stored)
        rounds = slabs.write(call, self._file, field)
        if not isinstance(self._file, PageAlignedFile):
            list(rounds)
            return
        unfinished = True
        while unfinished:
            count = len(list(itertools.islice(rounds, _ROUNDS_PER_FLUSH)))
            self._file.flush_fragments(call, self.comm.size, size)
            unfinished = call.agree((), count == _ROUNDS_PER_FLUSH, operator.or_)

    def _sync(self, size: int) -> int:
        """Return this rank's share of the checksum. The leader syncs later, in `_finish`."""
        self._file.raise_failure()
        if self.opens_file and not self.is_leader:
            os.fsync(self._file.fd)
        return self._file.crc.value(size)

    def _finish(self, crc: int) -> None:
        if self._layout.trailer is not None:
            file = SharedFile(self._draft.fd, has_checksum=False)
            file.write(self._layout.size, memoryview(self._layout.trailer(crc)))
            file.raise_failure()
        if self._callers_draft is None:
            self._draft.commit()
        else:
            self._draft.sync()


def _format_for(path: Any, is_dict: bool) -> FileFormat:
    if isinstance(path, DraftTarget):
        return path.file_format
    # A rank that does not open the file needs no path. If it has one, it gets the leader's error.
    if isinstance(path, str | bytes | os.PathLike):
        return formats.format_for_name(path, is_array=not is_dict)
    return formats.FRAME


def _close(fd: int, draft: Path, failed: bool) -> None:
    with contextlib.suppress(OSError):
        os.close(fd)
    # The leader would remove its draft, but it may be the rank that died.
    if failed:
        with contextlib.suppress(OSError):
            draft.unlink()
