# A collective call, and its builders. Each takes the call and up to four of its arguments.
from libc.stdint cimport uint64_t

from mpjpy.engine._engine cimport Context, Schedule


cdef class Call(Schedule):
    cdef str name
    cdef int rank, size, order
    cdef object timeout
    cdef double deadline
    cdef tuple signature
    cdef uint64_t stamp
    cdef bint begun, settled


ctypedef object (*Builder)(Call, object, object, object, object)

cdef Call begin(Context context, int order, str name, object timeout)
cdef object run(Call call, Builder builder, object, object, object, object)

cdef object barrier(Call call, object, object, object, object)
cdef object bcast(Call call, object payload, object root, object, object out)
cdef object scatter(Call call, object parts, object root, object axis, object out)
cdef object gather(Call call, object part, object root, object axis, object out)
cdef object allgather(Call call, object part, object, object axis, object out)
cdef object alltoall(Call call, object parts, object, object, object out)
cdef object redistribute(Call call, object array, object split, object concat, object out)
cdef object allreduce(Call call, object array, object op, object, object out)
cdef object reduce(Call call, object array, object op, object root, object out)
cdef object reduce_scatter(Call call, object array, object op, object, object out)
cdef object scan(Call call, object array, object op, object, object out)
cdef object exscan(Call call, object array, object op, object, object out)
