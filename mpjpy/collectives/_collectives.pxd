# A collective call, and its builders. Each takes the call and up to four of its arguments.
from libc.stdint cimport uint64_t

from mpjpy.codec._codec cimport Outgoing
from mpjpy.engine._engine cimport Context, Receive, Schedule
from mpjpy.wire._headers cimport ArrayHeader


# seating.pxi

cdef enum HopKind:
    TAKE  # receive the data of the ranks at the places `low` to `high`
    SWAP  # with the seat that differs in `bit`
    HAND_IN  # send that data
    GET_BACK
    HAND_BACK


cdef struct Hop:
    HopKind kind
    int partner, bit, low, high
    bint from_below  # the partner's place is before this rank's
    bint decides  # after it, this rank has heard from all


cdef struct Path:
    Hop hops[68]
    int length, upward  # of all hops, and of those before any result comes back


cdef struct Seats:
    int count, pairs


cdef class Seating:
    cdef int rank, nodes, lanes
    cdef size_t riding
    cdef Seats seats
    cdef object tables
    cdef int* nodes_of
    cdef int* places
    cdef int* ranks
    cdef int* firsts
    cdef Path opening, halving


cdef struct Hold:
    # The bytes of the cargo that a rank has on board.
    char* data
    size_t size, capacity


cdef class Call(Schedule):
    cdef str name
    cdef int rank, size, order
    cdef Seating seating
    cdef object timeout
    cdef double deadline
    cdef bint begun, settled
    # What the ranks compare. An axis or a root that is not part of the call is below 0.
    cdef int root, split_axis, axis
    cdef object op, form
    cdef str more
    cdef uint64_t stamp
    # What the opening rounds use again and again.
    cdef Hold* hold
    cdef Outgoing message
    cdef Receive loaded
    cdef object post_office


ctypedef object (*Builder)(Call, object, object, object, object)

cdef Call call_on(Context context, object nodes)
cdef Call begin(Call call, int order, str name, object timeout)
cdef object run(Call call, Builder builder, object, object, object, object)

cdef object barrier(Call call, object, object, object, object)
cdef object bcast(Call call, object payload, object root, object, object out)
cdef object scatter(Call call, object parts, object root, object axis, object out)
cdef ArrayHeader announce_shares(Call call, list arrays)
cdef object take_share(Call call, object prepared)
cdef object gather(Call call, object part, object root, object axis, object out)
cdef object allgather(Call call, object part, object, object axis, object out)
cdef object alltoall(Call call, object parts, object, object, object out)
cdef object redistribute(Call call, object array, object split, object concat, object out)
cdef object allreduce(Call call, object array, object op, object, object out)
cdef object reduce(Call call, object array, object op, object root, object out)
cdef object reduce_scatter(Call call, object array, object op, object, object out)
cdef object scan(Call call, object array, object op, object, object out)
cdef object exscan(Call call, object array, object op, object, object out)
cdef object exact_sum(Call call, object array, object, object, object)
