"""Presents an HDF5 or netCDF-4 file as `Variables`, through h5py."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import IO, Any, NoReturn

import h5py
import numpy as np

from mpjpy.decomposition import box_math
from mpjpy.decomposition.fields import Array
from mpjpy.decomposition.geometry import Box
from mpjpy.errors import Error, FormatError, UnsupportedTypeError
from mpjpy.files import hdf5_notes
from mpjpy.files.hdf5_notes import Note
from mpjpy.files.hdf5_values import RESERVED_ATTRIBUTES, without_metadata
from mpjpy.files.packing import joined, unpacked
from mpjpy.files.stored_array import StoredArray
from mpjpy.files.variables import Entry, Variable, Variables, crc_of, wrong_checksum

# netCDF-4's marks for an axis without a coordinate, and for a variable that has an axis's name.
_ONLY_AN_AXIS, _NOT_A_COORDINATE = "This is a netCDF dimension but not", "_nc4_non_coord_"
_TYPES: dict[Any, Callable[[Array], Any]] = {
    "python": np.ndarray.tolist,
    "tuple": lambda array: tuple(array.tolist()),
    "bytes": np.ndarray.tobytes,
    "array": lambda array: array,
}


@contextlib.contextmanager
def _naming_damage() -> Iterator[None]:
    """HDF5's errors reach Python as many types. Only those of the system have a number."""
    try:
        yield
    except (OSError, LookupError, RuntimeError, TypeError, ValueError, OverflowError) as error:
        if isinstance(error, Error) or getattr(error, "errno", None):
            raise
        raise FormatError(f"the HDF5 file is damaged, or h5py cannot read it: {error}") from error


class _Attributes(Mapping[str, Any]):
    """The user's attributes as netCDF gives them. Each is read only when it is asked for."""

    def __init__(self, node: Any) -> None:
        self._attrs = node.attrs

    @_naming_damage()
    def _names(self) -> list[str]:
        return [name for name in self._attrs if name not in RESERVED_ATTRIBUTES]

    def __iter__(self) -> Iterator[str]:
        return iter(self._names())

    def __len__(self) -> int:
        return len(self._names())

    def __getitem__(self, name: str) -> Any:
        with _naming_damage():
            if name in self._attrs:
                return _plain(self._attrs[name])
        raise KeyError(name)


def _plain(value: Any) -> Any:
    if isinstance(value, h5py.Empty):
        return "" if value.dtype.kind == "S" else np.empty(0, value.dtype)
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.flat[0]
    if isinstance(value, np.ndarray) and value.dtype.kind in "OS":
        return [_plain(item) for item in value.flat]
    return value.decode(errors="replace") if isinstance(value, bytes) else value


@contextlib.contextmanager
def opened(file: IO[bytes]) -> Iterator[Variables]:
    with _naming_damage():
        root = h5py.File(file, "r")
    with root:
        with _naming_damage():
            tree = _group(root, "", [root.id])
            if list(tree) == [hdf5_notes.ONLY_VARIABLE] and _is_only(
                root[hdf5_notes.ONLY_VARIABLE]
            ):
                tree = tree[hdf5_notes.ONLY_VARIABLE]
        yield Variables(tree, _Attributes(root))


def _is_only(node: Any) -> bool:
    return isinstance(node, h5py.Dataset) and bool(_note(node).is_only)


def _note(dataset: Any) -> Note:
    return hdf5_notes.note_in(dataset.attrs, dataset.id.get_offset())


def _refuse(name: str, reason: str) -> NoReturn:
    raise UnsupportedTypeError(
        f"{name!r} {reason}; leave it out with names=, or open it with h5py for Grid.read"
    )


def _group(group: Any, prefix: str, around: list[Any]) -> dict[str, Any]:
    tree: dict[str, Any] = {}
    # HDF5 1.14 crashes while it sorts a damaged group's links. Unsorted, they give an error.
    group.id.links.iterate(lambda _: None, order=h5py.h5.ITER_NATIVE)
    for key in group:
        link, name = group.get(key, getlink=True), f"{prefix}{key}"
        if isinstance(link, h5py.ExternalLink):
            tree[key] = Entry((), partial(_refuse, name, f"lies in another file, {link.filename}"))
        elif isinstance(link, h5py.SoftLink) and group.get(key) is None:
            tree[key] = Entry((), partial(_refuse, name, f"is a link to the missing {link.path}"))
        elif (node := group[key]).id in around:
            tree[key] = Entry((), partial(_refuse, name, "is a link to a group that holds it"))
        elif isinstance(node, h5py.Group):
            tree[key] = _group(node, f"{name}/", [*around, node.id])
        elif isinstance(node, h5py.Dataset) and not _is_only_an_axis(node):
            shape = _shape(node)
            tree[key.removeprefix(_NOT_A_COORDINATE)] = Entry(
                shape, partial(_variable, node, shape, name)
            )
    return tree


