"""Profiles and traces: what each line's calls cost, and when they ran.

1. _recorder.pyx times each public call and notes each message, on every rank.
2. records.py packs that into one record for each rank, and collecting.py brings the records to one
   rank when the job ends.
3. clocks.py puts all records on one clock, and wait_states.py finds where mpi4py's calls waited.
4. totals.py adds up each rank's lines, and finds its start-up.
5. profiles.py makes the table, bottleneck.py its closing sentence, and traces.py the timeline.

Private: the settings and `mpjpy report` are the interface.
"""

from mpjpy.diagnostics.tracing._recorder import CallRecorder, EventKind
from mpjpy.diagnostics.tracing.collecting import (
    RecordCollector,
    after_failure,
    at_exit,
    enter_job,
    publish_threads,
)
from mpjpy.diagnostics.tracing.profiles import Profile, TracedCall, between, printable, report
from mpjpy.diagnostics.tracing.traces import read_trace
from mpjpy.diagnostics.tracing.wait_states import MPI4PY_PREFIX

__all__ = [
    "MPI4PY_PREFIX",
    "CallRecorder",
    "EventKind",
    "Profile",
    "RecordCollector",
    "TracedCall",
    "after_failure",
    "at_exit",
    "between",
    "enter_job",
    "printable",
    "publish_threads",
    "read_trace",
    "report",
]
