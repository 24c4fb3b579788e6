"""A checkpoint of 1 GiB in the current folder."""

import importlib.util
import os
import shutil
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from mpi4py import MPI

from mpjpy import Grid
from mpjpy_launch.bench.trials import OURS, Pair, Suite, Trial, method_of_step

_SHAPE, _BYTES = (512, 512, 512), 1 << 30


def _folder(mpi: MPI.Intracomm, resources: ExitStack) -> Path:
    made = None if mpi.rank else resources.enter_context(tempfile.TemporaryDirectory(dir="."))
    resources.callback(mpi.Barrier)
    return Path(mpi.bcast(made))


def _skip_reason(everyone: Pair) -> str | None:
    mpi = everyone.mpi
    if not mpi.bcast(os.access(".", os.W_OK) and shutil.disk_usage(".").free > 4 * _BYTES):
        return "the current folder must be writable, with 4 GiB free"
    with ExitStack() as resources:
        seen = mpi.allgather(_folder(mpi, resources).is_dir())
    return None if all(seen) else "the ranks do not share the current folder"


def _parallel_h5py() -> Any:
    """Return h5py if it was built with MPI, as conda-forge's can be."""
    h5py = importlib.import_module("h5py")
    return h5py if h5py.get_config().mpi else None


def _trial(call: str, name: str, axis: int, everyone: Pair) -> Trial:
    mpi, resources = everyone.mpi, ExitStack()
    dims = [mpi.size if other == axis else 1 for other in range(3)]
    grid, folder = Grid(everyone.comm, _SHAPE, dims=dims), _folder(mpi, resources)
    x, y, z = np.ogrid[grid.slices]
    values = (x * 512.0 + y) * 512 + z
    field, starts = values.copy(), [part.start for part in grid.slices]
    view = MPI.DOUBLE.Create_subarray(_SHAPE, field.shape, starts).Commit()
    resources.callback(view.Free)
    h5py: Any = _parallel_h5py() if name.endswith(".h5") else None

    def replace() -> None:
        """The peers keep the same promise: a new file, synced, takes the old one's place."""
        mpi.Barrier()
        if mpi.rank == 0:
            os.replace(folder / "new", folder / "peer")
            os.fsync(descriptor := os.open(folder, os.O_RDONLY))
            os.close(descriptor)
        mpi.Barrier()

    def write_all() -> None:
        file = MPI.File.Open(mpi, str(folder / "new"), MPI.MODE_WRONLY | MPI.MODE_CREATE)
        file.Set_view(0, MPI.DOUBLE, view)
        file.Write_all(values)
        file.Sync()
        file.Close()
        replace()

    def read_all() -> None:
        file = MPI.File.Open(mpi, str(folder / "peer"), MPI.MODE_RDONLY)
        file.Set_view(0, MPI.DOUBLE, view)
        file.Read_all(field)
        file.Close()

    def write_with_h5py() -> None:
        with h5py.File(folder / "new", "w", driver="mpio", comm=mpi) as file:
            dataset = file.create_dataset("data", _SHAPE, "f8", fill_time="never")
            with dataset.collective:
                dataset[grid.slices] = values
            file.flush()  # which is MPI_File_sync
        replace()

    def read_with_h5py() -> None:
        with h5py.File(folder / "peer", "r", driver="mpio", comm=mpi) as file:
            dataset = file["data"]
            with dataset.collective:
                dataset.read_direct(field, grid.slices)

    def is_right(read: Callable[[], object]) -> bool:
        read()
        return np.array_equal(field, values)

    pairs: dict[str, tuple[Callable[[], object], Callable[[], object]]] = {
        OURS: (
            lambda: grid.dump(folder / name, values),
            lambda: grid.load(folder / name, out=field),
        ),
    }
    if h5py:
        pairs["parallel h5py"] = write_with_h5py, read_with_h5py
    else:
        pairs["MPI-IO"] = write_all, read_all
    methods = {}
    for method, (write, read) in pairs.items():
        if call == "load":
            write()
        step = write if call == "dump" else read
        methods[method] = method_of_step(step, lambda: field.fill(0), partial(is_right, read))
    return Trial(_BYTES, methods, resources, most_rounds=3)


SUITE = Suite(
    "Grid.dump and Grid.load of 1 GiB, by format and cut axis; against MPI-IO or parallel h5py",
    {
        f"{call}-{kind}-cut{axis}": partial(_trial, call, f"state.{kind}", axis)
        for call in ("dump", "load")
        for kind in ("frame", "npy", *["h5"] * bool(importlib.util.find_spec("h5netcdf")))
        for axis in range(3)
    },
    uses_all_ranks=True,
    skip_reason=_skip_reason,
)
