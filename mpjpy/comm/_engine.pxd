from libc.stdint cimport uint32_t, uint64_t

from mpjpy.buffer._encode cimport Outgoing
from mpjpy.comm._context cimport Context, Pending, Receive, Send
from mpjpy.comm._flow cimport Flow
from mpjpy.comm._local cimport LocalTransport
from mpjpy.comm._traffic cimport Traffic
from mpjpy.comm._transport cimport Inbox, Mode, Transport


cdef class Engine(Inbox):
    cdef readonly LocalTransport local
    cdef list transports
    cdef readonly dict contexts
    cdef uint32_t last_context
    cdef readonly Traffic traffic
    cdef readonly Flow flow
    cdef readonly list late
    cdef readonly object notes
    cdef object detector
    cdef double patience
    cdef public object watchdog  # called between the steps of every wait, which it may end by raising
    cdef bint crowded
    cdef bint departures
    cdef list lost
    cdef list orphans  # operations with a last step, whose requests were dropped
    cdef public int rank
    cdef unsigned long holder
    cdef int contenders
    cdef unsigned long only_thread

    cdef int lock(self) except -1
    cdef void unlock(self) noexcept
    cdef bint progress(self, Pending awaited, bint thorough) except -1
    cdef int mark_losses(self) except -1
    cdef Send send(
        self, Context context, Outgoing frame, int dest, int tag, Mode mode, bint sync,
        uint64_t token,
    )
    cdef int post(self, Receive receive) except -1
    cdef bint cancel(self, Receive receive) except -1
