from libc.stdint cimport uint32_t, uint64_t

from mpjpy.buffer._decode cimport Incoming
from mpjpy.comm._matching cimport Entry, Queue
from mpjpy.comm._transport cimport Link, Ticket, Transfer
from mpjpy.memory._arena cimport Block


cdef class Peer:
    cdef readonly Link link
    cdef uint32_t context
    cdef readonly uint64_t messages_sent
    cdef readonly uint64_t bytes_sent
    cdef readonly uint64_t messages_received
    cdef readonly uint64_t bytes_received
    cdef readonly double wait_seconds


cdef class Context:
    cdef readonly uint32_t number
    cdef readonly int rank
    cdef readonly int size
    cdef readonly list peers
    cdef object connect
    cdef Queue posted
    cdef readonly Queue unexpected
    cdef list abandoned
    cdef readonly dict gone
    cdef Py_ssize_t losses
    cdef readonly bint closed
    cdef readonly object broken
    cdef readonly object call
    cdef readonly uint64_t collectives

    cpdef Peer peer(self, int rank)
    cdef Peer meet(self, int rank)


cdef class Pending(Entry):
    cdef readonly Context context
    cdef readonly bint done
    cdef object error
    cdef Link link
    cdef Transfer transfer
    cdef uint64_t steps
    cdef readonly uint64_t nbytes

    cdef bint ready(self) except -1
    cdef int review(self) except -1
    cdef object value(self)


cdef class Send(Pending):
    cdef int outstanding
    cdef uint64_t serial
    cdef readonly bint sync


cdef class Receive(Pending):
    cdef object out
    cdef object status
    cdef readonly bint matched
    cdef bint superseded
    cdef Incoming incoming
    cdef bytes prefix
    cdef uint64_t token

    cdef int count(self) except -1


cdef class Message(Entry):
    cdef Link link
    cdef uint64_t serial
    cdef uint64_t token
    cdef uint64_t size
    cdef int flags
    cdef Ticket ticket
    cdef bytes prefix
    cdef Py_ssize_t held
    cdef Block body
    cdef Transfer transfer
    cdef Receive claimed


cdef object departure(Context context, int source, int tag)
