# cython: binding=True
"""The steps of plans. Python describes a step once for each form of its fields, and the executor runs it."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.list cimport PyList_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF
from cpython.slice cimport PySlice_GetIndicesEx
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.stdint cimport int64_t, uint64_t, uintptr_t
from libc.string cimport memcmp

from mpjpy.codec._codec cimport Outgoing, assign, deliver, encode, prepare, share_memory
from mpjpy.collectives._collectives cimport (
    Call, Placement, begin, finish_call, gather_views, run_call, scatter_views, share_header, take_share,
)
from mpjpy.comm._comm cimport Comm
from mpjpy.engine._engine cimport (
    COLLECTIVE_TAG, Context, Receive, Request, bind_request, break_context, check_step, checked_timeout,
    has_nothing_due, interrupt_in, new_destination, new_request, raise_failures, record_call, request_for,
    return_request, timed_out, wake_progress_thread,
)
from mpjpy.kernels._kernels cimport MAX, MIN, NO_TYPE, SUM, Cursor, FloatMode, Op, add_halves
from mpjpy.kernels._kernels cimport restore_float_mode, type_of, use_default_float_mode
from mpjpy.memory._metadata cimport has_metadata
from mpjpy.schedule._schedule cimport (
    LONG_SCHEDULE, Channel, OperandName, Route, Run, RunQueue, Schedule, Stream, copy_stream, describe,
    dropped_stream, garbled, make_relative, set_bytes, set_types, stream_of,
)
from mpjpy.schedule.executor cimport (
    MPJ_ENDED, MPJ_ON_ANOTHER_THREAD, MPJ_RECEIVE, MPJ_SEND, MPJ_UNBOUND, mpj_channel, mpj_header,
    mpj_operand, mpj_progress,
)
from mpjpy.wire._headers cimport AS_STORED, MAX_AXES, ArrayHeader, WireType, header_of, view_of, wire_type

import zlib

import numpy as np

from mpjpy.codec import stores_for
from mpjpy.collectives import checked_root
from mpjpy.decomposition.fields import checked_source, with_halos_of
from mpjpy.decomposition.grid_arguments import checked_cells
from mpjpy.engine import PAYLOAD_IN_USE, first_of, step_never_waited_for
from mpjpy.errors import Error, PeerError
from mpjpy.plans import step_errors, step_schedules
from mpjpy.plans.step import Step
from mpjpy.selections import already_checked, cell_numbers, parts_of

cnp.import_array()

cdef object EMPTY = np.empty

include "arguments.pxi"
include "plan_state.pxi"
include "actions.pxi"
include "step_views.pxi"
include "programs.pxi"
include "program_cache.pxi"
include "forms.pxi"
include "runs.pxi"
include "steps.pxi"
include "blocks.pxi"
include "owners.pxi"


cdef class GridSteps(Plan):
    """A subclass also gives `_narrowed(step, width)`, `_towards(step, to)` and `_blocks(name, halo)`."""

    def empty(self, dtype=np.float64):
        """Return an uninitialised array of `local_shape`."""
        return EMPTY(self._leading_shape, dtype)

    def exchange(self, *fields, corners=True, width=None, timeout=None):
        """Fill the halos of `fields`, with one message for each neighbour.

        Each field has `local_shape`, and perhaps trailing axes. Past a non-periodic edge, only the
        cells that lie beside another block are filled, from that block's halo. With
        `corners=False` every cell that is in the halo of two axes is left alone. `width`, written
        like `halo`, fills only that many cells of each halo.
        """
        _recording = record_call(self.context.engine, "Grid.exchange")
        cdef Action action = CORNERS if corners else FACES
        if width is not None:
            action = narrowed(self, action, width)
        step_and_wait(self, action, fields, timeout)

    def start_exchange(self, *fields, corners=True, width=None):
        """Start `exchange` and return at once.

        What the neighbours need is packed already, so the interior is free to read and write.
        The halos must stay untouched until the request completes.
        """
        _recording = record_call(self.context.engine, "Grid.start_exchange")
        cdef Action action = CORNERS if corners else FACES
        return step_and_return(self, action if width is None else narrowed(self, action, width), fields)

    def accumulate(self, *fields, op="sum", timeout=None):
        """Combine every halo cell into the cell that it stands for, in rank order.

        `op` is "sum", "min" or "max". Halos keep their values, and those past a non-periodic edge
        stand for no cell. The shared points of a staggered grid count as halo.

        A sum of short floats is rounded once. If a sum of integers does not fit, the rank that owns
        the cell gets OverflowError, and none of its fields changes.
        """
        _recording = record_call(self.context.engine, "Grid.accumulate")
        step_and_wait(self, combining(ACCUMULATIONS, op), fields, timeout)

    def redistribute(self, field, to, *, out=None, timeout=None):
        """Return the local array of `field` on the Grid `to`, which has the same shape and Comm.

        Only ranks that share cells talk. The result has zeroed halos, and `out` keeps its own.
        """
        _recording = record_call(self.context.engine, "Grid.redistribute")
        cdef Action action = towards(self, to)
        try:
            if out is None and action.refusal is None:
                if type(field) is not cnp.ndarray:
                    field = checked_source(field, self.local_shape, "field")
                out = action.allocate(action.shape + field.shape[len(action.shape):], field.dtype)
        except Exception as error:
            action = refused(action, error)
        return step_and_wait(self, action, (field, out), timeout)

    def scatter(self, array, root=0, *, halo=False, out=None, timeout=None):
        """Return this rank's block of the root's `array`. Collective.

        The other ranks pass None. The array may have extra trailing axes. A new result has zeroed
        halos, and `out` keeps its own. With `halo` the array includes the outer halo, and fills
        the halos too.
        """
        _recording = record_call(self.context.engine, "Grid.scatter")
        return scatter_grid(self, array, root, halo, out, timeout)

    def gather(self, local, root=0, *, halo=False, out=None, timeout=None):
        """Return the global array on the root, and None elsewhere. Collective.

        With `halo` it includes the outer halo, from the blocks at the edges.
        """
        _recording = record_call(self.context.engine, "Grid.gather")
        return gather_grid(self, local, root, halo, out, timeout)


cdef class ExchangeSteps(Plan):
    def run(self, *fields, timeout=None):
        """Fill the `recv` cells of `fields`, with one message for each peer.

        All that is sent is read before anything is written. Where several ranks fill one cell, the
        highest wins.
        """
        _recording = record_call(self.context.engine, "Exchange.run")
        step_and_wait(self, FORWARD, fields, timeout)

    def start(self, *fields):
        """Start `run` and return at once. Leave the `recv` cells alone until the request ends."""
        _recording = record_call(self.context.engine, "Exchange.start")
        return step_and_return(self, FORWARD, fields)

    def reverse(self, *fields, op="sum", timeout=None):
        """Send the `recv` cells back, and combine them into the `send` cells in rank order.

        Sums round and overflow as in `Grid.accumulate`.
        """
        _recording = record_call(self.context.engine, "Exchange.reverse")
        step_and_wait(self, combining(REVERSALS, op), fields, timeout)
