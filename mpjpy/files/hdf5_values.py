"""Which values and names HDF5 and netCDF-4 can hold, and as what they are stored."""

import unicodedata
from typing import Any, NamedTuple

import h5py
import numpy as np

from mpjpy.decomposition.fields import Array
from mpjpy.errors import Error, UnsupportedTypeError
from mpjpy.files import hdf5_notes
from mpjpy.selections import as_array, fetched

NETCDF = "netCDF-4"
RESERVED_ATTRIBUTES = frozenset([
    "CLASS", "NAME", "DIMENSION_LIST", "DIMENSION_LABELS", "REFERENCE_LIST", "_Netcdf4Dimid",
    "_Netcdf4Coordinates", "_NCProperties", "_nc3_strict", "_IsNetcdf4", "_SuperblockVersion",
    "_Format", "_ARRAY_DIMENSIONS", "_Codecs", hdf5_notes.NAME,
])  # fmt: skip
_LONGEST_NAME = 255
_TIME_UNITS = {
    "D": "days", "h": "hours", "m": "minutes", "s": "seconds", "ms": "milliseconds",
    "us": "microseconds", "ns": "nanoseconds",
}  # fmt: skip
_PYTHON_DTYPES: dict[type, Any] = {bool: bool, int: "i8", float: "f8", complex: "c16", str: object}
_FRAME_ADVICE = "a frame, whose name ends in .mpjf, holds any payload"


class StoredType(NamedTuple):
    """The `dtype` of a dataset, and the attributes by which xarray gets the values back."""

    dtype: np.dtype[Any]
    attrs: dict[str, str]


def check_name(name: Any, where: str, format_name: str, is_attribute: bool = False) -> None:
    """Refuse a name that the format would refuse, change, or take for something else."""
    is_netcdf = format_name == NETCDF
    if not isinstance(name, str):
        problem = "it is not a str"
    elif not _is_text(name) or not name or name == ".":
        problem = 'it is empty or ".", or has a NUL or a surrogate'
    elif "/" in name and (is_netcdf or not is_attribute):
        problem = 'a "/" separates groups'
    elif name in RESERVED_ATTRIBUTES if is_attribute else name.startswith("_nc4_non_coord_"):
        problem = "it is reserved"
    elif len(name.encode()) > _LONGEST_NAME:
        problem = f"it has more than {_LONGEST_NAME} bytes"
    elif is_netcdf and name[0].isascii() and not (name[0].isalnum() or name[0] == "_"):
        problem = "it must start with a letter, a digit or an underscore"
    elif is_netcdf and (name[-1] == " " or min(name) < " " or "\x7f" in name):
        problem = "it ends in a space, or has a control character"
    elif is_netcdf and not unicodedata.is_normalized("NFC", name):
        problem = "netCDF would change it to Unicode's form NFC"
    else:
        return
    raise UnsupportedTypeError(f"{format_name} cannot hold the name {name!r} of {where}: {problem}")


def _is_text(text: str) -> bool:
    return "\0" not in text and text.encode(errors="ignore").decode() == text


def without_metadata(dtype: np.dtype[Any], is_packed: bool = False) -> np.dtype[Any]:
    """Return a dtype without the notes that h5py attaches, and perhaps without its padding."""
    if dtype.subdtype:
        return np.dtype((without_metadata(dtype.base, is_packed), dtype.shape))
    if dtype.fields is None or dtype.names is None:
        return np.dtype(dtype.str)
    formats = [without_metadata(dtype[name], is_packed) for name in dtype.names]
    places = {"offsets": [dtype.fields[n][1] for n in dtype.names], "itemsize": dtype.itemsize}
    description: Any = {"names": dtype.names, "formats": formats} | ({} if is_packed else places)
    packed: np.dtype[Any] = np.dtype(description)
    return packed


