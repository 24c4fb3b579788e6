# A rendezvous payload that travels as MPI messages of one size, its chunks. They are `direct`, that is
# sent straight from the program's memory, or are packed into a staging buffer first.
#
# The descriptor's words are 0, which tells it from a FIFO's; the MPI tag; and the size of a chunk.
#
# Over a network, a series of chunks that fit MPI's own eager protocol is faster than one long message,
# since both ends work at once. Some chunks are sent synchronously, so that MPI never buffers much that
# the receiver has not asked for.
#
# MPI cannot cancel a send. So a blocking send whose chunks could be direct is `revocable`, which adds
# two messages of one byte:
#
# - The receiver's reply says whether it has posted the receives of all chunks. Only then are the chunks
#   direct. Until then the send may still have to return early, as sender_buffering.pxi describes.
# - The resend flag follows the chunks. It is set if the send was interrupted, because the program may then
#   change the memory while MPI reads it. The whole payload comes again, from a copy made before the send
#   raised.
#
# Uses: mpi_calls.pxi, mpi_transfer.pxi

cdef enum:
    BYTES_IN_FLIGHT = 1 << 20
    CHUNKS_PER_STEP = 4  # then the other transfers get their turn
    LONG_CHUNK = 1 << 20
    LONGEST_CHUNK = 1 << 23  # the receives of such chunks are all posted at once, unless they are staged
    TAGS_PER_PAYLOAD = 2  # the second is the reply's
    REVOCABLE_BIT = 32  # in the descriptor's word that holds the tag

cdef uint64_t BUFFER_LIMIT = min(settings.MAX_BUFFERED, 1 << 62)


