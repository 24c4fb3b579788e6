from libc.stdint cimport uint32_t, uint64_t

from mpjpy.comm._transport cimport Mode, Transfer
from mpjpy.kernels._cursor cimport Cursor

cdef enum:
    COUNTER_BYTES = 256
    RING_BYTES = 1 << 20
    LARGEST_RING = 1 << 30


cdef class Ring(Transfer):
    cdef Cursor body
    cdef object memory
    cdef char* counters
    cdef char* data
    cdef size_t capacity
    cdef size_t position
    cdef size_t piece
    cdef uint32_t moved

    cdef void open(self, Cursor body, object memory, char* counters, char* data, size_t capacity) noexcept


cdef class RingWriter(Ring):
    cdef bint distant

    cdef void reset(self) noexcept
    cdef bint drained(self) noexcept


cdef class RingReader(Ring):
    pass


cdef uint64_t ring_capacity(Cursor body, Mode mode) noexcept
