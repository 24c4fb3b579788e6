"""The list of formats. A file's name chooses which is written, and its content which is read."""

import os
from pathlib import Path
from typing import IO

from mpjpy.files import classic_netcdf, hdf5, mpjf, npy
from mpjpy.files.file_body import read_up_to
from mpjpy.files.file_format import FileFormat, WritableFormat
from mpjpy.wire import FRAME_HEADER_SIZE

FRAME, NPY, HDF5, NETCDF = (
    mpjf.FrameFormat(),
    npy.NpyFormat(),
    hdf5.Hdf5Format(),
    hdf5.NetcdfFormat(),
)
CLASSIC_NETCDF = classic_netcdf.ClassicNetcdfFormat()
BY_NAME: dict[str, FileFormat] = {
    each.name: each for each in (FRAME, NPY, HDF5, NETCDF, CLASSIC_NETCDF)
}
BY_ENDING: dict[str, WritableFormat] = {
    "mpjf": FRAME,
    "npy": NPY,
    "h5": HDF5,
    "hdf5": HDF5,
    "nc": NETCDF,
}

_OTHER_FORMATS = {
    "a format on top of HDF5": "he5 h5ad cgns jld2",
    "HDF": "hdf h4 hdf4",
    "a kind of netCDF": "nc3 nc4 cdf netcdf exo",
    "NumPy's archives": "npz",
    "Zarr": "zarr",
    "ADIOS": "bp bp4 bp5",
    "FITS": "fits fit fts fz",
    "GRIB": "grib grib2 grb grb2",
    "MATLAB": "mat",
    "VTK": "vtk vti vtp vtr vts vtu vtm vtkhdf pvti pvtp pvtr pvts pvtu pvd",
    "XDMF": "xdmf xmf",
    "pickle": "pkl pickle joblib",
    "PyTorch": "pt pth",
    "Arrow and Parquet": "arrow feather parquet",
    "a text format": "txt csv tsv json jsonl xml yaml yml toml html",
    "an image format": "png jpg jpeg gif bmp tif tiff svg pdf",
    "an archive or a compressed file": "zip tar tgz gz bz2 xz zst lz4 7z",
    "another program's format": "asdf avro msgpack n5 nii onnx rds root safetensors silo sqlite "
    "xls xlsx",
}
_FORMAT_OF = {ending: name for name, all_of in _OTHER_FORMATS.items() for ending in all_of.split()}


def format_for_name(path: str | bytes | os.PathLike[str], is_array: bool) -> WritableFormat:
    """Return the format to write at `path`. Refuse an ending that stands for another format."""
    name = Path(os.fsdecode(path)).name
    ending = name.rpartition(".")[2].lower() if "." in name else ""
    if ending in _FORMAT_OF:
        raise ValueError(
            f"cannot write {name}: .{ending} stands for {_FORMAT_OF[ending]}, which mpjpy does not "
            "write; end the name in .mpjf, .h5 or .nc, or in .npy for one array"
        )
    if ending == "npy" and not is_array:
        raise ValueError(
            f"cannot write {name}: a .npy file holds one array and nothing else; pass the array "
            "alone, or end the name in .mpjf"
        )
    return BY_ENDING.get(ending, FRAME)


def format_of_content(file: IO[bytes]) -> tuple[FileFormat, bytes]:
    """Read the first bytes of `file`, and return its format and those bytes."""
    start = bytes(read_up_to(file, FRAME_HEADER_SIZE))
    if start.startswith(npy.MAGIC):
        return NPY, start
    if start.startswith(classic_netcdf.MAGICS):
        return CLASSIC_NETCDF, start
    if start.startswith(hdf5.MAGIC) or (
        not start.startswith(mpjf.MAGIC) and hdf5.has_user_block(file, start)
    ):
        return HDF5, start
    return FRAME, start
