"""The rounds in which the ranks of a `Grid.load` read the pieces of chunks.py, and pass them on."""

import functools
import operator
from typing import Any

from mpjpy.decomposition.fields import Array, Field
from mpjpy.decomposition.geometry import Box, Decomposition
from mpjpy.files.chunks import Pieces
from mpjpy.files.collective_call import CollectiveFileCall
from mpjpy.files.file_format import ArrayLocation, FileFormat
from mpjpy.files.stored_array import StoredArray
from mpjpy.files.variables import Entry

_KEPT_BYTES = 24 << 20


class ChunkedReads:
    """One rank's reader of the variables that cannot be read in slabs. Collective."""

    def __init__(self, call: CollectiveFileCall, file_format: FileFormat, fd: int) -> None:
        self._call, self._format, self._fd = call, file_format, fd
        self._kept: dict[Any, Array] = {}
        self._room = _KEPT_BYTES

    @functools.cached_property
    def _entries(self) -> dict[Any, Entry]:
        file = self._call.enter_context(open(self._fd, "rb", buffering=0, closefd=False))  # noqa: SIM115
        return self._call.enter_context(self._format.variables(file)).entries()

    def _pieces(self, location: ArrayLocation, stored: StoredArray, cuts: Decomposition) -> Pieces:
        return Pieces(cuts, self._call.rank, self._call.root, stored, location.chunks or ())

    def _reader(self, location: ArrayLocation) -> Any:
        """Return a function of a piece. A rank that reads none never opens the file."""
        variable = functools.cache(lambda: self._entries[location.path].open())
        return lambda piece: variable()[piece]

    def try_out(self, location: ArrayLocation, stored: StoredArray, cuts: Decomposition) -> None:
        """Find a damaged chunk before `out` changes. The first pieces are kept for `read`."""

        def read_all() -> None:
            read = self._reader(location)
            for piece in self._pieces(location, stored, cuts).to_read():
                if (cells := read(piece)).nbytes <= self._room:
                    self._kept[_key(location, piece)], self._room = cells, self._room - cells.nbytes

        self._call.on_all_ranks(read_all)

    def read(
        self, location: ArrayLocation, stored: StoredArray, cuts: Decomposition, field: Field
    ) -> None:
        call, pieces, read = (
            self._call,
            self._pieces(location, stored, cuts),
            self._reader(location),
        )
        own = pieces.to_read()
        parts: dict[int, tuple[list[int], Array]] = {}

        def read_next() -> bool:
            parts.clear()
            if (piece := next(own, None)) is not None:
                cells = self._kept.pop(_key(location, piece), None)
                parts.update(pieces.parts(piece, read(piece) if cells is None else cells))
            if call.rank in parts:
                pieces.store(*parts.pop(call.rank), field)
            return piece is not None

        while call.combined(read_next, operator.or_):
            for starts, part in call.comm.exchange(parts, timeout=call.timeout).values():
                pieces.store(starts, part, field)


def _key(location: ArrayLocation, piece: Box) -> tuple[Any, ...]:
    return location.path, *(part.start for part in piece)
