from mpjpy.comm._transport cimport Link, Transport


cdef class LocalTransport(Transport):
    cdef readonly object identity
    cdef dict links
    cdef object packets
    cdef object bell
    cdef bint rung
    cdef int sleepers

    cpdef Link link(self, LocalTransport other)
    cpdef int wake(self) except -1
    cdef int doze(self, double seconds) except -1
