# A collective call, and the function that opens each kind. call_state.pxi explains the fields.
cimport numpy as cnp
from libc.stdint cimport uint32_t, uint64_t, uintptr_t

from mpjpy.codec._codec cimport Outgoing
from mpjpy.engine._engine cimport Context, Request
from mpjpy.schedule._schedule cimport Run, RunQueue, Schedule
from mpjpy.schedule.executor cimport mpj_block, mpj_blocks, mpj_operand, mpj_vector
from mpjpy.wire._headers cimport ArrayHeader

cdef enum:
    FORM_BITS = 6


cdef class Call


cdef class Placement:
    pass


cdef class Collectives(RunQueue):
    cdef object nodes, topology, next_hops, private, find_tuning
    cdef Schedule handshake, sparse
    cdef set distances
    cdef dict schedules
    cdef size_t inline_limit
    cdef uint32_t started
    cdef str blocking
    cdef Call idle_call
    cdef list warm_calls
    cdef uint64_t seen_forms[1 << FORM_BITS]


ctypedef int (*Opener)(Call, object, object, object, object) except -1
ctypedef object (*Continuation)(Call)


cdef class Call(Run):
    cdef Collectives owner
    cdef str name
    cdef int rank, size, order
    cdef object timeout
    cdef double deadline
    cdef bint is_blocking, is_resumed, begun, settled

    # What the ranks compare. An axis or a root that is not part of the call is below 0.
    cdef int root, split_axis, axis
    cdef object op, form
    cdef str more

    # What follows the schedule that is under way.
    cdef Continuation then, otherwise
    cdef object coroutine, explainer, result

    # The arguments, and the data of the handshake.
    cdef object payload, out, prepared, tensors, data
    cdef list pending_outs
    cdef int dest
    cdef Outgoing message

    # The blocks of a collective that moves data, and the operands of a schedule.
    cdef mpj_blocks held
    cdef mpj_block* arrived
    cdef size_t block_limit
    cdef int copies_blocks
    cdef dict long_blocks, receivers
    cdef list streams
    cdef mpj_operand* operands
    cdef int operand_capacity

    # For a call that repeats an earlier one.
    cdef object recording, warm
    cdef mpj_vector vector
    cdef uintptr_t bases[3]


cdef Call begin(Collectives owner, int order, str name, object timeout)
cdef int finish_call(Call call, object error) except -1
cdef object run_call(Collectives, int order, str name, timeout, Opener opener, object, object, object, object)
cdef Request start_call(Collectives, int order, str name, comm, Opener opener, object, object, object, object)

cdef int barrier(Call call, object, object, object, object) except -1
cdef int bcast(Call call, object payload, object root, object, object out) except -1
cdef int scatter(Call call, object parts, object root, object axis, object out) except -1
cdef int gather_views(Call call, object part, list views) except -1
cdef int scatter_views(Call call, list views, object out, Continuation then) except -1
cdef ArrayHeader share_header(Call call)
cdef object take_share(Call call, object prepared)
cdef int gather(Call call, object part, object root, object axis, object out) except -1
cdef int allgather(Call call, object part, object, object axis, object out) except -1
cdef int alltoall(Call call, object parts, object, object, object out) except -1
cdef int exchange(Call call, object payloads, object, object, object) except -1
cdef dict deliver_bytes(Call call, dict notes)
cdef list exchange_rows(Call call, list arrays, dict rows, Py_ssize_t room)
cdef cnp.ndarray scratch(cnp.dtype dtype, cnp.npy_intp length)
cdef cnp.ndarray new_rows(cnp.ndarray like, Py_ssize_t count)
cdef cnp.ndarray stretch(cnp.ndarray array, Py_ssize_t start, Py_ssize_t stop)
cdef int redistribute(Call call, object array, object split, object concat, object out) except -1
cdef int allreduce(Call call, object array, object op, object, object out) except -1
cdef int reduce(Call call, object array, object op, object root, object out) except -1
cdef int reduce_scatter(Call call, object array, object op, object, object out) except -1
cdef int scan(Call call, object array, object op, object, object out) except -1
cdef int exscan(Call call, object array, object op, object, object out) except -1
cdef int exact_sum(Call call, object array, object, object, object) except -1
