# Receives eager messages from MPI.
#
# A receive is posted either after a probe has found the message, or ahead of it. Such a pre-posted
# receive saves the probe. It needs a buffer of the largest size, so only a few exist at a time, for
# ranks on other nodes that this rank has waited for.
#
# Uses: mpi_calls.pxi, eager_format.pxi

cdef enum:
    MOST_PREPOSTED = 32


@cython.final
@cython.internal
cdef class EagerReceive:
    """The receive of one eager message. `request` brings each fragment in turn.

    Once the first fragment has come, receives have been posted for `posted_bytes` of the message.
    """

    cdef MpiCalls mpi
    cdef int rank
    cdef mpj_handle request
    cdef Block buffer
    cdef size_t posted_bytes
    cdef bint is_preposted, fragment_is_complete

    cdef inline bint test_fragment(self) except -1:
        self.fragment_is_complete = self.fragment_is_complete or self.mpi.test(&self.request)
        return self.fragment_is_complete

    cdef bint post_next_fragment(self, size_t fragment_bytes) except -1:
        """Post the receive of the next fragment. Return False if the message is complete instead."""
        cdef size_t size = (<TransportHeader*>self.buffer.data).size
        cdef Block larger
        self.posted_bytes = self.posted_bytes or next_fragment(size, 0, fragment_bytes)
        if self.posted_bytes == size:
            return False
        if <size_t>self.buffer.size < size:
            larger = arena.take(size)
            memcpy(larger.data, self.buffer.data, self.posted_bytes)
            self.buffer = larger
        cdef size_t length = next_fragment(size, self.posted_bytes, fragment_bytes)
        self.mpi.irecv(
            self.buffer.data + self.posted_bytes, length, self.rank, LATER_FRAGMENT_TAG, &self.request
        )
        self.posted_bytes += length
        self.fragment_is_complete = False
        return True

    cdef int cancel(self) except -1:
        return 0 if self.fragment_is_complete else self.mpi.cancel(&self.request)


cdef EagerReceive post_eager_receive(MpiCalls mpi, int rank, Block buffer):
    """Start to receive the next message from `rank`. Its first fragment must fit `buffer`."""
    # A blocking Recv could need the help of a sender that is computing.
    cdef EagerReceive receive = EagerReceive.__new__(EagerReceive)
    receive.mpi, receive.rank, receive.buffer = mpi, rank, buffer
    mpi.irecv(buffer.data, buffer.size, rank, FIRST_FRAGMENT_TAG, &receive.request)
    return receive
