# The way to each rank, and the choice of a route for each message.
#
# Packets go through a mailbox in the shared window, and as MPI messages where there is none or it
# is full. They are numbered, so the two ways cannot overtake each other.

cdef enum:
    BY_MPI = 0  # as a ticket's first word; otherwise that is 1 + the offset of a ring's counters
    DIRECT_BYTES = 1 << 17  # on one node, a contiguous body of this size is left to MPI
    NEAR_BYTES = 1 << 22  # or past this size, if the cores share a cache
    PACKET_LIMIT = 1 << 18
    REMOTE_INLINE_BYTES = PACKET_LIMIT - 64
    POSTED_RECEIVES = 8  # kept for the ranks on other nodes that this one waits for
    PACKET_TAG = 0
    LONG_TAG = 1
    POLLS_PER_PROBE = 512
    ALERT_POLLS = 16  # a packet by MPI is often the first of many that overflowed a mailbox
    RINGS_PER_SEARCH = 8
    CALIBRATING_PROBES = 64

# Seconds. A call that takes longer than a fragment was more likely interrupted.
cdef double JITTER = 0.2e-6, LONGEST_FRAGMENT = 8e-6

cdef struct Envelope:
    # The start of a packet that is an MPI message.
    uint64_t size
    uint32_t number
    uint32_t mailbox  # 1 + its offset in the sender's segment, or 0


