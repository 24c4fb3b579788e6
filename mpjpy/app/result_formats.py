"""Writes the main job's result in the format that the file's name promises."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from mpjpy.app import fits_images
from mpjpy.app.outputs import Writer
from mpjpy.errors import UnsupportedTypeError
from mpjpy.files import formats
from mpjpy.files.contents import Contents
from mpjpy.files.file_format import WritableFormat
from mpjpy.files.shared_file import SharedFile

_Format = Callable[[BinaryIO, NDArray[Any], Any, bytes], None]


def _npz(file: BinaryIO, result: NDArray[Any], header: Any, extensions: bytes) -> None:
    np.savez(file, result=result)


def _fits(file: BinaryIO, result: NDArray[Any], header: Any, extensions: bytes) -> None:
    file.write(fits_images.encode(result, header, extensions))


def _gzipped_fits(file: BinaryIO, result: NDArray[Any], header: Any, extensions: bytes) -> None:
    file.write(gzip.compress(fits_images.encode(result, header, extensions)))


_FORMATS: dict[str, _Format | WritableFormat] = {
    ".npy": formats.NPY,
    ".npz": _npz,
    **dict.fromkeys((".fits", ".fit", ".fts"), _fits),
    ".fits.gz": _gzipped_fits,
    **{f".{ending}": each for ending, each in formats.BY_ENDING.items()},
}


def _format_of(path: Path) -> _Format | WritableFormat:
    for ending, write in _FORMATS.items():
        if path.name.lower().endswith(ending):
            return write
    if "." not in path.name:
        return formats.NPY
    raise ValueError(f"cannot write {path}: its name must end in one of {', '.join(_FORMATS)}")


def check(path: Path, source: Path | None, header: Any, contents: Contents | None = None) -> None:
    """Raise ValueError if the result cannot be written to `path`, or would destroy the input."""
    write = _format_of(path)
    if write in (_fits, _gzipped_fits):
        fits_images.check_header(header)
    if write is formats.NPY:
        return
    check_not_input(path, source)
    if contents and isinstance(write, WritableFormat):
        try:
            write.lay_out(SharedFile(-1), contents, None, False)  # a trial, which writes nowhere
        except UnsupportedTypeError as error:
            raise ValueError(f"cannot write {path}: {error}") from None


def check_not_input(path: Path, source: Path | None) -> None:
    """Raise ValueError if writing `path` would replace the input."""
    if source and source.resolve() == path.resolve():
        raise ValueError(
            f"cannot write {path}: it is the input, and whatever else it holds would be lost; "
            "choose another name"
        )


def dumped_format(path: Path) -> WritableFormat | None:
    """Return the format in which `Grid.dump` writes the result. With None, `writer` does."""
    write = _format_of(path)
    return write if isinstance(write, WritableFormat) else None


def writer(path: Path, result: NDArray[Any], header: Any, extensions: bytes = b"") -> Writer:
    """Return a writer of the result. `header` and `extensions` are the input's, if it is FITS."""
    write = _format_of(path)
    assert not isinstance(write, WritableFormat)
    return lambda file: write(file, result, header, extensions)
