cimport numpy as cnp


cdef class Target:
    cdef object given
    cdef cnp.ndarray array
    cdef object indexes
    cdef int axis
    cdef object later


cpdef object prepare(object out)
cdef object given(object prepared)
cdef bint lands_later(object prepared) except -1
cdef bint scatters(object prepared) except -1
