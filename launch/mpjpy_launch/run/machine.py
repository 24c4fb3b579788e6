"""What this machine has and allows. Monitors ask too, so this imports nothing slow."""

import ctypes
import os
import sys
from pathlib import Path

CMA_VARIABLE = "MPIR_CVAR_CH4_CMA_ENABLE"
"""Set to 0, it keeps MPICH from reading another rank's memory with process_vm_readv."""


def cores() -> int:
    """Return how many cores this process may use."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def has_infiniband() -> bool:
    """Tell whether the kernel knows of an InfiniBand or RoCE adapter."""
    return any(Path("/sys/class/infiniband").glob("*"))


def forbids_cma() -> bool:
    """Tell whether process_vm_readv is refused outright, as by a container's seccomp filter.

    MPICH looks only at Yama's ptrace_scope, and otherwise fails in the first large message.
    """
    if sys.platform != "linux":
        return False
    # With nothing to read, the kernel returns 0 before it looks at the process.
    nothing = [ctypes.c_ulong(0)] * 5
    return bool(ctypes.CDLL(None).process_vm_readv(os.getpid(), *nothing))
