from libc.stdint cimport uint64_t

from mpjpy.comm._context cimport Message, Receive, Send
from mpjpy.comm._packets cimport Kind
from mpjpy.comm._transport cimport Link, Ticket, Transfer


cdef class Traffic:
    cdef object moving
    cdef readonly Py_ssize_t in_motion
    cdef readonly uint64_t events
    cdef public bint silent
    cdef object interrupt

    cdef int control(
        self, Link link, Kind kind, uint64_t token, bytes text=*, unsigned context=*, int source=*
    ) except -1
    cdef int begin(self, Transfer transfer, owner) except -1
    cdef int pull(self, Receive receive, Ticket ticket) except -1
    cdef int drain(self, Link link, Ticket ticket, uint64_t size) except -1
    cdef bint step(self, Transfer transfer) except -1
    cdef bint rotate(self, Py_ssize_t most) except -1
    cdef int unstage(self, Message message) except -1
    cdef int finish(self, Receive receive) except -1


cdef int settle(Send send) except -1
