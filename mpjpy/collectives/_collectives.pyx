"""What a collective does at every call: check its arguments, supply the operands, and make its result.

algorithms/ builds the schedules, and mpjpy/schedule runs them. Read progress.pxi first.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.complex cimport PyComplex_FromDoubles
from cpython.float cimport PyFloat_AS_DOUBLE
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.mem cimport PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.number cimport PyNumber_Index
from cpython.object cimport Py_TYPE, PyTypeObject
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.float cimport DBL_MAX, FLT_MAX
from libc.math cimport fabs, isinf, pow
from libc.stdint cimport int32_t, uint64_t, uintptr_t
from libc.stdlib cimport free
from libc.string cimport memcmp, memcpy, memmove, memset, strchr, strncmp

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.codec._codec cimport (
    ALWAYS, NEVER, PLAIN_FRAME_BYTES, Incoming, Outgoing, PathStep, TreeWalk, arrays_overlap, assign,
    assignment, decode, deliver, encode, fits, header_in, is_container, is_plain_container, last_key, overlap,
    prepare, share_memory, write_plain,
)
from mpjpy.engine._engine cimport (
    COLLECTIVE_TAG, FOREVER, Context, Receive, Request, bind_request, break_context, check_destination,
    checked_timeout, has_nothing_due, interrupt_in, new_destination, new_request, now, raise_failures,
    return_request, timed_out,
)
from mpjpy.kernels._kernels cimport (
    AND, C8, C16, DOUBLE, F4, F8, LONG_DOUBLE, MAX, MIN, NO_TYPE, OR, PROD, SIGNED, SUM,
    UNSIGNED, XOR, Cursor, Element, ExactSum, FloatMode, Layout, Op, Part, Term, Type, bound, combine, divide,
    clamped, make_layout, plain_element, copy_between, restore_float_mode, type_of, use_default_float_mode,
)
from mpjpy.memory._metadata cimport has_metadata
from mpjpy.schedule._schedule cimport (
    LONG_SCHEDULE, OperandName, RunQueue, Schedule, Stream, blocks_methods, dropped_stream, garbled,
    set_bytes, set_layout, stream_of, vector_methods,
)
from mpjpy.schedule.executor cimport (
    MPJ_ABSENT, MPJ_DONE, MPJ_FROM_ALL, MPJ_FROM_LOWER, MPJ_LABEL_BYTES, MPJ_RAISED, MPJ_UNBOUND,
    mpj_add_block, mpj_block, mpj_block_at, mpj_blocks, mpj_blocks_room, mpj_header, mpj_inline,
    mpj_operand, mpj_reduction, mpj_result, mpj_step, mpj_vector,
)
from mpjpy.wire._headers cimport (
    AS_STORED, FRAME_BYTES, HOST_BIG, ArrayHeader, Frame, View, WireType, get_uint, header_for, header_of,
    put_uint, read_frame, view_of, wire_type, write_frame,
)

import math
import operator
import sys
from collections.abc import Mapping
from functools import lru_cache

import numpy as np

from mpjpy import settings
from mpjpy.arena import message_arena
from mpjpy.codec.mismatch import Mismatch
from mpjpy.collectives import (
    foreign, functions, means, mpi_collectives, paths, signatures, subclasses, tensors,
)
from mpjpy.collectives.algorithms import (
    binomial_tree, buffers, pairwise, prefix_doubling, rank_order, recursive_doubling, recursive_halving,
)
from mpjpy.collectives.algorithms.topology import Topology
from mpjpy.engine import PROC_NULL, unusable
from mpjpy.errors import (
    CollectiveMismatchError, Error, LimitError, PeerError, ShapeMismatchError,
    WrongStateError,
)
from mpjpy.selections import (
    Indexed, Records, add_times, estimates, has_wrapped, kind_of as foreign_kind_of, largest, magnitude,
)
from mpjpy.wire import check_message_size
from mpjpy.vocabulary import check_not_mpi4py, constant_advice

__all__ = ["Collective", "checked_root"]

cnp.import_array()

cdef Arena arena = message_arena
cdef object INDEXED = Indexed
cdef uint64_t MESSAGE_LIMIT = settings.MAX_MESSAGE
cdef size_t LONGEST_PACKET = min(settings.MAX_MESSAGE, 1 << 30)

# A call, from its handshake to its end.
include "views.pxi"
include "call_state.pxi"
include "schedules.pxi"
include "forms.pxi"
include "signatures.pxi"
include "handshake.pxi"
include "progress.pxi"
include "blocks.pxi"
include "long_blocks.pxi"
include "warm_calls.pxi"
include "calls.pxi"

# The collectives that move data.
include "mpi_collectives.pxi"
include "joining.pxi"
include "bcast.pxi"
include "scatter.pxi"
include "gather.pxi"
include "alltoall.pxi"
include "placed_blocks.pxi"
include "sparse.pxi"
include "rows.pxi"

# The reductions.
include "operators.pxi"
include "operands.pxi"
include "means.pxi"
include "numbers.pxi"
include "located.pxi"
include "arrays.pxi"
include "slabs.pxi"
include "scan.pxi"
include "in_order.pxi"
include "totals.pxi"
include "leaves.pxi"
include "batches.pxi"
include "trees.pxi"
include "number_vectors.pxi"
include "containers.pxi"
include "payloads.pxi"
include "reduce.pxi"
include "exact.pxi"
include "exact_trees.pxi"
