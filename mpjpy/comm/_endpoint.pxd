from libc.stdint cimport uint64_t

from mpjpy.buffer._encode cimport Outgoing
from mpjpy.comm._context cimport Context, Pending, Receive, Send
from mpjpy.comm._engine cimport Engine
from mpjpy.comm._transport cimport Mode


cdef class Endpoint:
    cdef public Engine _engine
    cdef public Context _context
    cdef int order
    cdef object order_name

    cdef int check_open(self) except -1
    cdef Pending start_send(
        self, Outgoing frame, int dest, int tag, Mode mode, bint sync, uint64_t token
    )
    cdef Pending start_receive(self, int source, int tag, object out, object status)
