from mpjpy.kernels._cursor cimport Cursor


cdef class Outgoing(Cursor):
    cdef bint has_objects
    cdef readonly Py_ssize_t array_head_size
    cdef readonly bint big


cpdef Outgoing encode(object payload, int order, bint c_order=*, bint checksum=*)
cdef str place(str root, list path)
cdef bint is_buffer(object value) except -1
