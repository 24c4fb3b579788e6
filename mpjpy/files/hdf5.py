"""HDF5 and netCDF-4, through h5py and h5netcdf. Those are imported only when such a file is met."""

import contextlib
import importlib
import io
import os
from typing import IO, Any

from mpjpy.codec import Outgoing
from mpjpy.errors import UnsupportedTypeError
from mpjpy.files.contents import Contents
from mpjpy.files.file_format import FileLayout, WritableFormat
from mpjpy.files.shared_file import SharedFile
from mpjpy.files.variable_format import VariableFormat
from mpjpy.files.variables import Variables

MAGIC = b"\x89HDF\r\n\x1a\n"


class _MissingExtra(UnsupportedTypeError, ImportError):
    """The error for a file that needs the extra `hdf5`. A program may catch it as either base."""


def _module(name: str) -> Any:
    try:
        return importlib.import_module(f"mpjpy.files.{name}")
    except ImportError as error:
        raise _MissingExtra(
            f'HDF5 and netCDF-4 files need h5py and h5netcdf ({error}): pip install "mpjpy[hdf5]"'
        ) from None


class Hdf5Format(VariableFormat, WritableFormat):
    """The format of the endings .h5 and .hdf5. It reads netCDF-4 too."""

    name = "HDF5"

    def variables(self, file: IO[bytes]) -> contextlib.AbstractContextManager[Variables]:
        opened: contextlib.AbstractContextManager[Variables] = _module("hdf5_reader").opened(file)
        return opened

    def lay_out(
        self, file: SharedFile, contents: Contents, byteorder: str | None, pickle: bool
    ) -> FileLayout:
        layout: FileLayout = _module("hdf5_writer").lay_out(file, contents, byteorder, self.name)
        return layout

    def write(self, file: IO[bytes], payload: Any, frame: Outgoing, checksum: bool) -> None:
        is_dict = isinstance(payload, dict)
        contents = Contents({}, shared=payload if is_dict else {None: payload}, is_dict=is_dict)
        shared_file = SharedFile(file.fileno())
        self.lay_out(shared_file, contents, "big" if frame.big else "little", False).finish([])
        shared_file.raise_failure()


class NetcdfFormat(Hdf5Format):
    """The format of the ending .nc: HDF5 in which every axis has a name."""

    name = "netCDF-4"


def has_user_block(file: IO[bytes], start: bytes) -> bool:
    """Tell whether an HDF5 file follows some other header, as in MATLAB's files."""
    if (
        type(file) not in (io.BufferedReader, io.FileIO)
        or not file.seekable()
        or file.tell() != len(start)
    ):
        return False
    return any(os.pread(file.fileno(), len(MAGIC), 512 << n) == MAGIC for n in range(12))
