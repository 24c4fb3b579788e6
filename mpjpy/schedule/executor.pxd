# The C of this package, as Cython sees it. The headers explain it.
from libc.stdint cimport int32_t, uint8_t, uint16_t, uint32_t, uint64_t, uintptr_t

from mpjpy.engine._engine cimport mpj_handle, mpj_mpi
from mpjpy.kernels._kernels cimport Op, Type, mpj_kernels, mpj_layout

cdef extern from "mpjpy/schedule/operands.h" nogil:
    ctypedef struct mpj_part:
        const mpj_layout* layout
        uintptr_t offset
        uint64_t size
        uint32_t base
        uint8_t type
        bint is_constant
    ctypedef enum mpj_binding:
        MPJ_BOUND, MPJ_UNBOUND, MPJ_ABSENT
    ctypedef struct mpj_operand:
        const mpj_part* parts
        uint64_t size, digest, grain
        const mpj_operand* alternative
        const char* description
        size_t description_size
        mpj_binding binding
        mpj_part only

cdef extern from "mpjpy/schedule/routes.h" nogil:
    ctypedef enum mpj_result:
        MPJ_DONE, MPJ_BLOCKED, MPJ_NEEDS_HOST, MPJ_CLOSED, MPJ_RAISED, MPJ_GARBLED, MPJ_MPI_FAILED
        MPJ_NO_MEMORY
    enum:
        MPJ_OFFER, MPJ_READER_LEFT, MPJ_WRITER_LEFT, MPJ_FIRST_SLOT
    ctypedef struct mpj_header:
        uint32_t run
        uint16_t code, flags
        uint64_t digest, total
    ctypedef struct mpj_request:
        bint is_active
    ctypedef struct mpj_route:
        char* memory
        char* slot
        size_t stride, capacity
        uint32_t slots, count, finished
        uint64_t made_for
        const mpj_mpi* mpi
        int rank, tag, error
        mpj_request* requests

cdef extern from "mpjpy/schedule/executor.h" nogil:
    enum:
        MPJ_KEPT_DESCRIPTIONS, MPJ_ON_ANOTHER_THREAD
        MPJ_SEND, MPJ_RECEIVE, MPJ_SEND_INLINE
        MPJ_FROM_LOWER, MPJ_FROM_ALL
        MPJ_WAITING, MPJ_ENDED
    ctypedef struct mpj_tickets:
        uint32_t issued, serving
    ctypedef struct mpj_counters:
        uint32_t count
        uint64_t* messages
        uint64_t* bytes
    ctypedef struct mpj_channel:
        mpj_route* out
        mpj_route* incoming "in"
        mpj_tickets sends, receives
        mpj_counters sent, received
        int peer
        bint has_moved, has_engine_sends
        const char* packet
        size_t packet_size
        void* owner
    ctypedef struct mpj_step:
        mpj_channel* channel
        int32_t source, other, target
        uint8_t kind, origin
        bint ends_round
    ctypedef struct mpj_progress:
        const mpj_operand* operand
        uint32_t left_over
        bint was_skipped
        uint16_t code
        uint8_t phase
    ctypedef struct mpj_room:
        char* packet
        size_t least, size
        uint64_t need
        bint may_wait

cdef extern from "mpjpy/schedule/executor.h":
    ctypedef struct mpj_inline:
        mpj_result (*measure)(mpj_inline*, const mpj_step*, size_t* size) except MPJ_RAISED
        mpj_result (*write)(mpj_inline*, const mpj_step*, char* target) except MPJ_RAISED
        mpj_result (*read)(mpj_inline*, const mpj_step*, const char* source, size_t size) except MPJ_RAISED
        bint needs_host
    ctypedef struct mpj_reduction:
        Op op
        Type type
        size_t element
        mpj_result (*function)(
            const mpj_reduction*, char* target, const char* lower, const char* higher, size_t nbytes
        ) except MPJ_RAISED
        void* owner
    ctypedef struct mpj_run:
        const mpj_step* steps
        int step_count
        const mpj_operand* operands
        const uintptr_t* bases
        mpj_progress* progress
        uint32_t number
        uint16_t code
        bint is_collective, is_traced, is_buffered, is_stalled, is_cancelled
        mpj_reduction reduction
        mpj_inline* inline_data
        uint64_t signature
        bint any
        void* owner
        int first, end, awaited
        bint must_flush, awaits_engine
        uint64_t moves

cdef extern from "mpjpy/schedule/inline_data.h" nogil:
    enum:
        MPJ_LABEL_BYTES
    ctypedef struct mpj_vector:
        mpj_inline base
        const mpj_reduction* reduction
        const char* values
        char* totals
        size_t size
    ctypedef struct mpj_block:
        char* data
        size_t size
        int source, dest
        bint is_whole
    ctypedef struct mpj_blocks:
        mpj_inline base
        char* data
        size_t size, capacity
        const int32_t* via
        int rank, ranks
    mpj_block mpj_block_at(const char* label)
    char* mpj_blocks_room(mpj_blocks*, size_t size)
    void mpj_add_block(mpj_blocks*, int dest, size_t size, bint is_whole)
