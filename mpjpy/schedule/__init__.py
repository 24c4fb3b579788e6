"""The executor of all plans and collectives, and its channels.

Python builds a schedule once (builder.py), and C runs it at every call (executor.h). The Cython
between them keeps the memory alive, and hands over to the engine whatever has to wait or has no
direct route.

Private: import the public names from `mpjpy`.
"""

from mpjpy.schedule._schedule import Channel, close_routes
from mpjpy.schedule.builder import Builder, OperandName, Origin

__all__ = ["Builder", "Channel", "OperandName", "Origin", "close_routes"]
