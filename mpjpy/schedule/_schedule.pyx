"""Keeps the executor's memory alive, and connects it with the engine.

A warm run uses only runs.pxi. The files before it serve the first packets of a channel, and the
transports that have no direct routes.
"""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Realloc
from cpython.pythread cimport PyThread_get_thread_ident
from cpython.tuple cimport PyTuple_GetItem
from libc.stdint cimport uint32_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.codec._codec cimport Outgoing
from mpjpy.engine._engine cimport (
    BUFFERED, COLLECTIVE_TAG, Context, Endpoint, Engine, Peer, Receive, Send, acquire, break_context, c_bool,
    call_later, cancel_receive, end_operation, has_credit, has_work, le16, le64, list_add, list_remove, now,
    poll_transfer, post_receive, release, start_send, wait,
)
from mpjpy.kernels._kernels cimport Cursor, Layout, Part, kernel_table, mpj_kernels
from mpjpy.schedule.executor cimport (
    MPJ_BLOCKED, MPJ_CLOSED, MPJ_DONE, MPJ_ENDED, MPJ_FIRST_SLOT, MPJ_GARBLED,
    MPJ_KEPT_DESCRIPTIONS, MPJ_MPI_FAILED, MPJ_NEEDS_HOST, MPJ_NO_MEMORY, MPJ_OFFER, MPJ_RAISED,
    MPJ_READER_LEFT, MPJ_SEND, MPJ_SEND_INLINE, MPJ_WAITING, MPJ_WRITER_LEFT, mpj_counters, mpj_progress,
    mpj_request, mpj_room,
)

from collections import deque

from mpjpy import settings
from mpjpy.arena import message_arena
from mpjpy.errors import FormatError, WrongStateError

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "mpjpy/schedule/inline_data.h":
    mpj_kernels mpj_loops_in_use
    const mpj_inline mpj_vector_methods, mpj_blocks_methods
    ctypedef struct mpj_host:
        mpj_result (*reserve)(mpj_run*, mpj_channel*, mpj_room*) except MPJ_RAISED
        mpj_result (*publish)(mpj_run*, mpj_channel*, size_t, c_bool) except MPJ_RAISED
        mpj_result (*flush)(mpj_run*, mpj_channel*) except MPJ_RAISED
        mpj_result (*fetch)(mpj_run*, mpj_channel*) except MPJ_RAISED
        mpj_result (*keep_description)(mpj_channel*, uint64_t, const char*, size_t) except MPJ_RAISED
        mpj_result (*bind)(
            mpj_run*, int, const mpj_header*, const char*, size_t, const mpj_operand**
        ) except MPJ_RAISED
        void (*trace)(mpj_run*, mpj_channel*, c_bool, uint64_t) noexcept
    void mpj_start(mpj_run*)
    void mpj_abandon_step(mpj_run*, int step)
    mpj_result mpj_advance(mpj_run*, const mpj_host*) except MPJ_RAISED
    mpj_result mpj_drive(mpj_run*, const mpj_host*, double patience, bint yields) except MPJ_RAISED
    mpj_result drive_without_host "mpj_drive"(mpj_run*, const mpj_host*, double, bint) noexcept nogil
    void mpj_copy_operand(const mpj_operand* target, const mpj_operand* source, const uintptr_t* bases)
    mpj_result mpj_mpi_test_sends(mpj_route*, uint32_t count)
    mpj_result mpj_mpi_close(mpj_route*)
    mpj_result mpj_mpi_test_close(mpj_route*)
    mpj_result mpj_mpi_discard(mpj_route*)
    mpj_result mpj_mpi_cancel(mpj_route*)

cnp.import_array()

cdef Arena arena = message_arena
cdef uint64_t MAX_BUFFERED = settings.MAX_BUFFERED
mpj_loops_in_use = kernel_table()


cdef object garbled(int sender):
    return FormatError(
        f"rank {sender} made the same call, but sent data that no such call sends; "
        "check that all ranks run one release of mpjpy, and that nothing overwrites their memory"
    )


cdef mpj_inline vector_methods() noexcept:
    return mpj_vector_methods


cdef mpj_inline blocks_methods() noexcept:
    return mpj_blocks_methods


include "streams.pxi"
include "routes.pxi"
include "channels.pxi"
include "schedules.pxi"
include "runs.pxi"
