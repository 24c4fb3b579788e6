cdef struct Region:
    char* base
    int order
    int shelf
    bint oversize
    Py_ssize_t touched
    unsigned char* lost
    Region* previous
    Region* next


cdef class Arena


cdef class Block:
    cdef char* data
    cdef readonly Py_ssize_t size
    cdef readonly Py_ssize_t offset
    cdef Arena arena
    cdef Region* region
    cdef int order
    cdef Py_ssize_t stale


cdef class Arena:
    cdef Region* shelves[64]
    cdef int first_order
    cdef int doublings
    cdef bint doubles
    cdef bint borrowed
    cdef Py_buffer memory
    cdef Py_ssize_t max_bytes
    cdef Py_ssize_t reserved_bytes
    cdef Py_ssize_t used_bytes, peak_bytes
    cdef Py_ssize_t idle_bytes
    cdef Py_ssize_t regions
    cdef Py_ssize_t blocks

    cpdef Block take(self, Py_ssize_t size)
    cpdef Block try_take(self, Py_ssize_t size)
