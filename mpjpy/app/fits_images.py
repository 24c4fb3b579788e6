"""Reads and writes FITS images. Needs the `fits` extra."""

import re
from io import SEEK_END, BufferedIOBase, BufferedReader, BytesIO
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.app import lazy_arrays
from mpjpy.app.lazy_arrays import LazyArray
from mpjpy.decomposition.box_math import Box
from mpjpy.files.stored_array import BoxReader, StoredArray

_CHUNK_BYTES = 1 << 22
_STORED_TYPES = {8: "u1", 16: ">i2", 32: ">i4", 64: ">i8", -32: ">f4", -64: ">f8"}
# Beside those that astropy strips, the cards that are true only of the input's own cells.
_STALE_CARDS = ("BLANK", "CHECKSUM", "DATASUM", "DATAMIN", "DATAMAX")
# Appendix K of the FITS standard excludes the first three. The others describe the primary HDU.
_NOT_INHERITED = ("COMMENT", "HISTORY", "", "EXTNAME", "EXTVER", "EXTLEVEL", "HDUNAME", "NEXTEND")
# A card that names the table of a -TAB axis (Greisen et al. 2006, A&A 446, 747).
_TABLE_CARD = re.compile(r"PS\d+_0[A-Z]?")
# The images that hold distortions, and the cards that refer to them.
_DISTORTION_CARDS = {
    "WCSDVARR": re.compile(r"C[PQ]DIS\d+[A-Z]?"),
    "D2IMARR": re.compile("D2IM.*|AXISCORR"),
}


def _astropy_fits() -> Any:
    try:
        from astropy.io import fits
    except ImportError:
        raise ValueError('FITS files need astropy; run `pip install "mpjpy[fits]"`') from None
    return fits


def _ones_complement_sum(file: BufferedIOBase, start: int, stop: int) -> int:
    """Sum the 32-bit words in ones' complement arithmetic, and return -0 as 0."""
    file.seek(start)
    total = 0
    for position in range(start, stop, _CHUNK_BYTES):
        length = min(_CHUNK_BYTES, stop - position)
        total += int(np.frombuffer(file.read(length).ljust(length, b"\0"), ">u4").sum(dtype="u8"))
    return total % 0xFFFFFFFF


def _check_intact(file: BufferedIOBase) -> None:
    """Refuse a file that is cut short or fails its checksums.

    Astropy's own check sums each header as it would write it, and not as it lies in the file.
    """
    fits = _astropy_fits()
    # Reaching the end also makes gzip check its CRC, an error that astropy would pass over.
    size = file.seek(0, SEEK_END)
    file.seek(0)
    hdus = fits.open(file, memmap=False, lazy_load_hdus=False, disable_image_compression=True)
    for number, hdu in enumerate(hdus):
        place = hdu.fileinfo()
        if place["datLoc"] + hdu.size > size:
            raise ValueError(f"it ends in the middle of HDU {number}; fetch the file again")
        # By the standard, a blank value says that the sum is unknown.
        checksum, datasum = (str(hdu.header.get(k) or "").strip() for k in ("CHECKSUM", "DATASUM"))
        if not (checksum or datasum):
            continue
        of_header = _ones_complement_sum(file, place["hdrLoc"], place["datLoc"])
        of_data = _ones_complement_sum(file, place["datLoc"], place["datLoc"] + place["datSpan"])
        if datasum and not (datasum.isdecimal() and int(datasum) % 0xFFFFFFFF == of_data):
            wrong = "DATASUM"
        elif checksum and (of_header + of_data) % 0xFFFFFFFF:
            wrong = "CHECKSUM"
        else:
            continue
        raise ValueError(
            f"HDU {number} does not match its {wrong}, so it was damaged or edited; fetch the file "
            "again, or accept it as it is with `fitscheck --force --write`"
        )


def _choose(hdus: Any, key: str | None) -> Any:
    images = {str(number): hdu for number, hdu in enumerate(hdus) if hdu.is_image and hdu.shape}
    if not images:
        raise ValueError("it holds no image")
    if key is None:
        return next(iter(images.values()))
    if key in images:
        return images[key]
    named = {number: hdu for number, hdu in images.items() if hdu.name.upper() == key.upper()}
    if len(named) == 1:
        return named.popitem()[1]
    choices = ", ".join(
        f"{number} ({hdu.name})" if hdu.name else number
        for number, hdu in (named or images).items()
    )
    problem = f"{len(named)} images are named {key!r}" if named else f"it has no image {key!r}"
    raise ValueError(f"{problem}; --key can be: {choices}")


def _number(header: Any, card: str, default: int) -> Any:
    value = header.get(card, default)
    if type(value) not in (int, float):
        raise ValueError(f"its {card} is {value!r}; expected a number")
    return value


