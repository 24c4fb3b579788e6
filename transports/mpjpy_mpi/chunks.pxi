# A rendezvous payload that travels as MPI messages of one size, its chunks. They are `direct`, that is
# sent straight from the program's memory, or are packed into a staging buffer first.
#
# The descriptor's words are 0, which tells it from a FIFO's; the MPI tag; and the size of a chunk.
#
# Over a network, a series of chunks that fit MPI's own eager protocol is faster than one long message,
# since both ends work at once. Some chunks are sent synchronously, so that MPI never buffers much that
# the receiver has not asked for.
#
# MPI cannot cancel a send. The direct chunks of a blocking send are therefore `revocable`: a resend flag
# of one byte follows them. It is set if the send was interrupted, because the program may then change
# the memory while MPI reads it. The whole payload comes again, from a copy made before the send raised.
#
# Uses: mpi_calls.pxi, mpi_transfer.pxi

cdef enum:
    BYTES_IN_FLIGHT = 1 << 20
    CHUNKS_PER_STEP = 4  # then the other transfers get their turn
    ALL_AT_ONCE_CHUNK = 1 << 23  # chunks of this size are all posted at once, unless they are staged
    REVOCABLE_BIT = 32  # in the descriptor's word that holds the tag


@cython.internal
cdef class ChunkedTransfer(MpiTransfer):
    """One end of a payload that travels in chunks: the base of ChunkedSend and ChunkedReceive.

    Of its `count` chunks, up to `window` are with MPI at a time. They lie in `staging`, or, if that is
    None, in the payload's own memory.
    """

    cdef int tag
    cdef size_t chunk_bytes
    cdef uint64_t size
    cdef Block staging
    cdef bint revocable, resend_is_posted
    cdef char resend
    cdef mpj_handle resend_request
    cdef Py_ssize_t count, window

    cdef int set_up(
        self, MpiCalls mpi, int rank, int tag, size_t chunk_bytes, Cursor payload, bint zero_copy
    ) except -1:
        self.tag, self.chunk_bytes, self.cursor, self.size = tag, chunk_bytes, payload, payload.remaining
        self.count = (self.size + chunk_bytes - 1) // chunk_bytes
        self.window = min(self.count, max(2, <Py_ssize_t>(BYTES_IN_FLIGHT // chunk_bytes)))
        if not zero_copy:
            self.staging = arena.take(min(self.size, <uint64_t>self.window * chunk_bytes))
        elif chunk_bytes == ALL_AT_ONCE_CHUNK:
            self.window = self.count
        return self.allocate_requests(mpi, rank, self.count)

    cdef inline char* address(self, Py_ssize_t number) noexcept:
        if self.staging is not None:
            return self.staging.data + number % self.window * self.chunk_bytes
        return self.cursor.rest() + number * self.chunk_bytes

    cdef inline size_t length(self, Py_ssize_t number) noexcept:
        return min(self.size - <uint64_t>number * self.chunk_bytes, <uint64_t>self.chunk_bytes)

    cdef inline bint has_free_request(self) noexcept:
        return self.posted < min(self.count, self.completed + self.window)

    cdef int finish_or_restart(self) except -1:
        """After the last chunk, test the resend flag. When it is there, end or start again."""
        if self.revocable and not self.mpi.test(&self.resend_request):
            return 0
        self.done, self.revocable = not self.resend, False
        if self.resend:
            self.resend = self.posted = self.completed = 0
            rewind(self.cursor, self.size)
        return 0


@cython.final
@cython.internal
cdef class ChunkedSend(ChunkedTransfer):
    """The sending end of a chunked payload. Until the receiver has begun, it posts only `early_chunks`."""

    cdef set busy_tags
    cdef Py_ssize_t early_chunks
    cdef Cursor original  # keeps the memory alive that MPI reads, once the cursor is over a copy

    cdef int keep_copy(self) except -1:
        if not self.revocable:
            return Transfer.keep_copy(self)
        if self.completed < self.count and not self.resend:
            self.original = whole_of(self.cursor)
            detach(self.cursor)
            self.resend = True
        return 0

    cdef bint advance(self) except -1:
        cdef Py_ssize_t before = self.posted + self.completed
        cdef int allowed = self.window if self.chunk_bytes == ALL_AT_ONCE_CHUNK else CHUNKS_PER_STEP
        while not self.may_post() and self.test_oldest():
            self.completed += 1
        while allowed and self.may_post():
            data, length = self.address(self.posted), self.length(self.posted)
            if self.staging is not None:
                self.cursor.pack_to(data, length)
            self.post_send(data, length, self.tag, self.is_synchronous(self.posted))
            allowed -= 1
        if self.completed == self.count:
            if self.revocable and not self.resend_is_posted:
                self.mpi.isend(&self.resend, 1, self.rank, self.tag, False, &self.resend_request)
                self.resend_is_posted = True
            self.finish_or_restart()
        if self.done:
            self.busy_tags.discard(self.tag)
        return self.done or self.posted + self.completed != before

    cdef inline bint may_post(self) noexcept:
        return self.has_free_request() and (self.completed or self.posted < self.early_chunks)

    cdef inline bint is_synchronous(self, Py_ssize_t number) noexcept:
        """Tell whether chunk `number` must complete only when the receiver has posted its receive.

        The first chunk does, which tells the sender that the receiver has begun. So do two chunks of
        every `window`, which keeps the sender from running far ahead. So does the last chunk,
        unless the receiver posts all at once, since the tag is free only when every receive is posted.
        """
        if self.chunk_bytes == ALL_AT_ONCE_CHUNK or not number:
            return True
        if number == self.count - 1 and self.count > self.window:
            return True
        return self.count > self.early_chunks and number % max(self.window // 2, 1) == 0

    cdef void cancel_send(self) noexcept:
        self.done = True
        self.busy_tags.discard(self.tag)


@cython.final
@cython.internal
cdef class ChunkedReceive(ChunkedTransfer):
    """The receiving end of a chunked payload."""

    cdef bint advance(self) except -1:
        cdef Py_ssize_t before = self.posted + self.completed
        while self.has_free_request():
            self.is_zero_copy = self.staging is None
            self.post_receive(self.address(self.posted), self.length(self.posted), self.tag)
        if self.posted == self.count and self.revocable and not self.resend_is_posted:
            self.mpi.irecv(&self.resend, 1, self.rank, self.tag, &self.resend_request)
            self.resend_is_posted = True
        if self.test_oldest():
            if self.staging is not None:
                self.cursor.unpack_from(self.address(self.completed), self.length(self.completed))
            self.completed += 1
            self.is_zero_copy &= self.completed < self.posted
        if self.completed == self.count:
            self.finish_or_restart()
        return self.done or self.posted + self.completed != before


cdef Transfer send_chunks(
    MpiCalls mpi, int rank, int tag, set busy_tags, Cursor payload, SendMode mode, bint direct,
    size_t chunk_bytes, size_t credit,
):
    """Return the sending end. `tag` stays in `busy_tags` until the receiver has posted every receive."""
    cdef ChunkedSend send = ChunkedSend.__new__(ChunkedSend)
    if not direct and not is_pipelined(mode):
        detach(payload)
    while chunk_bytes < payload.grain:
        chunk_bytes *= 2
    send.is_zero_copy = direct or not is_pipelined(mode)
    send.set_up(mpi, rank, tag, chunk_bytes, payload, send.is_zero_copy)
    send.early_chunks = (
        send.count if chunk_bytes == ALL_AT_ONCE_CHUNK else max(credit // chunk_bytes, <size_t>1)
    )
    send.busy_tags = busy_tags
    send.revocable = direct and mode == REVOCABLE
    send.descriptor.words[1] = <uint64_t>send.revocable << REVOCABLE_BIT | <uint64_t>tag
    send.descriptor.words[2] = chunk_bytes
    busy_tags.add(tag)
    return send


cdef Transfer receive_chunks(
    MpiCalls mpi, int rank, RendezvousDescriptor descriptor, Cursor payload, bint allow_zero_copy,
    bint on_node,
):
    """Return the receiving end of the payload that `send_chunks` has described."""
    cdef ChunkedReceive receive = ChunkedReceive.__new__(ChunkedReceive)
    cdef size_t chunk_bytes = descriptor.words[2]
    # On a node, MPI copies direct chunks without the sender's help, so `out` is soon free after a timeout.
    allow_zero_copy |= on_node and chunk_bytes == ALL_AT_ONCE_CHUNK
    cdef bint zero_copy = allow_zero_copy and payload.rest() != NULL
    receive.set_up(mpi, rank, <uint32_t>descriptor.words[1], chunk_bytes, payload, zero_copy)
    receive.revocable = descriptor.words[1] >> REVOCABLE_BIT
    return receive
