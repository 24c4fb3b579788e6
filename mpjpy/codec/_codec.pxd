# The codec's types, and what other extensions may call. Each .pxi file explains its own.
cimport numpy as cnp
from libc.stdint cimport uint64_t

from mpjpy.arena._arena cimport Block
from mpjpy.kernels._kernels cimport Cursor
from mpjpy.wire._headers cimport ArrayHeader, Frame


cdef class Outgoing(Cursor):
    cdef bint has_objects
    cdef readonly Py_ssize_t array_head_size
    cdef readonly bint big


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


cpdef Outgoing encode(object payload, int order, bint c_order=*, bint checksum=*)
cpdef object prepare(object out)
cdef object given(object prepared)
cdef bint scatters(object prepared) except -1
cdef Incoming receive(const char* prefix, size_t size, object out)
cdef object unpack_familiar(const char* frame, size_t size, object out)
cpdef bint fits(ArrayHeader header, object prepared) except -1
cpdef bint overlap(object payload, object out) except -1
cdef bint arrays_overlap(cnp.ndarray one, cnp.ndarray other) noexcept
cdef Incoming assignment(Outgoing frame, object prepared)
cpdef object assign(object value, object out=*)
cpdef object deliver(object value, object out)
