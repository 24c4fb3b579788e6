# The endpoint for one other rank, which chooses the route of each message.
#
# An eager message goes through the eager queue, or by MPI if there is no queue or it is full. Sequence
# numbers keep the two routes in order. A rendezvous payload goes through a shared-memory FIFO, or by MPI
# in chunks.
#
# Uses: mpi_calls.pxi, shared_segments.pxi, eager_queue.pxi, eager_format.pxi, eager_sends.pxi,
#   eager_receives.pxi, chunks.pxi

cdef enum:
    # From this size on, a contiguous payload may go by MPI within a node, which moves it with one copy
    # that the kernel makes. A FIFO makes two, but they are cheaper, and both ranks work at the same time.
    SINGLE_COPY_BYTES = 1 << 17
    # From this size on, MPI's handshake for a long chunk costs less than its extra copy of short ones.
    LONG_PAYLOAD = 1 << 22
    MOST_LONG_CHUNKS = 64  # of a payload that is posted all at once


@cython.final
@cython.internal
cdef class MpiTransportState:
    """The state that the endpoints of one transport have in common."""

    cdef SharedSegments segments  # None if this node has no shared memory
    cdef MpiCalls eager_mpi, payload_mpi
    cdef size_t fragment_bytes
    cdef uint64_t eager_sent, eager_received  # by MPI
    cdef int preposted_receives
    cdef int tag_count
    cdef bint oversubscribed
    cdef list with_eager_queue  # the endpoints whose peers have made an eager queue for this rank
    cdef LinkedList with_receives  # the endpoints that have a posted receive
    cdef uint64_t by_fifo, by_direct_chunks, by_packed_chunks


