"""`Grid.dump`, for every format.

1. The ranks check their arguments, and compare them and their shared values.
2. The leader creates a draft, and has the format write all but the data of the fields and rows.
3. The other ranks open the draft, and all write those arrays in slabs.
4. The leader has the format write the checksums.
5. Every rank syncs the draft, and the leader renames it over the old file.
"""

import contextlib
import errno
import itertools
import operator
import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mpjpy.collectives import Collective
from mpjpy.decomposition.fields import Field
from mpjpy.decomposition.geometry import Decomposition, rows_decomposition
from mpjpy.files import formats, shared_values
from mpjpy.files.collective_call import SAME_FILE_ADVICE, CollectiveFileCall
from mpjpy.files.contents import Contents, Dimensions, dimensions_of, without_values
from mpjpy.files.crc_share import CrcShare, combined_shares
from mpjpy.files.drafts import Draft, remove_abandoned_drafts
from mpjpy.files.dump_arguments import DumpArguments
from mpjpy.files.file_format import ArrayLocation, WritableFormat
from mpjpy.files.page_aligned_file import PageAlignedFile
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.slabs import Slabs
from mpjpy.wire import wire_order

# Each round leaves a rank with at most two fragments of pages, so this bounds their memory.
_ROUNDS_PER_FLUSH = 16


@dataclass(frozen=True)
class DraftTarget(os.PathLike[str]):
    """A path for `Grid.dump` that makes it fill the caller's draft, and not rename it.

    So the caller can check the file before it commits it. Only the leader has the `draft`, and
    perhaps `dimensions` for all arrays, in place of those that `axes` would give.
    """

    path: str
    file_format: WritableFormat
    draft: Draft | None
    dimensions: Dimensions | None = None

    def __fspath__(self) -> str:
        return self.path


