"""Lays out an HDF5 or netCDF-4 file that all ranks can fill, with the serial build of h5py.

1. h5py makes the metadata in memory. Each dataset is contiguous, gets its place at once, and is not
   filled. Where axes have names, h5netcdf makes them netCDF's dimensions.
2. The ranks write the datasets' bytes at those places, as they do for any other format.
3. h5py adds each dataset's checksum as an attribute, and the metadata goes to the file.

So HDF5 never touches the shared file, and needs neither MPI nor locks.
"""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import h5netcdf
import h5py
import numpy as np

from mpjpy.codec.trees import path_text
from mpjpy.decomposition.fields import Array
from mpjpy.errors import UnsupportedTypeError
from mpjpy.files import hdf5_notes, hdf5_values, npy
from mpjpy.files.contents import Contents, unused_name
from mpjpy.files.file_format import ArrayLocation, FileLayout
from mpjpy.files.hdf5_notes import Note
from mpjpy.files.load_request import Role
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.sparse_file import SparseFile
from mpjpy.files.variables import crc_of
from mpjpy.kernels import crc32

# From HDF5 1.8 on, the metadata has checksums. netCDF lists a group in order of creation.
_OPTIONS = {"libver": ("v108", "v110"), "track_order": True}
_MOST_AXES, _DEEPEST = 32, 64


class _Dataset(NamedTuple):
    """A dataset, whose `array` is stored with the bytes of `dtype`."""

    path: str
    array: Array
    dtype: np.dtype[Any]
    note: Note


def lay_out(file: SharedFile, contents: Contents, byteorder: str | None, name: str) -> FileLayout:
    memory = SparseFile()
    datasets = _Metadata(contents, byteorder or "native", name).write(memory)
    with h5py.File(memory, "r") as root:
        offsets = [root[dataset.path].id.get_offset() for dataset in datasets]
    count = len(contents.fields) + len(contents.rows)
    placed = list(zip(datasets, offsets, strict=True))
    shared_crcs = [_write(file, dataset, offset) for dataset, offset in placed[count:]]

    def finish(crcs: list[int]) -> None:
        with h5py.File(memory, "r+", libver=_OPTIONS["libver"]) as root:
            for (dataset, offset), crc in zip(placed, crcs + shared_crcs, strict=True):
                note = dataset.note._replace(offset=offset, crc32=crc)
                root[dataset.path].attrs[hdf5_notes.NAME] = note.text()
        # HDF5 may have given a dataset the place of metadata that it had written and then deleted.
        for dataset, offset in placed:
            if dataset.note.crc32 is None and dataset.array.size:
                memory.erase(offset, offset + dataset.array.size * dataset.dtype.itemsize)
        file.resize(memory.size)
        for offset, data in memory.extents:
            file.write(offset, memoryview(data))

    locations = [
        ArrayLocation(npy.header_for(dataset.array.shape, dataset.dtype), offset or 0, True)
        for dataset, offset in placed[:count]
    ]
    return FileLayout(memory.size, locations, finish)


def _write(file: SharedFile, dataset: _Dataset, offset: int) -> int:
    """Write a shared array unless h5py has, and return its checksum."""
    if dataset.note.crc32 is not None:
        return dataset.note.crc32
    crc = 0
    for chunk in npy.converted_chunks(dataset.array, dataset.dtype):
        file.write(offset, memoryview(chunk))
        crc, offset = crc32(chunk, crc), offset + len(chunk)
    return crc


