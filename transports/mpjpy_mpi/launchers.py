"""Notices a job that the other MPI's launcher has started. Importing this starts no MPI."""

import ctypes
import importlib.util
import os
import sys

from mpjpy.errors import LaunchError

_VERSION_BYTES = 1 << 16  # MPI_MAX_LIBRARY_VERSION_STRING is at most 8192


def check_before_start() -> None:
    """Raise LaunchError where MPI itself would abort: an MPICH without PMIx, under Open MPI."""
    if "OMPI_COMM_WORLD_SIZE" in os.environ and "mpi4py.MPI" not in sys.modules:
        version = _library_version()
        if version.startswith("MPICH") and "pmix" not in version.lower():
            check_lone_rank("MPICH")


def check_lone_rank(vendor: str) -> None:
    """Raise LaunchError if a launcher started several ranks, which `vendor` cannot join."""
    variable, launcher = (
        ("PMI_SIZE", "MPICH") if vendor == "Open MPI" else ("OMPI_COMM_WORLD_SIZE", "Open MPI")
    )
    started = os.environ.get(variable, "1")
    if started.isdecimal() and int(started) > 1:
        raise LaunchError(
            f"{launcher}'s launcher started {started} ranks, but mpi4py has loaded {vendor}, "
            f"which cannot join them; use the mpiexec that belongs to {vendor}, which "
            "`mpjpy run` finds by itself"
        )


def _library_version() -> str:
    """Ask the library that mpi4py is linked to, since importing mpi4py.MPI would start it."""
    spec = importlib.util.find_spec("mpi4py.MPI")
    if spec is None:
        return ""
    text, length = ctypes.create_string_buffer(_VERSION_BYTES), ctypes.c_int()
    try:
        ctypes.CDLL(spec.origin).MPI_Get_library_version(text, ctypes.byref(length))
    except (OSError, AttributeError):  # the import will say what is wrong
        return ""
    return text.value.decode(errors="replace")
