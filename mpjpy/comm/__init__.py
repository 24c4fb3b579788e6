"""Communicators and their collectives.

Private: import the public names from `mpjpy`.
"""

from mpjpy.comm._channel import Call, Channel
from mpjpy.comm._endpoint import endpoint_of
from mpjpy.comm.collectives.base import Bytes, Cuts, checked_root, deliver
from mpjpy.comm.collectives.trees import TreeMover
from mpjpy.comm.communicator import Comm, connect, engine_and_members
from mpjpy.comm.job import run_threads, world

__all__ = [
    "Bytes",
    "Call",
    "Channel",
    "Comm",
    "Cuts",
    "TreeMover",
    "checked_root",
    "connect",
    "deliver",
    "endpoint_of",
    "engine_and_members",
    "run_threads",
    "world",
]
