"""Typed message buffers for MPI programs: any memory layout, any byte order.

Importing this package does not start MPI; `world()` does.

The public interface is the `__all__` of `mpjpy`, `mpjpy.memory`, `mpjpy.memory.presets` and
`mpjpy.device.opencl`. Every other module is private, and may change in any release.
"""

import sys as _sys
import typing as _typing

if getattr(_sys.flags, "gil", None) == 0:
    raise ImportError(
        "mpjpy needs the GIL, which this free-threaded Python has been told to keep off; start it "
        "without `-X gil=0`, and unset PYTHON_GIL"
    )

from mpjpy import checkout as _checkout

_checkout.find_extensions(__path__)

from mpjpy.buffer import BuddyPool, Buffer, NIOBuffer
from mpjpy.codec import dumps, loads, register
from mpjpy.comm import Comm, run_threads, world
from mpjpy.engine import (
    ANY_SOURCE,
    ANY_TAG,
    PROC_NULL,
    PeerStats,
    Request,
    Status,
    wait_all,
    wait_any,
)
from mpjpy.errors import (
    BufferOverflowError,
    BufferUnderflowError,
    CollectiveMismatchError,
    DeadlockError,
    Error,
    FormatError,
    LaunchError,
    LimitError,
    PeerError,
    SectionSizeMismatchError,
    ShapeMismatchError,
    TypeMismatchError,
    UnsupportedTypeError,
    WrongStateError,
)
from mpjpy.files import dump, load
from mpjpy.plans import Domain, Exchange, Ghosts, Grid
from mpjpy.selections import Indexed
from mpjpy.vocabulary import no_such_attribute as _no_such_attribute
from mpjpy.wire import Type

__version__ = "3.0.0"
"""The release of mpjpy."""

__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "PROC_NULL",
    "BuddyPool",
    "Buffer",
    "BufferOverflowError",
    "BufferUnderflowError",
    "CollectiveMismatchError",
    "Comm",
    "DeadlockError",
    "Domain",
    "Error",
    "Exchange",
    "FormatError",
    "Ghosts",
    "Grid",
    "Indexed",
    "LaunchError",
    "LimitError",
    "NIOBuffer",
    "PeerError",
    "PeerStats",
    "Request",
    "SectionSizeMismatchError",
    "ShapeMismatchError",
    "Status",
    "Type",
    "TypeMismatchError",
    "UnsupportedTypeError",
    "WrongStateError",
    "dump",
    "dumps",
    "load",
    "loads",
    "register",
    "run_threads",
    "wait_all",
    "wait_any",
    "world",
]


if not _typing.TYPE_CHECKING:  # which would take any name for an attribute

    def __getattr__(name: str) -> object:
        if name == "jax":
            return __import__("mpjpy.jax").jax
        raise _no_such_attribute("mpjpy", name)
