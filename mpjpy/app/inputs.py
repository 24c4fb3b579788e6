"""Reads the main job's input. Every failure is a ValueError that names the file and the cause."""

import contextlib
import gzip
import io
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from mpjpy.app import fits_images, labels, lazy_arrays, smoothing
from mpjpy.app.labels import Labels
from mpjpy.app.lazy_arrays import LazyArray
from mpjpy.codec.trees import KeyPath
from mpjpy.decomposition.box_math import Box
from mpjpy.files import formats, mpjf, npy
from mpjpy.files.drafts import current_path, identity
from mpjpy.files.variables import Variables, name_of

MAX_AXES = 4
_ZIP, _FITS, _GZIP = (b"PK\x03\x04", b"PK\x05\x06"), b"SIMPLE ", b"\x1f\x8b"


class JobInput(NamedTuple):
    """The array to smooth, and what is known of its file."""

    field: LazyArray
    fits_header: Any = None
    fits_extensions: bytes = b""
    """The HDUs that the header's coordinates refer to."""
    stays_in_file: bool = False
    """Whether `field` stays in its file, where any rank could read a part of it."""
    result_labels: Labels = Labels()
    loaded_as: tuple[list[Any] | None, KeyPath] | None = None
    """If `Grid.load` can cut `field`: its `names`, and the field's path in its result."""
    is_npy: bool = False
    identity: tuple[int, ...] = ()
    """What distinguishes the input's file from any other."""


def generate() -> JobInput:
    """Return noisy waves, the same on every run."""
    y, x = np.ogrid[0:1:768j, 0:1:1024j]
    waves = np.sin(6 * np.pi * x + 2 * np.sin(2 * np.pi * y)) * np.cos(4 * np.pi * y)
    noise = np.random.default_rng(0).normal(scale=0.5, size=waves.shape)
    return JobInput(np.asarray(waves + noise, np.float32))


def _read_npy(file: io.BufferedReader, key: str | None) -> JobInput:
    if key is not None:
        raise ValueError("a .npy file holds one unnamed array; leave out --key")
    array = npy.box_reader(file)
    file.seek(array.stored.end)
    if file.read(len(npy.MAGIC)) == npy.MAGIC:
        raise ValueError("it holds several arrays, one after another; save them with np.savez")
    return JobInput(array, stays_in_file=True, loaded_as=(None, ()), is_npy=True)


def _read_variable(variables: Variables, is_frame: bool, key: str | None, check: bool) -> JobInput:
    path = labels.choose(variables, key)
    variable = variables.entries()[path].open()
    if check:
        variable.verify(name_of(path))
    loaded_as = None
    if variable.role in ("field", None) and not (is_frame and len(path) > 1):
        loaded_as = (list(path) if is_frame else [name_of(path)]) if path else None, path
    return JobInput(variable, result_labels=labels.labels_of(variables, path), loaded_as=loaded_as)


def _read_npz(file: io.BufferedReader, key: str | None) -> JobInput:
    with np.load(file) as archive:
        members = archive.zip.namelist()
        names = [name.removesuffix(".npy") for name in members if name.endswith(".npy")]
        if not names:
            raise ValueError("it is a zip archive with no .npy array in it; unpack it first")
        if key is None:
            if len(names) > 1:
                raise ValueError(
                    f"it holds several arrays; choose one with --key: {', '.join(names)}"
                )
            key = names[0]
        if key not in names:
            raise ValueError(f"it has no array {key!r}; --key can be: {', '.join(names)}")
        if names.count(key) > 1:
            raise ValueError(f"{names.count(key)} arrays are named {key!r}; save them apart")
        return JobInput(archive[f"{key}.npy"])


def _read_gzip(file: io.BufferedReader, key: str | None) -> JobInput:
    with gzip.open(file) as unpacked:
        start = unpacked.read(8)
        if start.startswith((npy.MAGIC, *_ZIP)):
            raise ValueError("it is a NumPy file compressed with gzip; unpack it with gunzip")
        if not start.startswith(_FITS):
            raise ValueError("it is compressed with gzip, and what it holds is not a FITS file")
        return JobInput(*fits_images.read(unpacked, key))


def _load(
    file: io.BufferedReader, key: str | None, check: bool, stack: contextlib.ExitStack
) -> JobInput:
    file_format, start = formats.format_of_content(file)
    file.seek(0)
    if start.startswith(npy.MAGIC):
        return _read_npy(file, key)
    if start.startswith(_ZIP):
        return _read_npz(file, key)
    if start.startswith(_FITS):
        return JobInput(*fits_images.read(file, key, check=check), stays_in_file=True)
    if start.startswith(_GZIP):
        return _read_gzip(file, key)
    if file_format is not formats.FRAME or start.startswith(mpjf.MAGIC):
        variables = stack.enter_context(file_format.variables(file))
        return _read_variable(variables, file_format is formats.FRAME, key, check)
    if not start:
        raise ValueError("it is empty")
    raise ValueError(
        "it is not a .npy, .npz, FITS, HDF5 or netCDF file, or a frame; unpack it if it is "
        "compressed, or convert it with np.save"
    )


@np.errstate(invalid="ignore")
def _check_exact(path: Path, box: Box, array: NDArray[Any]) -> None:
    """Refuse values that float64 would round, as it can 64-bit integers and long doubles."""
    rounded = smoothing.as_float64(array)
    lost = (rounded.astype(array.dtype) != array) & ~np.isnan(array)
    if array.dtype.kind != "f":
        # The largest integers round up out of range, and some processors cast that back.
        lost |= rounded >= float(np.iinfo(array.dtype).max)
    if lost.any():
        index = np.unravel_index(lost.argmax(), array.shape)
        cell = [int(at) + part.start for at, part in zip(index, box, strict=True)]
        raise ValueError(
            f"{path} holds {array[index]!s} at {cell}, which float64, in which the job computes, "
            "cannot hold; subtract an offset, or accept the rounding with astype(float)"
        )


@contextlib.contextmanager
def _naming_in_errors(path: Path) -> Iterator[None]:
    with warnings.catch_warnings(record=True) as warned:
        try:
            yield
        # On a damaged file, NumPy, zipfile, zlib and astropy each raise types of their own.
        except Exception as error:
            # Astropy names a broken header only in a warning, and then fails obscurely.
            causes = [str(warning.message) for warning in warned[:1]]
            causes.append(getattr(error, "strerror", None) or str(error) or type(error).__name__)
            raise ValueError(f"cannot read {path}: {'; '.join(causes)}") from error


def _check_suitable(path: Path, array: LazyArray) -> None:
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds {array.dtype}; expected integers or real numbers")
    if not 1 <= len(array.shape) <= MAX_AXES:
        raise ValueError(f"{path} holds a {len(array.shape)}-D array; expected 1-D to {MAX_AXES}-D")
    if not all(array.shape):
        raise ValueError(f"{path} holds an array of shape {array.shape}, which has no cells")
    if array.dtype.itemsize >= 8 and not array.dtype.str.endswith("f8"):
        for box, piece in lazy_arrays.pieces(array):
            _check_exact(path, box, piece)


@contextlib.contextmanager
def opened(path: Path, key: str | None, *, check: bool = True) -> Iterator[JobInput]:
    """Open the array in a file. A rank need not `check` the cells if another rank has."""
    with _naming_in_errors(path):
        current_path(path)  # another node may just have written it
        file = path.open("rb")
    with file, contextlib.ExitStack() as stack:
        with _naming_in_errors(path):
            loaded = _load(file, key, check, stack)
        if check:
            _check_suitable(path, loaded.field)
        yield loaded._replace(identity=identity(file.fileno()))