class _Metadata:
    """Step 1. It refuses every name and value that the format cannot hold."""

    def __init__(self, contents: Contents, byteorder: Any, format_name: str) -> None:
        self._contents, self._byteorder, self._format = contents, byteorder, format_name
        self._has_dimensions = format_name == hdf5_values.NETCDF or contents.has_axis_names
        self._datasets: list[_Dataset] = []

    def write(self, memory: SparseFile) -> list[_Dataset]:
        """Return the datasets: the fields, the rows, and then the shared values."""
        contents = self._contents
        self._taken = {*contents.fields, *contents.rows, *contents.shared}
        self._taken.update(*contents.dimensions.values())
        # mpjpy.dump does not say what a Grid should do with its arrays.
        shared_role: Role = "shared" if contents.grid_shape else None
        with self._created(memory) as root:
            self._set_attributes(root, "", {})
            self._add_all(root, contents.fields, "field", "fields", ())
            self._add_all(root, contents.rows, "rows", "rows", ())
            self._add_all(
                root, contents.shared, shared_role, "shared" if shared_role else "payload", ()
            )
        return self._datasets

    @contextlib.contextmanager
    def _created(self, memory: SparseFile) -> Iterator[Any]:
        if not self._has_dimensions:
            with h5py.File(memory, "w", **_OPTIONS) as root:
                yield root
            return
        is_netcdf = self._format == hdf5_values.NETCDF
        with h5netcdf.File(memory, "w", invalid_netcdf=not is_netcdf, **_OPTIONS) as root:
            arrays = self._contents.fields | self._contents.rows | self._contents.shared
            for key, names in self._contents.dimensions.items():
                for name, length in zip(names, np.shape(arrays[key]), strict=False):
                    if name not in root.dimensions:
                        self._check_axis(name)
                        root.dimensions[name] = length
            yield root

    def _check_axis(self, name: str) -> None:
        hdf5_values.check_name(name, "an axis", hdf5_values.NETCDF)
        contents = self._contents
        is_key = any(name in each for each in (contents.fields, contents.rows, contents.shared))
        if is_key and contents.dimensions.get(name) != (name,):
            raise UnsupportedTypeError(
                f"{name!r} names both an axis and an entry that is not its coordinate, which "
                f"{self._format} cannot hold; rename one of them"
            )

    def _add_all(
        self, group: Any, items: Mapping[Any, Any], role: Role, argument: str, path: tuple[str, ...]
    ) -> None:
        for key, value in items.items():
            name = key if self._contents.is_dict else hdf5_notes.ONLY_VARIABLE
            where = path_text(argument, (*path, key) if self._contents.is_dict else ())
            hdf5_values.check_name(name, where, self._format)
            if type(value) is dict and len(path) < _DEEPEST:
                options = {} if self._has_dimensions else {"track_order": True}
                child = group.create_group(name, **options)
                self._set_attributes(child, None if path else key, {})
                self._taken.update(value)
                self._add_all(child, value, role, argument, (*path, name))
                continue
            is_distributed = role in ("field", "rows")
            array, kind = (
                (value, None)
                if is_distributed
                else hdf5_values.as_stored(value, where, self._format)
            )
            if array.ndim > _MOST_AXES:
                raise UnsupportedTypeError(f"{where} has more than the {_MOST_AXES} axes of HDF5")
            note = Note(role, kind, is_only=not self._contents.is_dict or None)
            is_text = array.dtype.kind in "OU" and not is_distributed
            self._add(group, (*path, name), None if path else key, array, is_text, note, where)

    def _add(
        self,
        group: Any,
        path: tuple[str, ...],
        key: Any,
        array: Array,
        is_text: bool,
        note: Note,
        where: str,
    ) -> None:
        """`key` is the entry's in `attrs` and `dimensions`, or None inside a group."""
        options: dict[str, Any] = {}
        if is_text:
            dtype, stored = np.dtype(object), hdf5_values.StoredType(h5py.string_dtype(), {})
        else:
            dtype = (
                array.dtype
                if array.dtype.isbuiltin == 2
                else hdf5_values.without_metadata(array.dtype, True)
            )
            dtype = dtype.newbyteorder(self._byteorder)
            stored = hdf5_values.stored_type(dtype, where, self._format)
        if stored.dtype.kind != array.dtype.kind:
            note = note._replace(dtype=array.dtype.str[1:])
        if is_text or not array.ndim:  # h5py cannot give these their place without writing them
            array = array.astype(dtype)
            options["data"] = array if is_text else array.view(stored.dtype)
            note = note._replace(crc32=crc_of(array))
        else:
            options["dcpl"] = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
            options["dcpl"].set_alloc_time(h5py.h5d.ALLOC_TIME_EARLY)
            options["fill_time"] = "never"
        fill = self._fill_value(key, stored.dtype)
        if self._has_dimensions:
            names = self._dimensions(
                group,
                path[-1],
                self._contents.dimensions.get(key, ()) if len(path) == 1 else (),
                array.shape,
            )
            declared = stored.dtype
            if declared.names:
                declared = group.create_cmptype(declared, self._new_name(f"{path[-1]}_type"))
            node = group.create_variable(path[-1], names, declared, fillvalue=fill, **options)
        else:
            node = group.create_dataset(
                path[-1], array.shape, stored.dtype, track_order=True, **options
            )
            stored.attrs.update({} if fill is None else {"_FillValue": fill})
        self._set_attributes(node, key, stored.attrs)
        self._datasets.append(_Dataset("/".join(path), array, dtype, note))

    def _new_name(self, wanted: str) -> str:
        self._taken.add(name := unused_name(wanted[-60:].lstrip(), self._taken))
        return name

    def _dimensions(
        self, group: Any, name: str, known: tuple[str, ...], shape: tuple[int, ...]
    ) -> list[str]:
        """Give each axis that is not `known` a dimension of its own."""
        names = list(known)
        for axis in range(len(known), len(shape)):
            names.append(self._new_name(f"{name}_axis_{axis}"))
            group.dimensions[names[-1]] = shape[axis]
        return names

    def _fill_value(self, key: Any, dtype: np.dtype[Any]) -> Any:
        """netCDF needs it in the variable's own type."""
        given = self._contents.attrs.get(key, {}).get("_FillValue") if key != "" else None
        if given is None:
            return None
        with contextlib.suppress(TypeError, ValueError, ArithmeticError), np.errstate(all="raise"):
            fill = dtype.type(given)
            if np.ndim(given) == 0 and (
                dtype.kind == "f" or (dtype.kind in "iu" and fill == given)
            ):
                return fill
        raise UnsupportedTypeError(f"the _FillValue of {key!r}, {given!r}, is no number of {dtype}")

    def _set_attributes(self, node: Any, key: Any, own: dict[str, Any]) -> None:
        """`own` are those that the stored type needs."""
        for name, value in self._contents.attrs.get(key, {}).items():
            where = path_text("attrs", (key, name))
            hdf5_values.check_name(name, where, self._format, is_attribute=True)
            if name == "_FillValue" and key != "":
                continue
            if name in own and value != own[name]:
                raise UnsupportedTypeError(
                    f"{where} must be {own[name]!r} for its dtype, or be left out"
                )
            node.attrs[name] = hdf5_values.checked_attribute(value, where, self._format)
        for name, value in own.items():
            node.attrs[name] = value
