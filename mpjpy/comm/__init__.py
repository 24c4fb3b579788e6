"""The communicator, and the two ways to get the first one.

Private: import the public names from `mpjpy`.
"""

from mpjpy.comm._comm import Comm, collective, connect
from mpjpy.comm.inspection import engine_and_members, is_closed
from mpjpy.comm.job import run_threads, world
from mpjpy.comm.numba_hook import numba_type

__all__ = [
    "Comm",
    "collective",
    "connect",
    "engine_and_members",
    "is_closed",
    "numba_type",
    "run_threads",
    "world",
]
