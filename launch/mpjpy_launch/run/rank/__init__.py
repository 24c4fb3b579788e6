"""What runs inside each rank under `mpjpy run`, around the user's program. Start at __main__.py.

Until the program has ended, these files import nothing that the user might have a module of the
same name for.
"""

import os
import sys
from types import ModuleType

MAIN_FILE = os.path.join(os.path.dirname(__file__), "__main__.py")
_OWN_SEARCH_PATH = sys.path[:]


def import_own(name: str) -> ModuleType:
    """Import a module of mpjpy's. One of the program's may have the name of one that it imports."""
    search_path, sys.path = sys.path, [*_OWN_SEARCH_PATH, *sys.path]
    try:
        __import__(name)
    finally:
        sys.path = search_path
    return sys.modules[name]


def mpi_is_running() -> bool:
    mpi = sys.modules.get("mpi4py.MPI")
    return hasattr(mpi, "Is_finalized") and bool(
        mpi and mpi.Is_initialized() and not mpi.Is_finalized()
    )
