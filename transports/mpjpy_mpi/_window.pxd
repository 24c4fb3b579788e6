from mpjpy.memory._arena cimport Arena, Block


cdef class Window:
    cdef readonly object win
    cdef dict node_ranks
    cdef Arena arena
    cdef char* base
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t committed
    cdef int zeros

    cdef Block take(self, Py_ssize_t size)
    cdef char* segment(self, int rank) except? NULL
