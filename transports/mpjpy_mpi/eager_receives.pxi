# Receives eager messages from MPI.
#
# A receive is posted either after a probe has found the message, or ahead of it. Such a pre-posted
# receive saves the probe. It has a persistent request and a buffer of the largest size, so only a few
# exist at a time, for the ranks on other nodes that this rank has waited for most recently.
#
# Uses: eager_format.pxi

cdef enum:
    MOST_PREPOSTED = 32


@cython.final
@cython.internal
cdef class EagerReceiver:
    """What all eager receives of one transport share: the communicator, and the pre-posted receives."""

    cdef object comm, irecv
    cdef size_t fragment_bytes
    cdef int preposted_count
    cdef LinkedList inactive  # the pre-posted receives that are not started, the longest idle first
    cdef uint64_t received

    def __init__(self, comm, size_t fragment_bytes):
        self.comm, self.irecv, self.fragment_bytes = comm, comm.Irecv, fragment_bytes

    cdef EagerReceive post(self, rank, size_t size):
        """Start to receive a message from `rank`, whose first fragment of `size` bytes was probed."""
        # A blocking Recv could need the help of a sender that is computing.
        cdef EagerReceive receive = EagerReceive.__new__(EagerReceive)
        receive.receiver, receive.rank, receive.buffer = self, rank, arena.take(size)
        receive.first_request = self.irecv([receive.buffer, BYTE], rank, FIRST_FRAGMENT_TAG)
        return receive

    cdef EagerReceive new_preposted(self, rank):
        """Return an inactive pre-posted receive for `rank`, or None. It may free another rank's."""
        if self.preposted_count == MOST_PREPOSTED:
            if not self.inactive.first:
                return None
            (<EagerReceive>self.inactive.first).free_request()
        cdef EagerReceive receive = EagerReceive.__new__(EagerReceive)
        receive.receiver, receive.rank = self, rank
        receive.preposted_buffer = arena.try_take(EAGER_BUFFER_BYTES)
        if receive.preposted_buffer is None:
            return None
        request = self.comm.Recv_init([receive.preposted_buffer, BYTE], rank, FIRST_FRAGMENT_TAG)
        receive.first_request, receive.start, receive.test = request, request.Start, request.Test
        self.preposted_count += 1
        receive.deactivate()
        return receive

    cdef int close(self) except -1:
        while self.inactive.first:
            (<EagerReceive>self.inactive.first).free_request()
        return 0


@cython.final
@cython.internal
cdef class EagerReceive(ListNode):
    """The receive request of one eager message. Receives for `posted_bytes` of it have been posted.

    `first_request` brings the first fragment, and `later_request` each further one in turn. In a
    pre-posted receive, `start` and `test` are methods of `first_request` until that is freed.
    """

    cdef EagerReceiver receiver
    cdef object rank
    cdef object first_request, later_request, start, test
    cdef Block preposted_buffer, buffer
    cdef size_t posted_bytes
    cdef bint fragment_is_complete

    cdef inline object current_request(self):
        return self.first_request if self.later_request is None else self.later_request

    cdef inline bint test_fragment(self) except -1:
        if not self.fragment_is_complete:
            if self.later_request is None and self.test is not None:
                self.fragment_is_complete = self.test()
            else:
                self.fragment_is_complete = self.current_request().Test()
        return self.fragment_is_complete

    cdef bint post_next_fragment(self) except -1:
        """Post the receive of the next fragment. Return False if the message is complete instead."""
        cdef size_t size = (<TransportHeader*>self.buffer.data).size
        cdef Block larger
        self.posted_bytes = self.posted_bytes or next_fragment(size, 0, self.receiver.fragment_bytes)
        if self.posted_bytes == size:
            return False
        if <size_t>self.buffer.size < size:
            larger = arena.take(size)
            memcpy(larger.data, self.buffer.data, self.posted_bytes)
            self.buffer = larger
        cdef size_t length = next_fragment(size, self.posted_bytes, self.receiver.fragment_bytes)
        self.later_request = self.receiver.irecv(
            mpi_buffer(self.buffer.data + self.posted_bytes, length), self.rank, LATER_FRAGMENT_TAG
        )
        self.posted_bytes += length
        self.fragment_is_complete = False
        return True

    cdef int cancel(self) except -1:
        if not self.fragment_is_complete:
            self.current_request().Cancel()
            self.current_request().Wait()
        return 0

    cdef void deactivate(self) noexcept:
        """Make a pre-posted receive ready to be started again."""
        self.buffer, self.later_request = self.preposted_buffer, None
        self.posted_bytes, self.fragment_is_complete = 0, False
        list_add(&self.receiver.inactive, self)

    cdef int free_request(self) except -1:
        """Free the persistent request and the buffer of an inactive pre-posted receive."""
        self.first_request.Free()
        self.first_request = self.start = self.test = None
        self.buffer = self.preposted_buffer = None
        self.receiver.preposted_count -= 1
        list_remove(self)
        return 0
