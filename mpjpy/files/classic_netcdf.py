"""Reads classic netCDF, in its versions CDF-1, CDF-2 and CDF-5.

The header's grammar is in the NetCDF User's Guide, under "File Format Specifications". SciPy's
reader lacks CDF-5, which PnetCDF writes, and netCDF's own reads a truncated file as zeros.
"""

import contextlib
import dataclasses
import io
import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from mpjpy.errors import FormatError
from mpjpy.files.packing import joined, unpacked
from mpjpy.files.stored_array import BoxReader, StoredArray
from mpjpy.files.variable_format import VariableFormat
from mpjpy.files.variables import Entry, Variable, Variables

MAGICS = b"CDF\1", b"CDF\2", b"CDF\5"
_DTYPES = dict(
    enumerate(["i1", "S1", ">i2", ">i4", ">f4", ">f8", "u1", ">u2", ">u4", ">i8", ">u8"], 1)
)
_DIMENSIONS, _VARIABLES, _ATTRIBUTES = 10, 11, 12


class _Declaration(NamedTuple):
    """A variable of the header. One that `has_records` has the length 0 on its first axis."""

    name: str
    dimensions: tuple[str, ...]
    attrs: dict[str, Any]
    stored: StoredArray

    @property
    def has_records(self) -> bool:
        return self.stored.shape[:1] == (0,)

    @property
    def record_bytes(self) -> int:
        return math.prod(self.stored.shape[1:]) * self.stored.itemsize


class _Header:
    """The parser of the header, whose numbers are big-endian and whose items are padded to 4."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self.file_size = file, file.seek(0, io.SEEK_END)
        file.seek(0)
        version = self._bytes(4)[3]
        self._count_bytes, self._offset_bytes = 8 if version == 5 else 4, 4 if version == 1 else 8
        self.records = self._count()
        self.is_streamed = self.records == 256**self._count_bytes - 1
        self._dimensions = [(self._name(), self._count()) for _ in self._list(_DIMENSIONS)]
        self.attrs = self._attributes()
        self.variables = [self._variable() for _ in self._list(_VARIABLES)]

    def _bytes(self, size: int) -> bytes:
        if self._file.tell() + size > self.file_size:
            raise FormatError("the netCDF file is truncated or damaged: it ends inside its header")
        return self._file.read(size + -size % 4)[:size]

    def _count(self) -> int:
        return int.from_bytes(self._bytes(self._count_bytes))

    def _name(self) -> str:
        return self._bytes(self._count()).decode(errors="replace")

    def _one_of(self, choices: dict[int, Any], number: int) -> Any:
        if number not in choices:
            raise FormatError(f"the netCDF header is damaged before byte {self._file.tell()}")
        return choices[number]

    def _list(self, tag: int) -> range:
        found, count = int.from_bytes(self._bytes(4)), self._count()
        return range(self._one_of({tag if count else found: count}, found))

    def _dtype(self) -> np.dtype[Any]:
        return np.dtype(str(self._one_of(_DTYPES, int.from_bytes(self._bytes(4)))))

    def _attributes(self) -> dict[str, Any]:
        attrs: dict[str, Any] = {}
        for _ in self._list(_ATTRIBUTES):
            name, dtype = self._name(), self._dtype()
            data = self._bytes(self._count() * dtype.itemsize)
            if dtype.kind == "S":
                attrs[name] = data.rstrip(b"\0").decode(errors="replace")
            else:
                values = np.frombuffer(data, dtype).astype(dtype.newbyteorder("="))
                attrs[name] = values[0] if len(values) == 1 else values
        return attrs

    def _variable(self) -> _Declaration:
        name, known = self._name(), dict(enumerate(self._dimensions))
        axes = [self._one_of(known, self._count()) for _ in range(self._count())]
        attrs, dtype, _ = self._attributes(), self._dtype(), self._count()
        offset = int.from_bytes(self._bytes(self._offset_bytes))
        stored = StoredArray.plain(offset, tuple(length for _, length in axes), dtype)
        return _Declaration(name, tuple(axis for axis, _ in axes), attrs, stored)


class ClassicNetcdfFormat(VariableFormat):
    """The format of netCDF 3. mpjpy reads it, and writes netCDF-4."""

    name = "classic netCDF"

    @contextlib.contextmanager
    def variables(self, file: IO[bytes]) -> Iterator[Variables]:
        header, tree = _Header(file), {}
        # A record has one row of each such variable in turn. A lone variable's is not padded.
        rows = [each for each in header.variables if each.has_records]
        stride = sum(each.record_bytes + -each.record_bytes % 4 * (len(rows) > 1) for each in rows)
        records = header.records
        used = {each.name for each in header.variables}  # the axes that are not a text's characters
        for each in header.variables:
            used.update(each.dimensions[: -1 if each.stored.dtype == "S1" else None])
        if header.is_streamed and stride:
            records = max(header.file_size - rows[0].stored.offset, 0) // stride
        for each in header.variables:
            stored = each.stored
            if each.has_records:
                stored = dataclasses.replace(
                    stored, shape=(records, *stored.shape[1:]), first_stride=stride
                )
            if stored.nbytes and stored.end > header.file_size:
                raise FormatError(
                    f"the file is truncated: {each.name!r} ends at byte {stored.end}, and it has "
                    f"{header.file_size}"
                )
            tree[each.name] = _entry(each, BoxReader(file, stored), used)
        yield Variables(tree, header.attrs)


def _entry(declared: _Declaration, reader: BoxReader, used_axes: set[str]) -> Entry:
    variable = Variable(
        reader.shape,
        reader.dtype.newbyteorder("="),
        reader.__getitem__,
        declared.attrs,
        lambda: declared.dimensions,
        stored=None if declared.has_records else reader.stored,
    )
    if not used_axes.issuperset(declared.dimensions):
        return Entry.of(joined(variable))
    return Entry(reader.shape, lambda: unpacked(variable, declared.name))