def _is_only_an_axis(dataset: Any) -> bool:
    return dataset.is_scale and str(_plain(dataset.attrs.get("NAME", ""))).startswith(_ONLY_AN_AXIS)


def _scales(dataset: Any) -> list[Any]:
    """Return the dimension scale of each of the first axes. A coordinate is its own."""
    if dataset.is_scale:
        return [dataset]
    scales = [next(iter(axis.values()), None) for axis in dataset.dims]
    return scales[: [*scales, None].index(None)]


def _shape(dataset: Any) -> tuple[int, ...]:
    """In netCDF an unlimited axis is as long as the longest variable on it."""
    shape = list(dataset.shape or ())
    if dataset.chunks and None in dataset.maxshape:
        for axis, scale in enumerate(_scales(dataset)):
            if dataset.maxshape[axis] is None and "_Netcdf4Dimid" in scale.attrs:
                users = scale.attrs.get("REFERENCE_LIST", ())
                shape[axis] = max([len(scale), *(dataset.file[ref].shape[n] for ref, n in users)])
    return tuple(shape)


@_naming_damage()
def _dimensions(dataset: Any) -> tuple[str, ...]:
    return tuple(scale.name.rpartition("/")[2] for scale in _scales(dataset))


@_naming_damage()
def _read(dataset: Any, box: Box) -> Array:
    """Return cells in the file's dtype. Those past the dataset's end have its fill value."""
    is_text = dataset.dtype.hasobject
    found = (dataset.asstr("utf-8", "surrogateescape") if is_text else dataset)[box[: dataset.ndim]]
    within_items: Any = ..., *box[dataset.ndim :]  # an item of HDF5 may be an array itself
    # h5py gives a dataset without axes as a scalar, which has lost the file's byte order.
    cells: Array = np.asarray(found, object if is_text else dataset.dtype.base)[within_items]
    if cells.shape == box_math.shape_of(box):
        return cells
    padded = np.full(box_math.shape_of(box), "" if is_text else dataset.fillvalue, cells.dtype)
    padded[box_math.whole(cells.shape)] = cells
    return padded


@_naming_damage()
def _variable(dataset: Any, shape: tuple[int, ...], name: str) -> Variable:
    if dataset.is_virtual or dataset.external:
        _refuse(name, "has its data in other files")
    if dataset.shape is None:
        return Variable((), np.dtype(object), lambda box: np.array(None))
    if dataset.dtype.hasobject and not h5py.check_string_dtype(dataset.dtype):
        _refuse(name, "holds references, or items of variable length")
    note, offset = _note(dataset), dataset.id.get_offset()
    in_file, shape = without_metadata(dataset.dtype.base), shape + dataset.dtype.shape
    if note.dtype and not in_file.hasobject:
        in_file = np.dtype(note.dtype).newbyteorder(in_file.byteorder)
    # HDF5 also has types that h5py converts, such as integers of 12 bits.
    is_plain = not in_file.hasobject and (
        note.crc32 is not None
        or dataset.id.get_type() == h5py.h5t.py_create(dataset.dtype, logical=True)
    )
    is_in_place = (
        is_plain
        and (offset is not None or not dataset.size)
        and dataset.id.get_storage_size() == dataset.nbytes
    )
    variable = Variable(
        shape,
        in_file.newbyteorder("="),
        lambda box: _read(dataset, box) if in_file.hasobject else _read(dataset, box).view(in_file),
        _Attributes(dataset),
        partial(_dimensions, dataset),
        chunks=(*dataset.chunks, *dataset.dtype.shape) if dataset.chunks else (),
        stored=StoredArray.plain(offset or 0, shape, in_file)
        if is_in_place and shape == dataset.shape
        else None,
        role=note.role,
        crc=note.crc32,
    )
    if note.crc32 is None and in_file.hasobject:
        return dataclasses.replace(variable, whole=lambda: _texts(variable))
    if note.crc32 is None:
        return joined(variable) if _has_characters(dataset) else unpacked(variable, name)
    return dataclasses.replace(variable, whole=partial(_as_written, variable, note, name))


def _has_characters(dataset: Any) -> bool:
    """Tell whether the last axis is that of a netCDF text's characters."""
    if dataset.dtype != "S1" or len(scales := _scales(dataset)) != dataset.ndim or not scales:
        return False
    users = scales[-1].attrs.get("REFERENCE_LIST", ())
    return _is_only_an_axis(scales[-1]) and all(dataset.file[ref].dtype == "S1" for ref, _ in users)


def _texts(variable: Variable) -> Any:
    texts = variable.read(box_math.whole(variable.shape))
    return texts.astype(str) if texts.ndim else texts.item()


def _as_written(variable: Variable, note: Note, name: str) -> Any:
    cells = variable.read(box_math.whole(variable.shape))
    if crc_of(cells) != note.crc32:
        raise wrong_checksum(name)
    cells = cells.astype(note.dtype or variable.dtype, copy=False)
    return cells[()] if note.type not in _TYPES else _TYPES[note.type](cells)
