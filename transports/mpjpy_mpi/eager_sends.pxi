# Sends eager messages by MPI.
#
# Uses: mpi_calls.pxi, mpi_transfer.pxi, eager_format.pxi


@cython.final
@cython.internal
cdef class EagerSend(MpiTransfer):
    """The send of one eager message. MPI has been given `offset` bytes of its `buffer`.

    The engine advances a transfer before it sends anything else. So the fragments of two messages
    are never interleaved.
    """

    cdef Block buffer
    cdef size_t fragment_bytes, offset

    cdef int send_fragment(self) except -1:
        cdef size_t size = next_fragment(self.buffer.size, self.offset, self.fragment_bytes)
        cdef int tag = LATER_FRAGMENT_TAG if self.offset else FIRST_FRAGMENT_TAG
        self.post_send(self.buffer.data + self.offset, size, tag, False)
        self.offset += size
        return 0

    cdef bint buffer_rest(self, Endpoint endpoint) except -1:
        return True

    cdef bint advance(self) except -1:
        while self.offset < <size_t>self.buffer.size:
            self.send_fragment()
        while self.test_oldest():
            self.completed += 1
        self.done = self.completed == self.posted
        return self.done


cdef EagerSend new_eager_send(MpiCalls mpi, int rank, size_t size, size_t fragment_bytes):
    """Return a send to `rank` that has a buffer of `size` bytes and is not started yet."""
    cdef EagerSend send = EagerSend.__new__(EagerSend)
    cdef size_t fragments = 0, offset = 0
    while offset < size:
        offset += next_fragment(size, offset, fragment_bytes)
        fragments += 1
    send.allocate_requests(mpi, rank, fragments)
    send.buffer, send.fragment_bytes = arena.take(size), fragment_bytes
    return send