@cython.final
cdef class MpiTransport(Transport):
    """`packets` and `bodies` are private duplicates of one communicator."""

    cdef object packets, bodies, probe, status, identities
    cdef Window window
    cdef list links, mailboxes
    cdef Chain expecting  # the links for which a receive is posted
    cdef Chain lingering  # the rings that may still be read
    cdef int tags
    cdef bint closed
    cdef unsigned polls, turn
    cdef int alert
    cdef double idle_probe
    cdef Py_ssize_t mailbox_bytes
    cdef readonly uint64_t packets_sent, packets_received  # as MPI messages
    cdef uint64_t by_window, by_direct, by_chunks

    def __init__(self, packets, bodies, Window window, identities, int tags, bint crowded):
        self.packets, self.bodies, self.window = packets, bodies, window
        self.identities, self.tags, self.crowded = identities, tags, crowded
        self.probe, self.status = packets.Iprobe, MPI.Status()
        self.links, self.mailboxes = [None] * len(identities), []
        self.idle_probe = 1
        for _ in range(CALIBRATING_PROBES):
            self.has_packet(ANY_SOURCE)

    @property
    def routes(self):
        """How many bodies have taken each route."""
        return {"direct": self.by_direct, "window": self.by_window, "chunked": self.by_chunks}

    cpdef Link link(self, int rank):
        cdef MpiLink link = self.links[rank]
        if link is None:
            link = MpiLink.__new__(MpiLink)
            link.transport, link.rank, link.identity = self, rank, tuple(self.identities[rank].tolist())
            ration(link, len(self.links))
            link.busy_tags = set()
            link.segment = NULL if self.window is None else self.window.segment(rank)
            if not link.segment:  # one more MPI message costs more than the overlap gains
                link.packed_inline, link.contiguous_inline = REMOTE_INLINE_BYTES, DIRECT_BYTES // 2
            if self.links[rank] is None:  # another thread may have been faster
                self.links[rank] = link
        return self.links[rank]

    def close(self):
        """Withdraw the receives that were posted ahead, once no packet can come any more.

        From then on neither MPI nor the window is touched.
        """
        cdef MpiLink link
        self.closed = True
        while self.expecting.first:
            link = <MpiLink>self.expecting.first
            while link.arriving.first:
                request = (<Arrival>link.arriving.first).request
                request.Cancel()
                request.Wait()
                link.forget(<Arrival>link.arriving.first)

    cpdef Link find(self, identity):
        ranks = (self.identities == identity).all(axis=1).nonzero()[0]
        return self.link(ranks[0]) if len(ranks) else None

    cdef bint poll(self, Inbox inbox, Link awaited, bint thorough) except -1:
        cdef bint moved = False
        cdef MpiLink named = None
        cdef PyObject* link
        cdef Py_ssize_t i
        if self.closed:
            raise WrongStateError("MPI is finalized, so this request will never complete")
        for i in range(len(self.mailboxes)):
            moved |= (<MpiLink>self.mailboxes[i]).read_mailbox(inbox)
        self.polls += 1
        if type(awaited) is MpiLink and (<MpiLink>awaited).transport is self:
            named = <MpiLink>awaited
        if self.polls % POLLS_PER_PROBE == 0 or self.alert:
            self.alert -= self.alert > 0
            thorough = True
        elif moved:
            return True
        if named is not None and not named.segment:
            if not named.arriving.first and self.expecting.length < POSTED_RECEIVES:
                named.expect(arena.try_take(PACKET_LIMIT), PACKET_TAG)
            if named.arriving.first and not thorough:
                return named.take_arrivals(inbox)
        link = self.expecting.first
        while link:
            if (<MpiLink>link).take_arrivals(inbox):
                return True
            link = (<MpiLink>link).after
        # Wildcard probes alone can miss a message on some networks, so sources are named too.
        if named is not None and not named.arriving.first and (thorough or not named.incoming.base):
            if self.receive(inbox, named.rank):
                return True
        if thorough or named is None and len(self.mailboxes) < len(self.links) - 1:
            if self.receive(inbox, ANY_SOURCE):
                return True
            if self.polls % 16 == 0:
                self.turn += 1
                moved |= self.receive(inbox, self.turn % len(self.links))
        return moved

    cdef bint has_packet(self, source) except -1:
        """MPI does not say that a call has advanced a transfer, but such a call takes longer."""
        cdef long switches = count_switches() if self.crowded else 0
        cdef double start = now()
        if self.probe(source, PACKET_TAG, self.status):
            return True
        cdef double taken = now() - start
        self.idle_probe = min(self.idle_probe, taken)
        taken -= 2 * self.idle_probe + JITTER
        # On a crowded node, an idle MPI may give its core away.
        if taken > 0 and (not self.crowded or switches == count_switches()):
            self.hidden_work += min(taken, LONGEST_FRAGMENT)
        return False

    cdef bint receive(self, Inbox inbox, source) except -1:
        if not self.has_packet(source):
            return False
        cdef MpiLink link = <MpiLink>self.link(self.status.Get_source())
        link.expect(arena.take(self.status.Get_count(BYTE)), PACKET_TAG)
        self.alert = ALERT_POLLS
        link.take_arrivals(inbox)
        return True

    cdef Block take(self, Py_ssize_t size):
        """Return a block of the window, or None. Rings that were read to their end make room."""
        cdef Lingering oldest
        cdef Py_ssize_t searches = min(self.lingering.length, <Py_ssize_t>RINGS_PER_SEARCH)
        while self.lingering.first != NULL and (<Lingering>self.lingering.first).ring.drained():
            delist(<Lingering>self.lingering.first)
        cdef Block block = self.window.take(size)
        while block is None and searches and self.lingering.first:
            oldest = <Lingering>self.lingering.first
            searches -= 1
            if oldest.ring.drained():
                delist(oldest)
                oldest = None
                block = self.window.take(size)
            else:
                enlist(&self.lingering, oldest)
        return block


@cython.final
@cython.internal
cdef class Lingering(Chained):
    cdef RingWriter ring


@cython.final
@cython.internal
cdef class Arrival(Chained):
    """A posted receive of a packet."""

    cdef object request
    cdef Block packet


@cython.final
@cython.internal
cdef class Posting(Transfer):
    """A packet that MPI has yet to send.

    One that would not fit a posted receive follows its envelope, which asks for a larger one.
    """

    cdef MpiLink link
    cdef Block packet
    cdef object request, rest

    cdef int send_rest(self) except -1:
        if self.link.unsent is self:
            self.rest = self.link.transport.packets.Isend([self.packet, BYTE], self.link.rank, LONG_TAG)
            self.link.unsent = None
        return 0

    cdef bint advance(self) except -1:
        self.send_rest()
        self.done = self.request.Test() and (self.rest is None or self.rest.Test())
        return self.done


