from libc.stdint cimport uint64_t

cdef enum:
    # Not -1 and -2, which the MPIs use in opposite senses and which `rank - 1` gives by mistake.
    ANY_SOURCE = -101
    PROC_NULL = -102
    ANY_TAG = -1
    COLLECTIVE_TAG = -2  # plans take the tags below it


cdef inline bint matches(int wanted_source, int wanted_tag, int source, int tag) noexcept:
    # Tags below ANY_TAG are mpjpy's own, and no wildcard takes them.
    return (wanted_source == source or wanted_source == ANY_SOURCE) and (
        wanted_tag == tag or wanted_tag == ANY_TAG and tag >= 0
    )


cdef class Entry:
    cdef readonly int peer
    cdef readonly int tag
    cdef uint64_t number


cdef class Queue:
    cdef bint holds_messages
    cdef Entry first
    cdef dict index
    cdef uint64_t count

    cdef int add(self, Entry entry) except -1
    cdef Entry find(self, int source, int tag)
    cdef int remove(self, Entry entry) except -1
    cpdef list entries(self)
