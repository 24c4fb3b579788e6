"""mpjpy's bridge between jobs, over ZeroMQ. Private: set MPJPY_BRIDGE and use `mpjpy.world`."""

import importlib.util

from mpjpy.errors import LaunchError

if importlib.util.find_spec("zmq") is None:
    raise LaunchError('the bridge needs pyzmq: pip install "mpjpy[bridge]"')

from mpjpy_bridge.joining import world
from mpjpy_bridge.keys import write_key

__all__ = ["world", "write_key"]
