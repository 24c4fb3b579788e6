"""Communicators: matching, progress and collectives, above any transport."""

from mpjpy.comm._endpoint import ANY_SOURCE, ANY_TAG, PROC_NULL
from mpjpy.comm._engine import Engine
from mpjpy.comm._local import LocalTransport
from mpjpy.comm._request import Request, wait_all, wait_any
from mpjpy.comm._transport import Link, Transport
from mpjpy.comm._waiting import wait_until
from mpjpy.comm.closing import leave, report_unreceived
from mpjpy.comm.communicator import Comm
from mpjpy.comm.job import world
from mpjpy.comm.status import PeerStats, Status

__all__ = [
    "ANY_SOURCE",
    "ANY_TAG",
    "PROC_NULL",
    "Comm",
    "Engine",
    "Link",
    "LocalTransport",
    "PeerStats",
    "Request",
    "Status",
    "Transport",
    "leave",
    "report_unreceived",
    "wait_all",
    "wait_any",
    "wait_until",
    "world",
]