def stored_type(dtype: np.dtype[Any], where: str, format_name: str) -> StoredType:
    """Return a type whose bytes are those of `dtype`, which is packed and has the file's order."""
    if dtype.kind in "mM":
        unit, multiple = np.datetime_data(dtype)
        if multiple == 1 and unit in _TIME_UNITS:
            attrs = {"units": _TIME_UNITS[unit]}
            if dtype.kind == "M":
                attrs = {
                    "units": f"{attrs['units']} since 1970-01-01",
                    "calendar": "proleptic_gregorian",
                }
            return StoredType(np.dtype("i8").newbyteorder(dtype.byteorder), attrs)
    elif dtype.kind == "b" and format_name == NETCDF:
        return StoredType(np.dtype("i1"), {"dtype": "bool"})
    elif (
        _has_type(dtype, format_name == NETCDF)
        and h5py.h5t.py_create(dtype, logical=True).dtype == dtype
    ):
        return StoredType(dtype, {})
    raise UnsupportedTypeError(
        f"{format_name} cannot hold {where}, whose dtype is {dtype.newbyteorder('=')}; "
        f"{_FRAME_ADVICE}"
    )


def _has_type(dtype: np.dtype[Any], is_netcdf: bool) -> bool:
    """Long doubles differ between processors, and so are left out."""
    if dtype.names:
        members = [dtype[name].base for name in dtype.names]
        if is_netcdf and any(member.kind not in "iuf" for member in members):
            return False
        return all(_has_type(member, is_netcdf) and member.itemsize for member in members)
    if dtype.kind == "S":
        return dtype.itemsize == 1 if is_netcdf else dtype.itemsize > 0
    if dtype.isbuiltin == 2 or dtype.char in "gG":
        return False
    return dtype.kind in "biufc" and not (is_netcdf and dtype.char == "e")


def as_stored(value: Any, where: str, format_name: str) -> tuple[Array, str | None]:
    """Return a shared value as an array, and the `type` of its note."""
    items = value if type(value) in (list, tuple) else [value]
    kinds = {type(item) for item in items} or {float}
    array, kind = None, "tuple" if type(value) is tuple else "python"
    try:
        if type(value) is bytes:
            array, kind = np.frombuffer(value, np.uint8), "bytes"
        elif len(kinds) == 1 and (item_type := kinds.pop()) in _PYTHON_DTYPES:
            array = np.array(value, _PYTHON_DTYPES[item_type])
        elif isinstance(value, np.generic):
            array, kind = np.asarray(value), ""
        elif type(value) not in (list, tuple):
            array = as_array(fetched(value, where), where)
            kind = "" if array.ndim else "array"
    except (Error, OverflowError):
        pass
    if array is not None and array.dtype.kind in "OU":
        is_text = all(isinstance(text, str) and _is_text(text) for text in array.flat)
        is_python = kind in ("python", "tuple")
        array = None if not is_text else array if is_python else array.astype(str)
    if array is None:
        raise UnsupportedTypeError(
            f"{format_name} cannot hold {where}, which is {value!r:.80}. It holds arrays, numbers "
            "of up to 64 bits, texts without NUL, lists of one such type, and dicts of those; "
            f"{_FRAME_ADVICE}"
        )
    return array, kind or None


def checked_attribute(value: Any, where: str, format_name: str) -> Any:
    """Return what h5py or h5netcdf stores so that it is read as `value`."""
    if isinstance(value, list | tuple) and all(
        isinstance(n, int | float | np.number) for n in value
    ):
        value = np.array(value)
    array, _ = as_stored(value, where, format_name)
    if array.dtype.kind in "OU" and array.ndim < 2:
        return array.tolist() if array.size else ""
    is_number = array.dtype.kind in ("iuf" if format_name == NETCDF else "biufc")
    if type(value) is bytes or not is_number or (format_name == NETCDF and array.ndim > 1):
        raise UnsupportedTypeError(
            f"{format_name} cannot hold {where}, which is {value!r:.80}; expected a text, a real "
            "number, or a flat list of either"
        )
    stored_type(array.dtype, where, format_name)
    return array.astype(array.dtype.newbyteorder("="))[()]
