"""Replaces methods in mpi4py's own classes, which neither mpi4py nor CPython supports.

No supported way is right. A subclass in place of COMM_WORLD breaks petsc4py, and misses calls such
as `Request.Waitall`. A PMPI layer sees only addresses, and so neither an array's order nor its
life. Add a version below only once `make test-mpi4py` passes with it.
"""

import ctypes
import gc
import platform
import sys
from collections.abc import Mapping
from typing import Any

import mpi4py

_TESTED_MPI4PY = "4.0", "4.1"
_NEWEST_TESTED_PYTHON = 3, 14

Replacements = dict[tuple[type, str], Any]
"""The new value of each attribute of a class."""


def problem() -> str:
    """Return why `replace` must not be called, as the end of a sentence, or ""."""
    if ".".join(mpi4py.__version__.split(".")[:2]) not in _TESTED_MPI4PY:
        return f"needs mpi4py {' or '.join(_TESTED_MPI4PY)}, but this is {mpi4py.__version__}"
    if sys.implementation.name != "cpython" or sys.version_info[:2] > _NEWEST_TESTED_PYTHON:
        newest = ".".join(map(str, _NEWEST_TESTED_PYTHON))
        return f"was tested up to CPython {newest}, but this is {platform.python_version()}"
    return ""


def replace(replacements: Mapping[tuple[type, str], Any]) -> None:
    for (cls, name), value in replacements.items():
        (attributes,) = gc.get_referents(vars(cls))  # the dict behind the read-only view
        attributes[name] = value
    for cls in {cls for cls, _ in replacements}:
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))
