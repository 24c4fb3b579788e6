"""Reads the main job's input. Every failure is a ValueError that names the file and the cause."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_AXES = 4


def generate() -> NDArray[np.float32]:
    """Return noisy waves, the same on every run."""
    y, x = np.ogrid[0:1:768j, 0:1:1024j]
    waves = np.sin(6 * np.pi * x + 2 * np.sin(2 * np.pi * y)) * np.cos(4 * np.pi * y)
    noise = np.random.default_rng(0).normal(scale=0.5, size=waves.shape)
    return np.asarray(waves + noise, np.float32)


def _read_npy(path: Path, key: str | None) -> Any:
    if key is not None:
        raise ValueError("a .npy file holds one unnamed array; leave out --key")
    return np.load(path)


def _read_npz(path: Path, key: str | None) -> Any:
    with path.open("rb") as file, np.load(file) as archive:
        names = ", ".join(archive.files)
        if key is None:
            if len(archive.files) > 1:
                raise ValueError(f"it holds several arrays; choose one with --key: {names}")
            key = archive.files[0]
        if key not in archive.files:
            raise ValueError(f"it has no array {key!r}; --key can be: {names}")
        return archive[key]


def _read_fits(path: Path, key: str | None) -> Any:
    try:
        from astropy.io import fits
    except ImportError:
        raise ValueError('FITS files need astropy; run `pip install "mpjpy[fits]"`') from None
    with fits.open(path, memmap=False) as hdus:
        images = [(str(n), hdu) for n, hdu in enumerate(hdus) if hdu.is_image and hdu.shape]
        if not images:
            raise ValueError("it holds no image")
        for number, hdu in images:
            if key is None or key.upper() in (number, hdu.name.upper()):
                return hdu.data
        names = ", ".join(hdu.name or number for number, hdu in images)
        raise ValueError(f"it has no image {key!r}; --key can be: {names}")


_READERS = {
    b"\x93NUMPY": _read_npy,
    b"PK\x03\x04": _read_npz,
    b"SIMPLE ": _read_fits,
    b"\x1f\x8b": _read_fits,  # gzip
}


def _load(path: Path, key: str | None) -> NDArray[Any]:
    with path.open("rb") as file:
        start = file.read(8)
    for magic, reader in _READERS.items():
        if start.startswith(magic):
            return np.asarray(reader(path, key))
    raise ValueError("it is not a .npy, .npz or FITS file" if start else "it is empty")


def read(path: Path, key: str | None) -> NDArray[Any]:
    """Return the array in a file, in the file's own dtype, layout and byte order."""
    with warnings.catch_warnings(record=True) as warned:
        try:
            array = _load(path, key)
        # On a damaged file, NumPy, zipfile, zlib and astropy each raise types of their own.
        except Exception as error:
            # Astropy names a truncation only in a warning, and then fails obscurely.
            causes = [str(warning.message) for warning in warned[:1]]
            causes.append(getattr(error, "strerror", None) or str(error) or type(error).__name__)
            raise ValueError(f"cannot read {path}: {'; '.join(causes)}") from error
    if array.dtype.kind not in "biuf":
        raise ValueError(f"{path} holds {array.dtype}; expected integers or real numbers")
    if not 1 <= array.ndim <= MAX_AXES:
        raise ValueError(f"{path} holds a {array.ndim}-D array; expected 1-D to {MAX_AXES}-D")
    if not array.size:
        raise ValueError(f"{path} holds an array of shape {array.shape}, which has no cells")
    return array
