"""`mpjpy.dump` and `mpjpy.load`: one process writes or reads a whole payload."""

import io
import os
from typing import IO, Any

from mpjpy.codec import Outgoing, prepare
from mpjpy.codec.frames import stored_frame
from mpjpy.codec.pickling import checked_pickle_flag
from mpjpy.errors import FormatError
from mpjpy.files import formats
from mpjpy.files.drafts import current_path, replace_file
from mpjpy.wire import FRAME_HEADER_SIZE, Type, read_frame_header


class _EndOfFrames(FormatError, EOFError):
    """The error past a file's last frame. A loop over its frames catches it as EOFError."""


def dump(
    payload: Any,
    file: str | os.PathLike[str] | IO[bytes],
    *,
    byteorder: str | None = None,
    checksum: bool = True,
    pickle: bool = False,
) -> None:
    """Write the frame of `payload` to a binary file, or replace the file at a path with it.

    A path gets the whole frame or stays as it was. Frames may follow one another in a file.
    A path that ends in .npy, .h5, .hdf5 or .nc gets that format, as from `Grid.dump`. The ending
    of another well-known format is a ValueError. `pickle` is as for `dumps`.
    """
    frame = stored_frame(payload, byteorder, checksum, pickle)
    if isinstance(file, str | os.PathLike):
        file_format = formats.format_for_name(file, _is_array(frame))
        replace_file(file, lambda draft: file_format.write(draft, payload, frame, checksum))
    else:
        formats.FRAME.write(_binary(file), payload, frame, checksum)


def load(file: str | os.PathLike[str] | IO[bytes], *, out: Any = None, pickle: bool = False) -> Any:
    """Return the next payload of a binary file, or the first of the file at a path.

    Past the last frame it raises an error that is both an EOFError and a FormatError.
    A .npy file gives its array, and HDF5 or netCDF a dict. `pickle` is as for `loads`.
    """
    checked_pickle_flag(pickle)
    prepare(out)
    if not isinstance(file, str | os.PathLike):
        return _load_next(_binary(file), out, pickle)
    current_path(file)  # another node may just have written it
    with open(file, "rb") as opened:
        return _load_next(opened, out, pickle)


def _binary(file: Any) -> IO[bytes]:
    if isinstance(file, io.TextIOBase) or not (hasattr(file, "read") or hasattr(file, "write")):
        raise ValueError(f"file must be a path or a file opened in binary mode, not {file!r}")
    opened: IO[bytes] = file
    return opened


def _load_next(file: IO[bytes], out: Any, pickle: bool) -> Any:
    file_format, start = formats.format_of_content(file)
    if not start:
        raise _EndOfFrames("the file has no further frame")
    return file_format.read(file, start, out, pickle)


def _is_array(frame: Outgoing) -> bool:
    start = frame.description
    is_buffer = read_frame_header(start[:FRAME_HEADER_SIZE])[2]
    return not is_buffer and start[FRAME_HEADER_SIZE] == Type.ARRAY
