# cython: binding=True
"""One rank's side of the message protocol: the parts that run for every call, or need the lock.

_engine.pxd declares the data types. Each included file uses only those that come before it. To
follow a message, read sending.pxi, receiving.pxi, progress.pxi and arrivals.pxi, and for a
rendezvous also rendezvous.pxi and transfers.pxi.

Two rules keep the state consistent:

- No Python code runs under the engine's lock, so no signal handler or finalizer runs there. What
  needs Python is queued, and runs once the lock is released.
- Memory that grows with the data is allocated before anything changes, so a call that cannot get it
  has changed nothing. The engine does not recover if Python cannot allocate a small object.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.exc cimport PyErr_CheckSignals
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from cpython.sequence cimport PySequence_Fast_ITEMS
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int32_t, uint32_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcmp, memcpy
from posix.unistd cimport usleep

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.codec._codec cimport (
    NEEDS_FULL_DECODER, Incoming, Outgoing, assign, decode_fast, given, header_in,
    receive as start_decoding, scatters,
)
from mpjpy.kernels._kernels cimport Cursor, Part, clamped, copy_between
from mpjpy.wire._headers cimport FRAME_BYTES, HOST_BIG, OBJECT_BYTES, ArrayHeader, Frame, read_frame

import os
import sys
from collections import deque
from threading import get_native_id
from weakref import ref

from mpjpy import settings
from mpjpy.arena import message_arena
from mpjpy.codec import dumps, targets_of
from mpjpy.engine import beside_jax, engine_errors, interrupts
from mpjpy.engine.other_threads import CALLERS
from mpjpy.engine.same_destination import is_same_destination
from mpjpy.engine.status import Status
from mpjpy.errors import Error, LimitError, PeerError, UnsupportedTypeError, WrongStateError
from mpjpy.selections import Indexed, parts_of
from mpjpy.vocabulary import misspellings

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "mpjpy/engine/process.h" nogil:
    unsigned forks "mpj_forks"
    int thread_is_known "mpj_thread_is_known"
    void count_forks "mpj_count_forks"()
    int start_thread "mpj_start_thread"(pthread_t* thread, void* (*run)(void*) noexcept, void* data)
    int pthread_join(pthread_t thread, void** result)

cnp.import_array()

cdef Arena arena = message_arena
count_forks()

# For Python. Cython cannot give a C constant and a module's variable the same name.
ANY_SOURCE = ANY_RANK
ANY_TAG = EVERY_TAG
PROC_NULL = NO_RANK
TAG_OF_COLLECTIVES = COLLECTIVE_TAG
NOTIFY_ALL_UP_TO = NOTIFY_ALL_RANKS

# The wire format, and the transports.
include "message_header.pxi"
include "finalizers.pxi"
include "payload_cursors.pxi"
include "transport.pxi"
include "fifo.pxi"
include "local_transport.pxi"

# The state.
include "matching.pxi"
include "engine.pxi"
include "context.pxi"
include "operations.pxi"
include "tasks.pxi"
include "recorder.pxi"
include "beside_jax.pxi"

# The protocol.
include "transfers.pxi"
include "credits.pxi"
include "unexpected.pxi"
include "interrupts.pxi"
include "receive_operation.pxi"
include "arrivals.pxi"
include "rendezvous.pxi"
include "closing.pxi"
include "departures.pxi"
include "progress.pxi"
include "sending.pxi"
include "sender_buffering.pxi"

# Waiting.
include "progress_thread.pxi"
include "resuming.pxi"
include "deferred_work.pxi"
include "waiting.pxi"

# The program's calls.
include "regions.pxi"
include "destinations.pxi"
include "receiving.pxi"
include "requests.pxi"
include "wait_many.pxi"
include "probing.pxi"
include "blocking.pxi"
include "short_messages.pxi"