@cython.final
@cython.internal
cdef class MpiLink(Link):
    cdef MpiTransport transport
    cdef object rank
    cdef char* segment
    cdef Mailbox outgoing, incoming
    cdef Block mailbox
    cdef Posting leaving, unsent
    cdef size_t reserved
    cdef uint32_t next_out, next_in
    cdef set busy_tags
    cdef int last_tag
    cdef Gauge gauge
    cdef Chain arriving

    cdef bint is_congested(self, size_t size) noexcept:
        return self.outgoing.base and size <= LARGEST_RECORD and is_full(&self.outgoing, size)

    cdef char* reserve(self, size_t size, bint control) except NULL:
        cdef char* room = reserve_record(&self.outgoing, size) if self.outgoing.base else NULL
        self.reserved, self.leaving = size, None
        if room:
            return room
        if self.segment and self.mailbox is None and not control:
            self.make_mailbox()
        cdef Posting leaving = Posting.__new__(Posting)
        leaving.link, leaving.packet = self, arena.take(sizeof(Envelope) + size)
        (<Envelope*>leaving.packet.data)[0] = Envelope(
            leaving.packet.size, self.next_out, 0 if self.mailbox is None else self.mailbox.offset + 1
        )
        self.leaving = leaving
        return leaving.packet.data + sizeof(Envelope)

    cdef int make_mailbox(self) except -1:
        """Make the mailbox, if half the window stays for bodies. An MPI packet announces it."""
        if 2 * (self.transport.mailbox_bytes + MAILBOX_BYTES) <= self.transport.window.size:
            self.mailbox = self.transport.take(MAILBOX_BYTES)
        if self.mailbox is not None:
            self.transport.mailbox_bytes += MAILBOX_BYTES
            clear_mailbox(self.mailbox.data)
        return 0

    cdef Transfer commit(self):
        cdef Posting leaving = self.leaving
        if leaving is None:
            publish_record(&self.outgoing, self.reserved, self.next_out)
            self.next_out += 1
            return None
        self.leaving = None
        cdef Block packet = leaving.packet
        cdef size_t first = sizeof(Envelope) if packet.size > PACKET_LIMIT else packet.size
        if self.unsent is not None:  # long packets must reach MPI in order
            self.unsent.send_rest()
        fence()  # what the packet announces in the window must be visible before it
        leaving.request = self.transport.packets.Isend([packet, first, BYTE], self.rank, PACKET_TAG)
        self.next_out += 1
        self.transport.packets_sent += 1
        if packet.size > PACKET_LIMIT:
            self.unsent = leaving
        if self.mailbox is not None and not self.outgoing.base:
            self.outgoing = open_mailbox(self.mailbox.data)
        return leaving

    cdef bint read_mailbox(self, Inbox inbox) except -1:
        cdef uint32_t size = next_record(&self.incoming, self.next_in)
        if size:
            inbox.deliver(self, self.incoming.base + self.incoming.position + RECORD_HEADER, size)
            self.next_in += 1
            consume_record(&self.incoming, size)
        return size != 0

    cdef int expect(self, Block packet, int tag) except -1:
        # Never Recv: a long packet may need its sender's help, and the sender may be computing.
        if packet is None:
            return 0
        cdef Arrival arrival = Arrival.__new__(Arrival)
        arrival.packet = packet
        arrival.request = self.transport.packets.Irecv([packet, BYTE], self.rank, tag)
        if not self.arriving.first:
            enlist(&self.transport.expecting, self)
        enlist(&self.arriving, arrival, tag == LONG_TAG)
        return 0

    cdef void forget(self, Arrival arrival) noexcept:
        delist(arrival)
        if not self.arriving.first:
            delist(self)

    cdef bint take_arrivals(self, Inbox inbox) except -1:
        cdef bint moved = False
        cdef Arrival arrival
        cdef Envelope* envelope
        while self.arriving.first != NULL and (<Arrival>self.arriving.first).request.Test():
            arrival = <Arrival>self.arriving.first
            envelope = <Envelope*>arrival.packet.data
            if envelope.size > <size_t>arrival.packet.size:
                self.expect(arena.take(envelope.size), LONG_TAG)
            else:
                self.take_packet(inbox, envelope)
            self.forget(arrival)
            moved = True
        return moved

    cdef int take_packet(self, Inbox inbox, Envelope* envelope) except -1:
        fence()
        if envelope.mailbox and not self.incoming.base:
            self.transport.mailboxes.append(self)
            self.incoming = open_mailbox(self.segment + envelope.mailbox - 1)
        while self.next_in != envelope.number:  # those before it are in the mailbox already
            self.read_mailbox(inbox)
        inbox.deliver(self, <char*>(envelope + 1), envelope.size - sizeof(Envelope))
        self.next_in += 1
        self.transport.packets_received += 1
        return 0

    cdef Transfer send_body(self, Cursor body, Mode mode, bint swapped):
        cdef bint direct = (mode == STREAM or mode == EAGER) and body.rest() != NULL
        cdef Transfer transfer = None
        if self.outgoing.base:
            ask_distance(&self.gauge, self.outgoing.base)
        if self.segment and (not direct or swapped or self.ring_beats_mpi(body.remaining, mode)):
            transfer = self.open_ring(body, mode)
        if transfer is not None:
            self.transport.by_window += 1
            return transfer
        self.transport.by_direct += direct
        self.transport.by_chunks += not direct
        return send_chunks(
            self.transport.bodies, self.rank, self.free_tag(), self.busy_tags, body, mode, direct
        )

    cdef bint ring_beats_mpi(self, uint64_t size, Mode mode) noexcept:
        """Two copies through a shared cache, side by side, are faster than the kernel's one."""
        return size < DIRECT_BYTES or (
            size <= NEAR_BYTES and self.gauge.distance < 0 and mode == STREAM
            and not self.transport.crowded
        )

    cdef int free_tag(self) except -1:
        """Bodies are taken in any order, so no two that are under way may share a tag."""
        if len(self.busy_tags) >= self.transport.tags:
            raise LimitError(
                f"this MPI has tags for only {self.transport.tags} large messages that are under "
                "way to one rank; wait for some first"
            )
        while self.last_tag in self.busy_tags:
            self.last_tag = (self.last_tag + 1) % self.transport.tags
        return self.last_tag

    cdef RingWriter open_ring(self, Cursor body, Mode mode):
        cdef uint64_t capacity = ring_capacity(body, mode)
        if capacity > <uint64_t>min(self.transport.window.size, LARGEST_RING) and not streams(mode):
            return None
        cdef Block data = self.transport.take(capacity)
        if data is None and streams(mode) and capacity > RING_BYTES // 16:
            data = self.transport.take(RING_BYTES // 16)
        cdef Block counters = None if data is None else self.transport.take(COUNTER_BYTES)
        if counters is None:
            return None
        cdef Lingering lingering = Lingering.__new__(Lingering)
        cdef RingWriter ring = ring_writer(body, counters, data)
        ring.distant = self.gauge.distance > 0
        ring.ticket.words[0] = 1 + counters.offset
        ring.ticket.words[1], ring.ticket.words[2] = data.offset, data.size
        lingering.ring = ring
        enlist(&self.transport.lingering, lingering)
        return ring

    cdef Transfer receive_body(self, Ticket ticket, Cursor body):
        if self.incoming.base:
            answer_distance(&self.gauge, self.incoming.base)
        if ticket.words[0] == BY_MPI:
            return receive_chunks(
                self.transport.bodies, self.rank, ticket.words[1], ticket.words[2], body
            )
        cdef RingReader ring = RingReader.__new__(RingReader)
        ring.open(
            body, self.segment + ticket.words[0] - 1, self.segment + ticket.words[1], ticket.words[2]
        )
        return ring
