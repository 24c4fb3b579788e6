"""Profiles and traces: what each line's calls cost, and when they ran.

Private: the settings and `mpjpy report` are the interface.
"""

from mpjpy.tracing.collecting import after_failure, at_exit, enter_job, publish_threads
from mpjpy.tracing.profiles import Profile, printable, report
from mpjpy.tracing.traces import Slice, read_trace
from mpjpy.tracing.wrapping import record_calls

__all__ = [
    "Profile",
    "Slice",
    "after_failure",
    "at_exit",
    "enter_job",
    "printable",
    "publish_threads",
    "read_trace",
    "record_calls",
    "report",
]
