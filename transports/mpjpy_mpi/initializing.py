"""Starts MPI, and arranges that the rank finalizes it at exit but no forked child does.

MPI_Finalize in a forked child would hang both the child and the job.
"""

import atexit
import contextlib
import ctypes
import importlib.util
import os
import sys

from mpjpy_mpi import forks
from mpjpy_system import exit_hooks

_VERSION_BYTES = 1 << 16  # MPI_MAX_LIBRARY_VERSION_STRING is at most 8192


def start_mpi() -> None:
    """Import mpi4py.MPI. If that is what starts MPI, finalize it in mpjpy's own exit hook."""
    import mpi4py

    finalizes = _starts_with_defaults()
    if finalizes:
        mpi4py.rc.finalize = False
    try:
        from mpi4py import MPI
    finally:
        if finalizes:
            mpi4py.rc.finalize = None
    finalize = function_address("MPI_Finalize") if finalizes else 0
    exit_hooks.watch_mpi(function_address("MPI_Finalized"), finalize)
    if not finalizes:
        atexit.register(forks.keep_child_from_finalizing, MPI.__file__)


def library_version() -> str:
    """Return MPI's description of itself without starting it, or nothing if there is no MPI."""
    text, length = ctypes.create_string_buffer(_VERSION_BYTES), ctypes.c_int()
    # After a failure here, the import will say what is wrong.
    with contextlib.suppress(OSError, AttributeError, ImportError, RuntimeError):
        _library().MPI_Get_library_version(text, ctypes.byref(length))
    return text.value.decode(errors="replace")


def _starts_with_defaults() -> bool:
    """Tell whether the import of mpi4py.MPI will start MPI, with no choice made about its end."""
    import mpi4py

    # Under `python -m mpi4py`, a forked child that fails would also call MPI_Abort.
    if {"mpi4py.MPI", "mpi4py.run"} & sys.modules.keys():
        return False
    if {"MPI4PY_RC_INITIALIZE", "MPI4PY_RC_FINALIZE"} & os.environ.keys():
        return False
    if mpi4py.rc.initialize is not True or mpi4py.rc.finalize is not None:
        return False
    initialized = ctypes.c_int()  # as by petsc4py
    with contextlib.suppress(OSError):  # the import will say what is wrong
        _library().MPI_Initialized(ctypes.byref(initialized))
    return not initialized.value


def _library() -> ctypes.CDLL:
    """Return mpi4py's extension, which leads to the MPI library. Loading it starts nothing."""
    if not (spec := importlib.util.find_spec("mpi4py.MPI")):
        raise ImportError("mpi4py has no compiled module MPI")
    return ctypes.CDLL(spec.origin)


def function_address(name: str) -> int:
    """Return the address of the C function `name` of the MPI that mpi4py uses."""
    # A preloaded profiler's function comes first, as it does for mpi4py's own calls.
    function = getattr(ctypes.CDLL(None), name, None) or getattr(_library(), name)
    return ctypes.cast(function, ctypes.c_void_p).value or 0
