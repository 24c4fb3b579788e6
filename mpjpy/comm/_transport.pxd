from libc.stdint cimport uint32_t, uint64_t

from mpjpy.kernels._cursor cimport Cursor

cdef extern from "mpjpy/comm/platform.h" nogil:
    uint32_t acquire "mpj_acquire"(const char* word)
    void release "mpj_release"(char* word, uint32_t value)
    void fence "mpj_fence"()
    double now "mpj_now"()

cdef enum Mode:
    STREAM  # pack as the receiver takes it, in bounded memory
    EAGER  # pack everything at the first step; the user's memory may be sent as it lies
    SNAPSHOT  # the same, and never read the user's memory afterwards


cdef struct Ticket:
    # What the receiving link needs to find a body. Its meaning is the transport's own.
    uint64_t words[3]


cdef class Transfer:
    cdef Ticket ticket
    cdef bint done
    cdef bint failed
    cdef object owner

    cdef bint advance(self) except -1


cdef class Link:
    cdef readonly object identity
    cdef readonly uint64_t sent
    cdef readonly uint64_t received
    cdef str lost
    cdef bint wakes
    cdef bint stalled
    cdef size_t packed_inline
    cdef size_t contiguous_inline
    cdef Py_ssize_t spent
    cdef Py_ssize_t owed
    cdef dict unanswered

    cdef bint is_congested(self, size_t size) noexcept
    cdef char* reserve(self, size_t size, bint control) except NULL
    cdef Transfer commit(self)
    cdef Transfer send_body(self, Cursor body, Mode mode, bint swapped)
    cdef Transfer receive_body(self, Ticket ticket, Cursor body)


cdef class Inbox:
    cdef int deliver(self, Link link, const char* packet, size_t size) except -1
    cdef int lose(self, Link link) except -1


cdef class Transport:
    cdef readonly bint crowded

    cdef bint poll(self, Inbox inbox, Link awaited, bint thorough) except -1
