"""Communicators: matching, progress and collectives, above any transport.

Private: import the public names from `mpjpy`.
"""

from mpjpy.comm._channel import Call, Channel
from mpjpy.comm._endpoint import ANY_SOURCE, ANY_TAG, PROC_NULL
from mpjpy.comm._engine import Engine
from mpjpy.comm._local import LocalTransport
from mpjpy.comm._request import Request, has_ended, wait_all, wait_any
from mpjpy.comm._transport import Link, Transport
from mpjpy.comm._waiting import seconds, wait_until
from mpjpy.comm.closing import leave, report_unreceived
from mpjpy.comm.collectives.base import Bytes, Cuts, checked_root, deliver
from mpjpy.comm.collectives.trees import TreeMover
from mpjpy.comm.communicator import Comm, connect, innards
from mpjpy.comm.job import run_threads, world
from mpjpy.comm.signatures import name_ranks
from mpjpy.comm.status import PeerStats, Status
from mpjpy.comm.threads import OWN_THREADS, RANK_THREADS

__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "OWN_THREADS",
    "PROC_NULL",
    "RANK_THREADS",
    "Bytes",
    "Call",
    "Channel",
    "Comm",
    "Cuts",
    "Engine",
    "Link",
    "LocalTransport",
    "PeerStats",
    "Request",
    "Status",
    "Transport",
    "TreeMover",
    "checked_root",
    "connect",
    "deliver",
    "has_ended",
    "innards",
    "leave",
    "name_ranks",
    "report_unreceived",
    "run_threads",
    "seconds",
    "wait_all",
    "wait_any",
    "wait_until",
    "world",
]
