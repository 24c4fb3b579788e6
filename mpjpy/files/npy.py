"""NumPy's .npy format: a header of text, and the data of one array. It has no checksum."""

import contextlib
import dataclasses
import io
import struct
import threading
import tokenize
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from numpy.lib import format as numpy_format
from numpy.typing import NDArray

from mpjpy.codec import Outgoing, assign, deliver, encode
from mpjpy.errors import FormatError, UnsupportedTypeError
from mpjpy.files.contents import Contents
from mpjpy.files.file_body import CHUNK_BYTES, read_up_to, take_body, write_all
from mpjpy.files.file_format import ArrayLocation, FileLayout, FileMetadata, WritableFormat
from mpjpy.files.load_request import LoadRequest
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.stored_array import BoxReader, StoredArray
from mpjpy.files.variables import Entry, Variable, Variables
from mpjpy.wire import wire_order, wire_type

MAGIC = b"\x93NUMPY"
_PREFIX_BYTES = 12  # the magic string, the version, and the header's length
_PARSING = threading.Lock()  # NumPy calls `ast`, which fails in two threads at once on Python 3.11


class NpyFormat(WritableFormat):
    """The format of `np.save` and `np.load`."""

    name = "npy"

    def write(self, file: IO[bytes], payload: Any, frame: Outgoing, checksum: bool) -> None:
        array = np.asarray(payload if type(payload) is np.ndarray else assign(payload))
        write_all(file, header := _header_in_order(array, frame.big))
        for chunk in converted_chunks(array, parse_header(header).dtype):
            write_all(file, chunk)

    def read(self, file: IO[bytes], start: bytes, out: Any, pickle: bool) -> Any:
        header = parse_header(_read_header(file, start))
        body = take_body(file, header.offset, header.end, _size_error, header.end)
        order: Any = "F" if header.is_fortran else "C"
        try:
            array = np.ndarray(header.shape, wire_type(header.dtype).dtype, order=order)
        except ValueError as error:
            raise FormatError(f"the header of the .npy file is damaged: {error}") from None
        if header.end > header.offset:
            cells, itemsize = array.reshape(-1, order=order), header.dtype.itemsize
            count = -(-CHUNK_BYTES // itemsize)
            for first in range(0, cells.size, count):
                part, offset = cells[first : first + count], header.offset + first * itemsize
                chunk = body.read(offset, offset + part.size * itemsize, last_time=True)
                part[:] = np.frombuffer(chunk, header.dtype)
        return deliver(array, out)

    def lay_out(
        self, file: SharedFile, contents: Contents, byteorder: str | None, pickle: bool
    ) -> FileLayout:
        # The encoder applies the same checks and chooses the same byte order as for a frame.
        field = contents.fields[None]
        header = _header_in_order(
            field, encode(field, wire_order(byteorder), True, True, pickle).big
        )
        file.write(0, memoryview(header))
        return FileLayout(parse_header(header).end, [ArrayLocation(header, len(header), False)])

    def read_metadata(self, file: IO[bytes], start: bytes, request: LoadRequest) -> FileMetadata:
        text = _read_header(file, start)
        header = parse_header(text)
        check_size(header, file.seek(0, io.SEEK_END))
        request.check_keys(())
        request.check_grid([header.shape], [header.shape])
        return FileMetadata(None, [ArrayLocation(text, header.offset, False)])

    def stored_array(self, location: ArrayLocation) -> StoredArray:
        return stored_array(location.header, location.offset)

    @contextlib.contextmanager
    def variables(self, file: IO[bytes]) -> Iterator[Variables]:
        reader = box_reader(file)
        yield Variables(Entry.of(Variable(reader.shape, reader.stored.dtype, reader.__getitem__)))


def stored_array(header: bytes, offset: int) -> StoredArray:
    """Return the array that a header describes, with its data at `offset`."""
    stored = parse_header(header)
    return dataclasses.replace(stored, offset=offset, dtype=wire_type(stored.dtype).dtype)


def box_reader(file: IO[bytes]) -> BoxReader:
    """Return a reader of the array in a .npy file."""
    file.seek(0)
    start = bytes(read_up_to(file, _PREFIX_BYTES))
    (location,) = NpyFormat().read_metadata(file, start, LoadRequest(())).arrays
    return BoxReader(file, stored_array(location.header, location.offset))


def converted_chunks(array: NDArray[Any], dtype: np.dtype[Any]) -> Iterator[bytes]:
    """Yield the bytes that `array` has in C order and in that dtype."""
    if array.nbytes:
        flags: Any = ["external_loop", "buffered"]
        chunks: Any = np.nditer(
            array, flags, order="C", buffersize=-(-CHUNK_BYTES // array.itemsize)
        )
        for chunk in chunks:
            converted = np.zeros(len(chunk), dtype)  # so that a record's padding is zero
            converted[:] = chunk
            yield converted.tobytes()


def header_size(start: bytes) -> int:
    """Return the size of the header whose first 12 bytes or more are `start`."""
    width = 2 if start[6:7] == b"\1" else 4
    return 8 + width + int.from_bytes(start[8 : 8 + width], "little")


def parse_header(header: bytes) -> StoredArray:
    """Return the array that a whole header describes, with the file's own dtype."""
    try:
        version = numpy_format.read_magic(io.BytesIO(header))
        if version not in ((1, 0), (2, 0), (3, 0)):
            raise ValueError(f"its version, {version}, is unknown")
        # NumPy has no public reader for version 3, which only differs by being UTF-8.
        text = header[10 if version == (1, 0) else 12 :].decode(
            "utf-8" if version[0] == 3 else "latin-1"
        )
        escaped = text.encode("ascii", "backslashreplace")
        file = io.BytesIO(struct.pack("<I", len(escaped)) + escaped)
        with _PARSING:
            shape, fortran_order, dtype = numpy_format.read_array_header_2_0(file)
        if any(type(length) is bool or length < 0 for length in shape) or dtype.subdtype:
            raise ValueError(f"it has the shape {shape} and the dtype {dtype}")
    except (ValueError, TypeError, SyntaxError, tokenize.TokenError) as error:
        raise FormatError(f"the header of the .npy file is damaged: {error}") from None
    if dtype.hasobject:
        raise UnsupportedTypeError("the .npy file holds pickled objects")
    return StoredArray.plain(len(header), shape, dtype, fortran_order)


def check_size(stored: StoredArray, present: int) -> None:
    """Refuse a file of `present` bytes that lacks some of the data."""
    if stored.end > present:
        raise _size_error(stored.end, present)


def header_for(shape: tuple[int, ...], dtype: np.dtype[Any]) -> bytes:
    """Return the start of the file that `np.save` would write in C order."""
    written, descr = io.BytesIO(), numpy_format.dtype_to_descr(dtype)
    numpy_format.write_array_header_1_0(
        written, {"descr": descr, "fortran_order": False, "shape": shape}
    )
    return written.getvalue()


def _header_in_order(array: NDArray[Any], big: bool) -> bytes:
    dtype = wire_type(array.dtype).dtype.newbyteorder(">" if big else "<")
    with contextlib.suppress(ValueError, UnsupportedTypeError):
        if parse_header(header := header_for(array.shape, dtype)).dtype == dtype:
            return header
    raise UnsupportedTypeError(f"a .npy file cannot hold {dtype}; use another ending, for a frame")


def _read_header(file: IO[bytes], start: bytes) -> bytes:
    return start + read_up_to(file, header_size(start) - len(start))


def _size_error(declared: int, present: int) -> FormatError:
    return FormatError(f"the file is truncated: it declares {declared} bytes, and has {present}")
