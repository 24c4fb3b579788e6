from cpython.ref cimport PyObject

from mpjpy.kernels._cursor cimport Cursor


cdef struct Path:
    # The keys that lead to a place in a payload, the last first. NULL is the payload itself.
    const Path* parent
    PyObject* key


cdef class Outgoing(Cursor):
    cdef bint has_objects
    cdef readonly Py_ssize_t array_head_size
    cdef readonly bint big


cpdef Outgoing encode(object payload, int order, bint c_order=*, bint checksum=*)
cdef str place(str root, const Path* path, int most=*)
cpdef bint is_buffer(object value) except -1
