cimport numpy as cnp


cdef class Target:
    cdef object given
    cdef cnp.ndarray array
    cdef object indexes
    cdef int axis
    cdef bint combines


cpdef object prepare(object out)
cdef object given(object prepared)
cdef bint scatters(object prepared) except -1