@np.errstate(all="ignore")
def _physical_values(stored: NDArray[Any], header: Any, has_blanks: bool) -> NDArray[Any]:
    """Apply BSCALE, BZERO and BLANK. Astropy would do it in float32 for most types."""
    scale, zero = _number(header, "BSCALE", 1), _number(header, "BZERO", 0)
    integers = stored.dtype.kind in "iu"
    blank = np.zeros(stored.shape, bool)
    if integers and "BLANK" in header:
        blank = stored == _number(header, "BLANK", 0)

    # FITS has unsigned integers, and signed bytes, only as an offset of half the range.
    if integers and scale == 1:
        other = np.dtype(f"{'u' if stored.dtype.kind == 'i' else 'i'}{stored.itemsize}")
        if zero == np.iinfo(other).min - np.iinfo(stored.dtype).min:
            stored, zero = stored.astype(other) ^ np.array(int(zero), other), 0
    if (scale, zero) == (1, 0) and not (has_blanks or blank.any()):
        return stored

    values = stored.astype(np.float64) * float(scale) + float(zero)
    if integers:
        kept = np.rint((values - float(zero)) / float(scale)).astype(stored.dtype) == stored
    else:
        kept = np.isfinite(values) == np.isfinite(stored)
    if not np.all(kept | blank):
        raise ValueError(
            f"float64, in which the job computes, cannot hold its values, which are {zero} + "
            f"{scale} x the stored ones; save them with a smaller offset or fewer digits"
        )
    values[blank] = np.nan
    return values


class _ScaledImage:
    """The physical values of a FITS image, computed from the stored values as they are read."""

    def __init__(self, stored: LazyArray, header: Any, shape: tuple[int, ...]) -> None:
        self._stored, self._header, self._has_blanks, self.shape = stored, header, False, shape
        self.dtype = self[tuple(slice(0, min(length, 1)) for length in shape)].dtype

    def __getitem__(self, box: Box) -> NDArray[Any]:
        return _physical_values(self._stored[box], self._header, self._has_blanks)

    def check_all_cells(self) -> None:
        """Read the image once, to fail early on a damaged tile or a value that scaling loses."""
        if "BLANK" in self._header and self._header["BITPIX"] > 0:
            # One blank makes the whole image float64.
            self._has_blanks = any(piece.dtype.kind == "f" for _, piece in lazy_arrays.pieces(self))
        for _, piece in lazy_arrays.pieces(self):
            self.dtype = piece.dtype


def _stored_values(file: BufferedIOBase, hdu: Any) -> Any:
    if not isinstance(file, BufferedReader):
        # Gzip can go back only by starting again.
        return hdu.data
    if isinstance(hdu, _astropy_fits().CompImageHDU):
        return hdu.section if hasattr(hdu, "section") else hdu.data
    # Astropy's `section` would make a call for each row, however short.
    dtype = np.dtype(_STORED_TYPES[hdu.header["BITPIX"]])
    return BoxReader(file, StoredArray.plain(hdu.fileinfo()["datLoc"], hdu.shape, dtype))


def _cards_for_result(hdu: Any) -> Any:
    header = hdu.header.copy(strip=True)
    for card in *_STALE_CARDS, "INHERIT":
        header.remove(card, ignore_missing=True, remove_all=True)
    return header


def _header_of(hdus: Any, hdu: Any) -> Any:
    """Return an image's cards, with those that it inherits from the primary HDU."""
    header = _cards_for_result(hdu)
    if hdu is not hdus[0] and hdu.header.get("INHERIT") is True:
        excluded = {*header, *_NOT_INHERITED}
        for card in _cards_for_result(hdus[0]).cards:
            if card.keyword not in excluded:
                header.append(card, end=True)
    return header


def _extensions_for(file: BufferedIOBase, hdus: Any, image: Any, header: Any) -> bytes:
    """Return the HDUs that the coordinates in `header` refer to, as the file has them."""
    names = {str(value).upper() for key, value in header.items() if _TABLE_CARD.fullmatch(key)}
    names |= {name for name, card in _DISTORTION_CARDS.items() if any(map(card.fullmatch, header))}
    extensions = []
    for hdu in hdus[1:]:
        if hdu.name.upper() in names and hdu is not image:
            place = hdu.fileinfo()
            file.seek(place["hdrLoc"])
            size = place["datLoc"] + place["datSpan"] - place["hdrLoc"]
            extensions.append(file.read(size).ljust(size, b"\0"))
    return b"".join(extensions)


def read(
    file: BufferedIOBase, key: str | None, *, check: bool = True
) -> tuple[LazyArray, Any, bytes]:
    """Return the physical values of an image, and the cards and HDUs that hold for a result too."""
    fits = _astropy_fits()
    if check:
        _check_intact(file)
    file.seek(0)
    hdus = fits.open(file, memmap=False, do_not_scale_image_data=True)
    hdu = _choose(hdus, key)
    header = _header_of(hdus, hdu)
    image = _ScaledImage(_stored_values(file, hdu), hdu.header, hdu.shape)
    if check:
        image.check_all_cells()
    return image, header, _extensions_for(file, hdus, hdu, header) if check else b""


def check_header(header: Any) -> None:
    """Raise ValueError now for a card that would stop `encode` after a long run."""
    fits = _astropy_fits()
    try:
        encode(np.zeros(1), header)
    except (ValueError, fits.VerifyError) as error:
        raise ValueError(
            f"a card of the input cannot go into a FITS file ({error}); mend it, or write .npy"
        ) from error


def encode(array: NDArray[Any], header: Any, extensions: bytes = b"") -> bytes:
    """Return a file of an image and `extensions`. Cards that are faulty are mended or passed on."""
    file, hdu = BytesIO(), _astropy_fits().PrimaryHDU(array, header)
    if extensions:
        hdu.header.set("EXTEND", True, after=f"NAXIS{array.ndim}")
    hdu.writeto(file, output_verify="silentfix+ignore", checksum=True)
    file.write(extensions)
    return file.getvalue()
