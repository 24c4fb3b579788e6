from libc.stdint cimport uint64_t

from mpjpy.kernels._cursor cimport Cursor
from mpjpy.memory._arena cimport Block
from mpjpy.wire._headers cimport Frame


cdef class Incoming(Cursor):
    cdef object out
    cdef Frame frame
    cdef uint64_t head_size
    cdef uint64_t collected
    cdef Block head
    cdef Block body
    cdef object root
    cdef list slots
    cdef object error
    cdef bint allocating, refused

    cpdef object result(self, object route=*)


cdef Incoming receive(const char* prefix, size_t size, object out)
cdef object unpack_familiar(const char* frame, size_t size, object out)
cdef uint64_t head_size(const char* section, uint64_t available, bint big) except? 0
