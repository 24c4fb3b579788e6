"""Keeps a process that was forked from a rank away from that rank's MPI."""

import ctypes
import os

from mpi4py import MPI

from mpjpy.errors import WrongStateError

_RANK_PROCESS = os.getpid()
_RUNTIME_WORDS = 2048  # the exit hooks lie within these in every CPython that mpjpy supports


class _Symbol(ctypes.Structure):
    _fields_ = [(name, ctypes.c_void_p) for name in ("file", "base", "name", "address")]


def is_forked() -> bool:
    return os.getpid() != _RANK_PROCESS


def check_not_forked() -> None:
    if is_forked():
        raise WrongStateError(
            "this process was forked from a rank, and cannot use that rank's MPI; hand the result "
            "to the parent, and let that send it"
        )


def skip_finalize() -> None:
    """Take out mpi4py's exit hook, whose MPI_Finalize would hang this child and its parent.

    Neither mpi4py nor CPython has a call for that, so it is replaced in CPython's table of them.
    """
    libc, symbol = ctypes.CDLL(None), _Symbol()
    runtime = (ctypes.c_size_t * _RUNTIME_WORDS).in_dll(ctypes.pythonapi, "_PyRuntime")
    for index, word in enumerate(runtime):
        known = word and libc.dladdr(ctypes.c_void_p(word), ctypes.byref(symbol))
        if known and ctypes.string_at(symbol.file) == os.fsencode(MPI.__file__):
            runtime[index] = ctypes.cast(libc.getpid, ctypes.c_void_p).value or 0