@cython.internal
cdef class ChunkedTransfer(MpiTransfer):
    """One end of a payload that travels in chunks: the base of ChunkedSend and ChunkedReceive.

    Of its `count` chunks, up to `window` are with MPI at a time, unless they go `all_at_once`.
    """

    cdef int tag
    cdef size_t chunk_bytes
    cdef uint64_t size
    cdef Block staging
    cdef Py_ssize_t count, window
    cdef bint all_at_once, revocable
    cdef char reply, resend
    cdef bint reply_is_posted, reply_is_complete, resend_is_posted
    cdef mpj_handle reply_request, resend_request

    cdef int set_up(
        self, MpiCalls mpi, int rank, int tag, size_t chunk_bytes, Cursor payload, bint is_staged
    ) except -1:
        self.tag, self.chunk_bytes, self.cursor, self.size = tag, chunk_bytes, payload, payload.remaining
        self.count = (self.size + chunk_bytes - 1) // chunk_bytes
        self.window = min(self.count, max(2, <Py_ssize_t>(BYTES_IN_FLIGHT // chunk_bytes)))
        if is_staged:
            self.staging = arena.take(min(self.size, <uint64_t>self.window * chunk_bytes))
        return self.allocate_requests(mpi, rank, self.count)

    cdef inline char* staging_for(self, Py_ssize_t number) noexcept:
        return self.staging.data + number % self.window * self.chunk_bytes

    cdef inline size_t length(self, Py_ssize_t number) noexcept:
        return min(self.size - <uint64_t>number * self.chunk_bytes, <uint64_t>self.chunk_bytes)

    cdef inline bint window_has_room(self) noexcept:
        return self.posted < self.count and (self.all_at_once or self.posted < self.completed + self.window)

    cdef inline bint test_reply(self) except -1:
        self.reply_is_complete = self.reply_is_complete or self.mpi.test(&self.reply_request)
        return self.reply_is_complete

    cdef int finish_or_restart(self) except -1:
        """After the last chunk, test the resend flag. When it is there, end or start again."""
        if self.revocable and not (self.test_reply() and self.mpi.test(&self.resend_request)):
            return 0
        self.done, self.revocable = not self.resend, False
        if self.resend:
            self.resend = self.posted = self.completed = 0
            rewind(self.cursor, self.size)
        return 0


@cython.final
@cython.internal
cdef class ChunkedSend(ChunkedTransfer):
    """The sending end of a chunked payload. Until the receiver has begun, it posts only `early_chunks`.

    Its cursor is at the first chunk that is not posted.
    """

    cdef set busy_tags
    cdef Py_ssize_t early_chunks
    cdef bint has_copy  # the cursor no longer reads the program's memory
    cdef Cursor original  # keeps the memory alive that MPI reads, once the cursor is over a copy

    cdef int keep_copy(self) except -1:
        cdef uint64_t remaining = self.cursor.remaining
        if not self.is_zero_copy:
            detach(self.cursor)
            self.is_zero_copy = self.has_copy = True
        elif self.revocable and not self.has_copy and self.completed < self.count:
            self.original = whole_of(self.cursor)
            rewind(self.cursor, self.size)
            try:
                detach(self.cursor)
            finally:
                rewind(self.cursor, remaining)
            self.resend = self.has_copy = True
        return 0

    cdef bint buffer_rest(self, Endpoint endpoint) except -1:
        if self.resend or self.is_zero_copy and not self.has_copy:
            return False
        self.keep_copy()
        self.all_at_once = True
        return True

    cdef bint advance(self) except -1:
        cdef Py_ssize_t before = self.posted + self.completed
        cdef Py_ssize_t allowed = self.count if self.all_at_once else CHUNKS_PER_STEP
        if self.revocable:
            self.receive_reply()
        while not self.may_post() and self.test_oldest():
            self.completed += 1
        while allowed and self.may_post():
            self.post_chunk()
            allowed -= 1
        if self.revocable and not self.resend_is_posted and (
            self.count == (self.posted if self.has_copy else self.completed)
        ):
            self.mpi.isend(&self.resend, 1, self.rank, self.tag, False, &self.resend_request)
            self.resend_is_posted = True
        if self.completed == self.count:
            self.finish_or_restart()
        if self.done:
            self.busy_tags.discard(self.tag // TAGS_PER_PAYLOAD)
        return self.done or self.posted + self.completed != before

    cdef inline int receive_reply(self) except -1:
        if not self.reply_is_posted:
            self.mpi.irecv(&self.reply, 1, self.rank, self.tag + 1, &self.reply_request)
            self.reply_is_posted = True
        elif self.test_reply() and self.reply:
            self.is_zero_copy = True
        return 0

    cdef inline bint may_post(self) noexcept:
        if not self.window_has_room():
            return False
        if self.all_at_once or self.completed:
            return True
        # The reply takes less time than the staging of a long chunk.
        if self.revocable and self.chunk_bytes >= LONG_CHUNK and not self.reply_is_complete:
            return False
        return self.posted < self.early_chunks

    cdef inline int post_chunk(self) except -1:
        cdef size_t length = self.length(self.posted)
        cdef char* data = self.cursor.rest() if self.is_zero_copy else self.staging_for(self.posted)
        if self.is_zero_copy:
            self.cursor.skip(length)
        else:
            self.cursor.pack_to(data, length)
        return self.post_send(data, length, self.tag, self.is_synchronous(self.posted))

    cdef inline bint is_synchronous(self, Py_ssize_t number) noexcept:
        """Tell whether chunk `number` must complete only when the receiver has posted its receive.

        The first chunk does, which tells the sender that the receiver has begun. So do two chunks of
        every window, which keeps the sender from running far ahead. So does the last chunk, unless the
        receiver posts all at once, since the tag is free only when every receive is posted.
        """
        if not number or number == self.count - 1 and self.count > self.window:
            return True
        return self.count > self.early_chunks and number % max(self.window // 2, 1) == 0

    cdef void cancel_send(self) noexcept:
        self.done = True
        self.busy_tags.discard(self.tag // TAGS_PER_PAYLOAD)


@cython.final
@cython.internal
cdef class ChunkedReceive(ChunkedTransfer):
    """The receiving end of a chunked payload. Without `staging`, MPI writes to the cursor's memory."""

    cdef bint advance(self) except -1:
        cdef Py_ssize_t before = self.posted + self.completed
        while self.window_has_room():
            self.is_zero_copy = self.staging is None
            self.post_receive(self.address(self.posted), self.length(self.posted), self.tag)
        if self.revocable and self.posted == self.count and not self.resend_is_posted:
            self.mpi.irecv(&self.resend, 1, self.rank, self.tag, &self.resend_request)
            self.resend_is_posted = True
        if self.revocable and not self.reply_is_posted:
            # A sender cannot buffer more than the limit, so it has no reason to stage such a payload.
            self.reply = self.posted == self.count or self.size > BUFFER_LIMIT
            self.mpi.isend(&self.reply, 1, self.rank, self.tag + 1, False, &self.reply_request)
            self.reply_is_posted = True
        if self.test_oldest():
            if self.staging is not None:
                self.cursor.unpack_from(self.address(self.completed), self.length(self.completed))
            self.completed += 1
            self.is_zero_copy &= self.completed < self.posted
        if self.completed == self.count:
            self.finish_or_restart()
        return self.done or self.posted + self.completed != before

    cdef inline char* address(self, Py_ssize_t number) noexcept:
        if self.staging is not None:
            return self.staging_for(number)
        return self.cursor.rest() + number * self.chunk_bytes


cdef Transfer send_chunks(
    MpiCalls mpi, int rank, int tag, set busy_tags, Cursor payload, SendMode mode, bint direct,
    size_t chunk_bytes, size_t credit,
):
    """Return the sending end. `tag` stays in `busy_tags` until the receiver has posted every receive."""
    cdef ChunkedSend send = ChunkedSend.__new__(ChunkedSend)
    send.has_copy = not direct and not is_pipelined(mode)
    if send.has_copy:
        detach(payload)
    while chunk_bytes < payload.grain:
        chunk_bytes *= 2
    send.revocable = direct and mode == REVOCABLE
    send.is_zero_copy = send.has_copy or direct and not send.revocable
    send.set_up(mpi, rank, TAGS_PER_PAYLOAD * tag, chunk_bytes, payload, not send.is_zero_copy)
    # After a non-blocking call, the program may never let this rank post more.
    send.all_at_once = not is_pipelined(mode) or send.is_zero_copy and chunk_bytes == LONGEST_CHUNK
    send.early_chunks, send.busy_tags = max(credit // chunk_bytes, <size_t>1), busy_tags
    send.descriptor.words[1] = <uint64_t>send.revocable << REVOCABLE_BIT | <uint64_t>send.tag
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
    allow_zero_copy |= on_node and chunk_bytes == LONGEST_CHUNK
    cdef bint zero_copy = allow_zero_copy and payload.rest() != NULL
    receive.set_up(mpi, rank, <uint32_t>descriptor.words[1], chunk_bytes, payload, not zero_copy)
    receive.revocable = descriptor.words[1] >> REVOCABLE_BIT
    receive.all_at_once = zero_copy and (
        chunk_bytes == LONGEST_CHUNK or receive.revocable and receive.size <= BUFFER_LIMIT
    )
    return receive
