cimport numpy as cnp

from mpjpy.buffer._destination cimport Target
from mpjpy.buffer._encode cimport Path
from mpjpy.kernels._layout cimport Layout
from mpjpy.wire._headers cimport ArrayHeader


cdef class Slot:
    cdef ArrayHeader header
    cdef bytes description
    cdef Layout layout
    cdef object value
    cdef Target target
    cdef bint landed
    cdef object nested_big  # the byte order of the Buffer that this array holds, or None


cdef class Tree:
    cdef object root
    cdef list slots

    cdef int parse(self, const char* source, Py_ssize_t size) except -1


cdef int bind(object node, object out, const Path* path) except -1
cdef int bind_slot(Slot slot, object out, const Path* path) except -1
cdef object unpack_alike(ArrayHeader header, const char* data, object out)
cdef object land(Slot slot)
cdef object build(object node)
cdef object adopted(object buffer, object memory, bint big)
