from libc.stdint cimport uint64_t

from mpjpy.comm._context cimport Message
from mpjpy.comm._traffic cimport Traffic
from mpjpy.comm._transport cimport Link


cdef class Flow:
    cdef Traffic traffic
    cdef object unadmitted
    cdef set indebted
    cdef readonly Py_ssize_t held

    cdef bint has_credit(self, Link link, uint64_t size) noexcept
    cdef void spend(self, Link link, uint64_t size) noexcept
    cdef int owe(self, Link link, uint64_t size) except -1
    cdef int hold(self, Message message) except -1
    cdef int release(self, Message message) except -1
    cdef bint admit(self) except -1