class CollectiveDump(CollectiveFileCall):
    """One call of `Grid.dump`."""

    def run(
        self,
        path: Any,
        fields: Any,
        grids: Callable[[], dict[Any, Decomposition]],
        byteorder: str | None,
        root: Any,
        **others: Any,
    ) -> None:
        """`grids` checks and returns that argument. The `others` are those of DumpArguments."""
        with self.begin() as call:
            signature = self.set_path_and_root(path, root)
            wire_order(byteorder)
            given = DumpArguments(self.decomposition, self.rank, fields, grids(), **others)
            file_format = _format_for(path, given.is_dict)
            signature += "byteorder=", byteorder, *given.signature
            others_have_shared = call.agree(
                signature, bool(self.rank and given.shared), operator.or_
            )
        with self.begin() as call:
            self.resolve_path()
            call.agree(("file=", self.path.name) if self.root is None else ())
        if others_have_shared:
            self._compare_shared(given.shared)
        given.shared, given.attrs = self._sent_to_leader((given.shared, given.attrs))
        cuts = given.grids | self._cuts_of_rows(given.rows)

        self._is_parallel = self.root is None and self.comm.size > 1
        self._target = path if isinstance(path, DraftTarget) else None
        draft_name, format_name, locations = self.on_leader(
            lambda: self._create_draft(file_format, self._contents(given, cuts), byteorder)
        )
        self.on_all_ranks(lambda: self._open_draft(draft_name))
        crcs = []
        with self.begin() as call:
            call.agree()
            arrays = (given.fields | given.rows).items()
            for location, (key, array) in zip(
                itertools.starmap(ArrayLocation, locations), arrays, strict=True
            ):
                stored, crc = formats.BY_NAME[format_name].stored_array(location), CrcShare()
                slabs = Slabs(
                    cuts[key], self.rank, self.root, stored, crc if location.has_checksum else None
                )
                self._write_array(call, slabs, array)
                crcs.append(crc.value(stored.end))
        self._finish(self.combined(lambda: crcs, combined_shares))
        if self._is_parallel and self._target is None:
            self.close()
            self.refresh_lookups()

    def _cuts_of_rows(self, rows: dict[Any, Field]) -> dict[Any, Decomposition]:
        if not rows:
            return {}
        counts = self.comm.allgather([len(array) for array in rows.values()], timeout=self.timeout)
        return dict(zip(rows, map(rows_decomposition, zip(*counts, strict=True)), strict=True))

    def _contents(self, given: DumpArguments, cuts: dict[Any, Decomposition]) -> Contents:
        fields, rows = (
            {
                key: without_values(
                    cuts[key].shape + array.shape[len(cuts[key].axes) :], array.dtype
                )
                for key, array in arrays.items()
            }
            for arrays in (given.fields, given.rows)
        )
        chosen = self._target.dimensions if self._target else None
        dimensions = chosen or dimensions_of(
            given.axes,
            self.decomposition,
            given.grids,
            {key: cuts[key] for key in rows},
            given.shared,
        )
        return Contents(
            fields, rows, given.shared, given.is_dict, self.decomposition.shape, dimensions,
            bool(given.axes or chosen), given.attrs,
        )  # fmt: skip

    def _compare_shared(self, shared: dict[Any, Any]) -> None:
        """Refuse the call if storing only rank 0's values would lose another rank's."""
        own: shared_values.Fingerprints = {}
        self.on_all_ranks(lambda: own.update(shared_values.fingerprints(shared, self.comm.pickle)))
        of_rank_0 = self.comm.bcast(own, timeout=self.timeout)
        self.on_all_ranks(lambda: shared_values.check_same(own, of_rank_0))

    def _sent_to_leader(self, values: Any) -> Any:
        """Return rank 0's values on the leader, and on any other rank its own."""
        if self.leader == 0:
            return values
        arrived = self.comm.gather(None if self.rank else values, self.leader, timeout=self.timeout)
        return arrived[0] if self.is_leader else values

    def _shared_file(self, fd: int) -> SharedFile:
        return PageAlignedFile(fd) if self._is_parallel else SharedFile(fd)

    def _create_draft(
        self, file_format: WritableFormat, contents: Contents, byteorder: str | None
    ) -> tuple[str, str, list[tuple[Any, ...]]]:
        """Write all but the arrays' data, and return what the other ranks need to write that."""
        if self.path.exists() and not self.path.is_file():
            raise self.not_a_file()
        remove_abandoned_drafts(self.path)
        self._draft = (self._target and self._target.draft) or self.enter_context(Draft(self.path))
        self._file = self._shared_file(self._draft.fd)
        self._layout = file_format.lay_out(self._file, contents, byteorder, self.comm.pickle)
        os.ftruncate(self._draft.fd, self._layout.size)
        return self._draft.path.name, file_format.name, list(map(tuple, self._layout.arrays))

    def _open_draft(self, name: str) -> None:
        """Open the leader's draft on the other ranks."""
        if self.is_leader:
            return
        self._file = self._shared_file(-1)
        if self.opens_file:
            draft = self.path.with_name(name)
            try:
                fd = self._file.fd = os.open(draft, os.O_WRONLY)
            except FileNotFoundError:
                text = f"Not the folder of rank 0 ({SAME_FILE_ADVICE})"
                raise OSError(errno.ENOENT, text) from None
            self.push(lambda kind, error, traceback: _close(fd, draft, failed=error is not None))

    def _write_array(self, call: Collective, slabs: Slabs, array: Field) -> None:
        rounds = slabs.write(call, self._file, array)
        if not isinstance(self._file, PageAlignedFile):
            list(rounds)
            return
        unfinished = True
        while unfinished:
            count = len(list(itertools.islice(rounds, _ROUNDS_PER_FLUSH)))
            self._file.flush_fragments(call, self.comm.size)
            unfinished = call.agree((), count == _ROUNDS_PER_FLUSH, operator.or_)

    def _finish(self, crcs: list[int]) -> None:
        def sync() -> None:
            self._file.raise_failure()
            if self.opens_file and not self.is_leader:
                os.fsync(self._file.fd)

        self.on_leader(lambda: self._layout.finish(crcs))
        if isinstance(self._file, PageAlignedFile):
            with self.begin() as call:
                call.agree()
                self._file.flush_fragments(call, self.comm.size)
        self.on_all_ranks(sync)
        self.on_leader(lambda: self._draft.sync() if self._target else self._draft.commit())


def _format_for(path: Any, is_dict: bool) -> WritableFormat:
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
