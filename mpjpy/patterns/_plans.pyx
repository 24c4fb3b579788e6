# cython: binding=True
"""The steps of plans. Python builds the rounds for a form of fields once, and this repeats them."""

cimport cython
cimport numpy as cnp
from cpython.mem cimport PyMem_Free, PyMem_Realloc
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport uint64_t
from libc.string cimport memcmp

from mpjpy.codec._codec cimport (
    Mould, Outgoing, assign, encode, mould_of, mould_of_arrival, prepare, share_memory,
)
from mpjpy.comm._comm cimport Comm
from mpjpy.engine._engine cimport (
    COLLECTIVE_TAG, DETACHABLE, RUN_SHIFT, SNAPSHOT, STREAM, Context, Mode, Pending, Receive, Request,
    Schedule, Send, bind_request, count_received, hand_over, keep_payload, new_request,
    raise_failures, request_for, seconds, start_send, timed_out, wait,
)
from mpjpy.kernels._kernels cimport (
    MAX, MIN, NO_TYPE, SUM, Cursor, Op, Type, combine_part, pour, type_of,
)
from mpjpy.memory._metadata cimport has_metadata
from mpjpy.wire._headers cimport AS_STORED, ArrayHeader, header_of

import numpy as np

from mpjpy.engine import first_of
from mpjpy.errors import CollectiveMismatchError, Error, WrongStateError
from mpjpy.patterns.rounds import Step
from mpjpy.selections import parts_of

cnp.import_array()

# What a run does. With the flag above, it is the low part of the run's stamp.
cdef enum:
    FAILED
    FACES
    CORNERS
    FORWARD
    REVERSE_SUM
    REVERSE_MIN
    REVERSE_MAX
    ON_ANOTHER_THREAD = 0x80

cdef list STEPS = [
    None, Step("exchange(corners=False)"), Step("exchange", corners=True), Step("run"),
    *[Step(f"reverse(op={op!r})", op=op) for op in ("sum", "min", "max")],
]
cdef dict REVERSES = {"sum": REVERSE_SUM, "min": REVERSE_MIN, "max": REVERSE_MAX}

cdef class Plan
cdef class Run

include "programs.pxi"
include "runs.pxi"
include "plans.pxi"


cdef class GridSteps(Plan):
    def exchange(self, *fields, corners=True, timeout=None):
        """Fill the halos of `fields`, with one message for each neighbour.

        Each field has `local_shape`, and perhaps trailing axes. Past a non-periodic edge, only the
        cells that lie beside another block are filled, from that block's halo. With
        `corners=False` every cell that is in the halo of two axes is left alone.
        """
        step_and_wait(self, CORNERS if corners else FACES, None, fields, timeout)

    def start_exchange(self, *fields, corners=True):
        """Start `exchange` and return at once.

        What the neighbours need is packed already, so the interior is free to read and write.
        The halos must stay untouched until the request completes.
        """
        return step_and_return(self, CORNERS if corners else FACES, fields)


cdef class ExchangeSteps(Plan):
    def run(self, *fields, timeout=None):
        """Fill the `recv` rows of `fields`, with one message for each peer.

        All that is sent is read before anything is written. Where several ranks fill one row, the
        highest wins.
        """
        step_and_wait(self, FORWARD, None, fields, timeout)

    def start(self, *fields):
        """Start `run` and return at once. Leave the `recv` rows alone until the request ends."""
        return step_and_return(self, FORWARD, fields)

    def reverse(self, *fields, op="sum", timeout=None):
        """Send the `recv` rows back, and combine them into the `send` rows in rank order."""
        if isinstance(op, str) and op in REVERSES:
            step_and_wait(self, REVERSES[op], None, fields, timeout)
        else:
            refusal = ValueError(f'op must be "sum", "min" or "max", not {op!r}')
            step_and_wait(self, REVERSE_SUM, refusal, fields, timeout)