@cython.final
@cython.internal
cdef class MpiEndpoint(Endpoint):
    """The connection to one other rank of an MPI job."""

    cdef MpiTransportState state
    cdef int rank
    cdef char* peer_segment  # NULL if the peer shares no memory with this rank
    cdef EagerQueue outgoing, incoming
    cdef Block outgoing_memory
    cdef uint32_t next_out, next_in  # sequence numbers
    cdef size_t reserved_bytes
    cdef EagerSend reserved_send  # None if the reserved message is in the eager queue
    cdef EagerReceive receive  # None unless a receive is posted; there is never a second one
    cdef set busy_tags  # the MPI tags of the payloads that are being sent
    cdef int last_tag

    # Sending eager messages

    cdef bint is_congested(self, size_t size) noexcept:
        return self.outgoing.base and size <= LARGEST_RECORD and is_full(&self.outgoing, size)

    cdef char* reserve(self, size_t size, bint control) except NULL:
        cdef char* record = reserve_record(&self.outgoing, size) if self.outgoing.base else NULL
        self.reserved_bytes, self.reserved_send = size, None
        if record:
            return record
        if self.peer_segment and self.outgoing_memory is None and not control:
            self.outgoing_memory = self.state.segments.take_for_eager_queue(EAGER_QUEUE_BYTES)
            if self.outgoing_memory is not None:
                clear_eager_queue(self.outgoing_memory.data)
        cdef EagerSend send = new_eager_send(
            self.state.eager_mpi, self.rank, sizeof(TransportHeader) + size, self.state.fragment_bytes
        )
        (<TransportHeader*>send.buffer.data)[0] = TransportHeader(
            send.buffer.size, self.next_out,
            0 if self.outgoing_memory is None else self.outgoing_memory.offset + 1,
        )
        self.reserved_send = send
        return send.buffer.data + sizeof(TransportHeader)

    cdef Transfer commit(self):
        cdef EagerSend send = self.reserved_send
        if send is None:
            publish_record(&self.outgoing, self.reserved_bytes, self.next_out)
            self.next_out += 1
            return None
        self.reserved_send = None
        fence()  # a queue or FIFO that the message announces must be visible before the message is
        send.send_fragment()
        self.state.eager_sent += 1
        self.next_out += 1
        if self.outgoing_memory is not None and not self.outgoing.base:  # it has now been announced
            self.outgoing = open_eager_queue(self.outgoing_memory.data)
        return send

    # Receiving eager messages

    cdef const char* peek(self, size_t* size) noexcept:
        size[0] = next_record(&self.incoming, self.next_in)
        return self.incoming.base + self.incoming.position + RECORD_HEADER if size[0] else NULL

    cdef void consume(self, size_t size) noexcept:
        self.next_in += 1
        consume_record(&self.incoming, size)

    cdef bint read_eager_queue(self, MessageHandler handler) except -1:
        """Deliver the next message if it is in the eager queue, and tell whether it was."""
        cdef size_t size
        cdef const char* data = self.peek(&size)
        if data:
            handler.deliver(self, data, size)
            self.consume(size)
        return data != NULL

    cdef inline int prepost(self) except -1:
        """Post a receive for the next message, unless there are too many or memory is short."""
        cdef bint allowed = self.state.preposted_receives < MOST_PREPOSTED
        cdef Block buffer = arena.try_take(EAGER_BUFFER_BYTES) if allowed else None
        return 0 if buffer is None else self.post_receive(buffer, True)

    cdef int post_receive(self, Block buffer, bint is_preposted) except -1:
        self.receive = post_eager_receive(self.state.eager_mpi, self.rank, buffer)
        self.receive.is_preposted = is_preposted
        self.state.preposted_receives += is_preposted
        list_add(&self.state.with_receives, self)
        return 0

    cdef void forget_receive(self) noexcept:
        self.state.preposted_receives -= self.receive.is_preposted
        self.receive = None
        list_remove(self)

    cdef bint test_receive(self, MessageHandler handler) except -1:
        """Deliver the message if MPI has brought all of it, and tell whether any fragment has come."""
        cdef bint moved = False
        while self.receive is not None and self.receive.test_fragment():
            if not self.receive.post_next_fragment(self.state.fragment_bytes):
                self.deliver_in_order(handler, <TransportHeader*>self.receive.buffer.data)
                self.forget_receive()
            moved = True
        return moved

    cdef int deliver_in_order(self, MessageHandler handler, TransportHeader* header) except -1:
        fence()
        if header.eager_queue and not self.incoming.base:
            self.state.with_eager_queue.append(self)
            self.incoming = open_eager_queue(self.peer_segment + header.eager_queue - 1)
            self.can_peek = True
        while self.next_in != header.sequence_number:  # the earlier messages are in the eager queue
            self.read_eager_queue(handler)
        handler.deliver(self, <char*>(header + 1), header.size - sizeof(TransportHeader))
        self.next_in += 1
        self.state.eager_received += 1
        return 0

    cdef int cancel_receive(self) except -1:
        self.receive.cancel()
        self.forget_receive()
        return 0

    # Direct routes within a node

    cdef Block share_memory(self, Py_ssize_t size, uint64_t* place):
        cdef Block block = self.state.segments.take(size)
        place[0] = 0 if block is None else block.offset
        return block

    cdef object find_memory(self, uint64_t place, uint64_t size, char** address):
        cdef uint64_t limit = self.state.segments.size if self.peer_segment else 0
        if place < limit and size <= limit - place:
            address[0] = self.peer_segment + place
            return self.state.segments

    # Rendezvous payloads

    cdef Transfer send_payload(self, Cursor payload, SendMode mode, bint swapped, size_t credit):
        # A direct payload is contiguous, and its mode lets MPI read it from the program's memory.
        cdef bint direct = mode in (PIPELINED, REVOCABLE, ZERO_COPY) and payload.rest() != NULL
        cdef Transfer fifo = None
        if self.peer_segment and (not direct or swapped or self.fifo_is_faster(payload.remaining, mode)):
            fifo = self.state.segments.open_fifo(self, payload, mode)
        if fifo is not None:
            self.state.by_fifo += 1
            return fifo
        self.state.by_direct_chunks += direct
        self.state.by_packed_chunks += not direct
        return send_chunks(
            self.state.payload_mpi, self.rank, self.unused_tag(), self.busy_tags, payload, mode, direct,
            self.chunk_bytes(payload.remaining, mode, direct, credit), credit,
        )

    cdef bint fifo_is_faster(self, uint64_t size, SendMode mode) noexcept:
        return size < SINGLE_COPY_BYTES or mode == REVOCABLE or (
            is_pipelined(mode) and not self.state.oversubscribed
        )

    cdef size_t chunk_bytes(self, uint64_t size, SendMode mode, bint direct, size_t credit) noexcept:
        if direct and self.peer_segment and mode != REVOCABLE:
            return LONGEST_CHUNK
        if is_pipelined(mode):
            return self.state.fragment_bytes if size < LONG_PAYLOAD else LONG_CHUNK
        # These chunks are all posted at once, and the receiver's MPI would buffer every short one.
        if size <= credit:
            return self.state.fragment_bytes
        return LONG_CHUNK if size <= MOST_LONG_CHUNKS * LONG_CHUNK else LONGEST_CHUNK

    cdef int unused_tag(self) except -1:
        """Return an MPI tag that no payload under way has, since payloads are received in any order."""
        if len(self.busy_tags) >= self.state.tag_count:
            raise LimitError(
                f"this MPI has tags for only {self.state.tag_count} large messages that are under way to one "
                "rank; wait for some first"
            )
        while self.last_tag in self.busy_tags:
            self.last_tag = (self.last_tag + 1) % self.state.tag_count
        return self.last_tag

    cdef Transfer receive_payload(
        self, RendezvousDescriptor descriptor, Cursor payload, bint allow_zero_copy
    ):
        if describes_fifo(descriptor):
            return read_fifo(self, self.peer_segment, descriptor, payload, allow_zero_copy)
        return receive_chunks(
            self.state.payload_mpi, self.rank, descriptor, payload, allow_zero_copy,
            self.peer_segment != NULL,
        )
