cimport numpy as cnp


cpdef bint has_metadata(cnp.dtype dtype) noexcept
cdef tuple time_units(cnp.dtype dtype)
