"""Tells whether compiled code in this process may call an MPI function, which no wrapper sees."""

import contextlib
import ctypes
import functools
import gc
import re
from collections.abc import Sequence

import mpjpy_system

_MPI_ITSELF = re.compile(r"/(lib(mpi|open-|pmix|mca|uc[a-z]\b)|mca_)[^/]*$|/mpi4py/MPI[.][^/]*$")
_SYMBOLS_WITHIN = 1 << 24  # the names that a library imports lie near its start


def is_called_from_c(functions: Sequence[str]) -> bool:
    """The `functions` are C names, such as MPI_Bcast. It takes some milliseconds."""
    libraries = {path for path in mpjpy_system.mapped_files() if ".so" in path}
    for path in libraries:
        if not _MPI_ITSELF.search(path) and _imported_by(path) & {*map(str.lower, functions)}:
            return True
    # ctypes keeps each function that was looked up as an attribute of its library.
    loaded = (each for each in gc.get_objects() if issubclass(type(each), ctypes.CDLL))
    return any(not vars(library).keys().isdisjoint(functions) for library in loaded)


@functools.cache
def _imported_by(path: str) -> set[str]:
    """Return the MPI functions that a library of C or Fortran names, in lower case."""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        names = re.findall(rb"\0((?:MPI|mpi)_\w+?)(?:_c|_f08)?_?(?=\0)", file.read(_SYMBOLS_WITHIN))
        return {name.decode().lower() for name in names}
    return set()
