# cython: binding=True
"""The steps of plans. Python describes a step once for each form of its fields, and the executor runs it."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from cpython.bytearray cimport PyByteArray_AS_STRING, PyByteArray_GET_SIZE, PyByteArray_Resize
from cpython.dict cimport PyDict_Check
from cpython.list cimport PyList_GET_SIZE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.object cimport PyObject
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF
from cpython.slice cimport PySlice_GetIndicesEx
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE
from libc.float cimport DBL_EPSILON, DBL_MAX
from libc.math cimport fabs, floor
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

from mpjpy.codec._codec cimport Outgoing, assign, deliver, encode, prepare, share_memory
from mpjpy.collectives._collectives cimport (
    Call, Placement, begin, deliver_bytes, exchange_rows, finish_call, gather_views, new_rows, run_call,
    scatter_views, scratch, share_header, stretch, take_share,
)
from mpjpy.comm._comm cimport Comm
from mpjpy.engine._engine cimport (
    COLLECTIVE_TAG, Context, Receive, Request, bind_request, break_context, check_step, checked_timeout,
    has_nothing_due, interrupt_in, new_destination, new_request, raise_failures, record_call, request_for,
    return_request, timed_out, wake_progress_thread,
)
from mpjpy.kernels._kernels cimport MAX, MIN, NO_TYPE, SUM, Cursor, FloatMode, Layout, Op, plain_element
from mpjpy.kernels._kernels cimport add_halves, clamped, make_layout, restore_float_mode, type_of
from mpjpy.kernels._kernels cimport use_default_float_mode
from mpjpy.memory._metadata cimport has_metadata
from mpjpy.schedule._schedule cimport (
    LONG_SCHEDULE, Channel, OperandName, Route, Run, RunQueue, Schedule, Stream, copy_stream, describe,
    dropped_stream, garbled, make_relative, set_bytes, set_types, stream_of,
)
from mpjpy.schedule.executor cimport (
    MPJ_ENDED, MPJ_ON_ANOTHER_THREAD, MPJ_RECEIVE, MPJ_SEND, MPJ_UNBOUND, mpj_channel, mpj_header,
    mpj_operand, mpj_progress,
)
from mpjpy.selections._indexing cimport CheckedSelection
from mpjpy.wire._headers cimport (
    AS_STORED, MAX_AXES, ArrayHeader, View, WireType, get_uint, header_of, put_uint, view_of, wire_type,
)

import zlib

import numpy as np

from mpjpy.codec import stores_for
from mpjpy.collectives import checked_root
from mpjpy.decomposition.fields import checked_source, outs_by_key, with_halos_of
from mpjpy.decomposition.grid_arguments import checked_cells
from mpjpy.engine import PAYLOAD_IN_USE, first_of, step_never_waited_for
from mpjpy.errors import Error, PeerError
from mpjpy.plans import particle_arguments, step_errors, step_schedules
from mpjpy.plans.step import Step
from mpjpy.selections import Indexed, already_checked, cell_numbers

cnp.import_array()

cdef object EMPTY = np.empty, FROM_BUFFER = np.frombuffer, INDEXED = Indexed
cdef cnp.dtype INTP = np.dtype(np.intp), UINT64 = np.dtype(np.uint64)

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

# Particles.
include "positions.pxi"
include "migration.pxi"
include "ghosts.pxi"
include "ghost_search.pxi"


cdef class GridSteps(Plan):
    """A subclass also gives `_narrowed(step, width)`, `_towards(step, to)` and `_blocks(name, halo)`."""

    cdef StepQueue ghost_queue  # None until a Domain on this grid makes its first Ghosts

    def empty(self, dtype=np.float64):
        """Return an uninitialised array of `local_shape`."""
        return EMPTY(self._leading_shape, dtype)

    def exchange(self, *fields, corners=True, width=None, timeout=None):
        """Fill the halos of `fields`, with one message for each neighbour.

        Each field has `local_shape`, and perhaps trailing axes. Past a non-periodic edge, only the
        cells that lie beside another block are filled, from that block's halo. With
        `corners=False` every cell that is in the halo of two axes is left alone. `width`, written
        like `halo`, fills only that many cells of each halo.

        In every step of a plan, one dict may take the place of the fields. Keys then pair them.
        """
        _recording = record_call(self.context.engine, "Grid.exchange")
        cdef Action action = CORNERS if corners else FACES
        if width is not None:
            action = narrowed(self, action, width)
        step_on_fields(self, action, fields, timeout)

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
        step_on_fields(self, combining(ACCUMULATIONS, op), fields, timeout)

    def redistribute(self, field, to, *, out=None, timeout=None):
        """Return the local array of `field` on the Grid `to`, which has the same shape and Comm.

        Only ranks that share cells talk. The result has zeroed halos, and `out` keeps its own.
        """
        _recording = record_call(self.context.engine, "Grid.redistribute")
        return transfer(self, towards(self, to), field, out, timeout)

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
        step_on_fields(self, FORWARD, fields, timeout)

    def start(self, *fields):
        """Start `run` and return at once. Leave the `recv` cells alone until the request ends."""
        _recording = record_call(self.context.engine, "Exchange.start")
        return step_and_return(self, FORWARD, fields)

    def reverse(self, *fields, op="sum", timeout=None):
        """Send the `recv` cells back, and combine them into the `send` cells in rank order.

        Sums round and overflow as in `Grid.accumulate`.
        """
        _recording = record_call(self.context.engine, "Exchange.reverse")
        step_on_fields(self, combining(REVERSALS, op), fields, timeout)


cdef class DomainCalls:
    """The compiled part of Domain."""

    cdef GridSteps grid
    cdef Boxes boxes

    def _open(self, GridSteps grid not None, geometry):
        self.grid, self.boxes = grid, Boxes(geometry)

    def owner(self, x):
        """Return the rank whose box holds each position, which wraps on a periodic axis.

        One position of shape (ndim,) gives an int.
        """
        return find_owners(self.boxes, x)

    def migrate(self, x, *arrays, timeout=None):
        """Send each row of `x` and of the `arrays` to the owner of its position. Collective.

        Return new arrays, or `x` alone if there are no others. The rows that stay come first, in
        their order, and then the others by sender. Periodic coordinates are wrapped into the
        domain. If any rank has a bad argument or no memory, all raise an error.
        """
        _recording = record_call(self.grid.context.engine, "Domain.migrate")
        return migrate(self.grid.comm, self.boxes, x, arrays, timeout)

    def ghosts(self, x, cutoff, *, timeout=None):
        """Return the plan for the particles around this rank's box. Collective.

        Those are all particles and periodic images outside the box, whose coordinates are at least
        `low - cutoff` and less than `high + cutoff`. `cutoff` is one number or one for each axis,
        and may exceed a block or the period. `x` must lie in this rank's box, as after `migrate`.
        """
        _recording = record_call(self.grid.context.engine, "Domain.ghosts")
        cdef GhostRoutes routes = agree_on_ghosts(self.grid.comm, self.boxes, x, cutoff, timeout)
        if self.grid.ghost_queue is None:
            self.grid.ghost_queue = new_queue(self.grid.context)
        return new_ghosts(self.grid.comm, self.grid.ghost_queue, routes)
