"""The links of an MPI communicator, and the choice of a route for each message.

Packets go through a mailbox in the shared window, and as MPI messages where there is none or it
is full. They are numbered, so the two ways cannot overtake each other.
"""

cimport cython
from libc.stdint cimport uint32_t, uint64_t

from mpjpy.comm._ring cimport (
    COUNTER_BYTES, LARGEST_RING, RING_BYTES, RingReader, RingWriter, ring_capacity,
)
from mpjpy.comm._transport cimport (
    SNAPSHOT, STREAM, Inbox, Link, Mode, Ticket, Transfer, Transport, fence,
)
from mpjpy.kernels._cursor cimport Cursor
from mpjpy.memory._arena cimport Arena, Block
from mpjpy_mpi._chunks cimport posted, receive_chunks, send_chunks
from mpjpy_mpi._distance cimport Gauge, answer_distance, ask_distance
from mpjpy_mpi._mailbox cimport (
    LARGEST_RECORD, MAILBOX_BYTES, RECORD_HEADER, Mailbox, consume_record, is_full, next_record,
    open_mailbox, publish_record, reserve_record,
)
from mpjpy_mpi._window cimport Window

from collections import deque

from mpi4py import MPI

from mpjpy.errors import LimitError, WrongStateError
from mpjpy.memory.arenas import message_arena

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

cdef struct Envelope:
    # The start of a packet that is an MPI message.
    uint64_t size
    uint32_t number
    uint32_t mailbox  # 1 + its offset in the sender's segment, or 0


cdef Arena arena = message_arena
cdef object BYTE = MPI.BYTE, ANY_SOURCE = MPI.ANY_SOURCE


@cython.final
cdef class MpiTransport(Transport):
    """`packets` and `bodies` are private duplicates of one communicator."""

    cdef object packets, bodies, probe, status, identities, lingering
    cdef Window window
    cdef list links, mailboxes, unfinished
    cdef int tags
    cdef bint closed
    cdef unsigned polls, turn
    cdef int alert
    cdef Py_ssize_t mailbox_bytes
    cdef readonly uint64_t packets_received
    cdef readonly dict routes

    def __init__(self, packets, bodies, Window window, identities, int tags, bint crowded):
        self.packets, self.bodies, self.window = packets, bodies, window
        self.identities, self.tags, self.crowded = identities, tags, crowded
        self.probe, self.status = packets.Iprobe, MPI.Status()
        self.links, self.mailboxes, self.unfinished = [None] * len(identities), [], []
        self.lingering = deque()
        self.routes = {"direct": 0, "window": 0, "chunked": 0}

    cpdef Link link(self, int rank):
        cdef MpiLink link = self.links[rank]
        if link is None:
            link = MpiLink.__new__(MpiLink)
            link.transport, link.rank, link.identity = self, rank, self.identities[rank]
            link.arriving, link.busy_tags = [], set()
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
        self.closed = True
        for link in self.unfinished:
            for request, _ in (<MpiLink>link).arriving:
                request.Cancel()
                request.Wait()

    def packets_sent(self):
        """Return how many packets went to each rank as MPI messages."""
        return [0 if link is None else (<MpiLink>link).packets_sent for link in self.links]

    cdef bint poll(self, Inbox inbox, Link awaited, bint thorough) except -1:
        cdef bint moved = False
        cdef MpiLink named = None
        cdef Py_ssize_t i
        if self.closed:
            raise WrongStateError("MPI is finalized, so this request will never complete")
        for i in range(len(self.mailboxes)):
            moved |= (<MpiLink>self.mailboxes[i]).read_mailbox(inbox)
        self.polls += 1
        if type(awaited) is MpiLink and (<MpiLink>awaited).transport is self:
            named = awaited
        if self.polls % POLLS_PER_PROBE == 0 or self.alert:
            self.alert -= self.alert > 0
            thorough = True
        elif moved:
            return True
        if named is not None and not named.segment:
            if not named.arriving and len(self.unfinished) < POSTED_RECEIVES:
                named.expect(PACKET_LIMIT, PACKET_TAG)
            if named.arriving and not thorough:
                return named.take_arrivals(inbox)
        for link in self.unfinished[:] if self.unfinished else ():
            if (<MpiLink>link).take_arrivals(inbox):
                return True
        # Wildcard probes alone can miss a message on some networks, so sources are named too.
        if named is not None and not named.arriving and (thorough or not named.incoming.base):
            if self.receive(inbox, named.rank):
                return True
        if thorough or named is None and len(self.mailboxes) < len(self.links) - 1:
            if self.receive(inbox, ANY_SOURCE):
                return True
            if self.polls % 16 == 0:
                self.turn += 1
                moved |= self.receive(inbox, self.turn % len(self.links))
        return moved

    cdef bint receive(self, Inbox inbox, source) except -1:
        if not self.probe(source, PACKET_TAG, self.status):
            return False
        cdef MpiLink link = <MpiLink>self.link(self.status.Get_source())
        link.expect(self.status.Get_count(BYTE), PACKET_TAG)
        self.alert = ALERT_POLLS
        link.take_arrivals(inbox)
        return True

    cdef Block take(self, Py_ssize_t size):
        """Return a block of the window, or None. Rings that were read to their end make room."""
        while self.lingering and (<RingWriter>self.lingering[0]).drained():
            self.lingering.popleft()
        cdef Block block = self.window.take(size)
        cdef int i
        if block is None:
            for i in range(min(len(self.lingering), 64)):
                self.lingering.rotate(-1)
                if (<RingWriter>self.lingering[0]).drained():
                    self.lingering.popleft()
            block = self.window.take(size)
        return block


@cython.final
@cython.internal
cdef class MpiLink(Link):
    cdef MpiTransport transport
    cdef object rank
    cdef char* segment
    cdef Mailbox outgoing, incoming
    cdef Block mailbox, packet
    cdef size_t reserved
    cdef uint32_t next_out, next_in
    cdef set busy_tags
    cdef int last_tag
    cdef Gauge gauge
    cdef list arriving
    cdef uint64_t packets_sent

    cdef bint is_congested(self, size_t size) noexcept:
        return self.outgoing.base and size <= LARGEST_RECORD and is_full(&self.outgoing, size)

    cdef char* reserve(self, size_t size, bint control) except NULL:
        cdef char* room = reserve_record(&self.outgoing, size) if self.outgoing.base else NULL
        self.reserved = size
        if room:
            return room
        if self.segment and self.mailbox is None and not control:
            self.open_mailbox()
        self.packet = arena.take(sizeof(Envelope) + size)
        (<Envelope*>self.packet.data)[0] = Envelope(
            self.packet.size, self.next_out, 0 if self.mailbox is None else self.mailbox.offset + 1
        )
        return self.packet.data + sizeof(Envelope)

    cdef int open_mailbox(self) except -1:
        """Make the mailbox, if half the window stays for bodies. An MPI packet announces it."""
        if 2 * (self.transport.mailbox_bytes + MAILBOX_BYTES) <= self.transport.window.size:
            self.mailbox = self.transport.take(MAILBOX_BYTES)
        if self.mailbox is not None:
            self.transport.mailbox_bytes += MAILBOX_BYTES
            self.outgoing = open_mailbox(self.mailbox.data, True)
        return 0

    cdef Transfer commit(self):
        cdef Block packet = self.packet
        self.next_out += 1
        if packet is None:
            publish_record(&self.outgoing, self.reserved, self.next_out - 1)
            return None
        self.packet = None
        self.packets_sent += 1
        fence()  # what the packet announces in the window must be visible before it
        send = self.transport.packets.Isend
        if packet.size <= PACKET_LIMIT:
            return posted([send([packet, BYTE], self.rank, PACKET_TAG)], packet)
        # It would not fit a posted receive, so its envelope goes ahead to ask for a larger one.
        return posted([
            send([packet, sizeof(Envelope), BYTE], self.rank, PACKET_TAG),
            send([packet, BYTE], self.rank, LONG_TAG),
        ], packet)

    cdef bint read_mailbox(self, Inbox inbox) except -1:
        cdef uint32_t size = next_record(&self.incoming, self.next_in)
        if size:
            self.next_in += 1
            try:
                inbox.deliver(self, self.incoming.base + self.incoming.position + RECORD_HEADER, size)
            finally:
                consume_record(&self.incoming, size)
        return size != 0

    cdef int expect(self, Py_ssize_t size, tag) except -1:
        # Never Recv: a long packet may need its sender's help, and the sender may be computing.
        cdef Block block = arena.take(size)
        request = self.transport.packets.Irecv([block, BYTE], self.rank, tag)
        if not self.arriving:
            self.transport.unfinished.append(self)
        self.arriving.insert(len(self.arriving) if tag == PACKET_TAG else 0, (request, block))
        return 0

    cdef bint take_arrivals(self, Inbox inbox) except -1:
        cdef bint moved = False
        cdef Block packet
        while self.arriving and (<tuple>self.arriving[0])[0].Test():
            packet = self.arriving.pop(0)[1]
            if not self.arriving:
                self.transport.unfinished.remove(self)
            if (<Envelope*>packet.data).size > <size_t>packet.size:
                self.expect((<Envelope*>packet.data).size, LONG_TAG)
            else:
                self.take_packet(inbox, <Envelope*>packet.data)
            moved = True
        return moved

    cdef int take_packet(self, Inbox inbox, Envelope* envelope) except -1:
        self.transport.packets_received += 1
        fence()
        if envelope.mailbox and not self.incoming.base:
            self.incoming = open_mailbox(self.segment + envelope.mailbox - 1, False)
            self.transport.mailboxes.append(self)
        while self.next_in != envelope.number:  # those before it are in the mailbox already
            self.read_mailbox(inbox)
        self.next_in += 1
        return inbox.deliver(self, <char*>(envelope + 1), envelope.size - sizeof(Envelope))

    cdef Transfer send_body(self, Cursor body, Mode mode, bint swapped):
        cdef bint direct = mode != SNAPSHOT and body.rest() != NULL
        cdef Transfer transfer = None
        if self.outgoing.base:
            ask_distance(&self.gauge, self.outgoing.base)
        if self.segment and (not direct or swapped or self.ring_beats_mpi(body.remaining, mode)):
            transfer = self.open_ring(body, mode)
        route = "window" if transfer is not None else "direct" if direct else "chunked"
        self.transport.routes[route] += 1
        if transfer is None:
            transfer = send_chunks(
                self.transport.bodies, self.rank, self.free_tag(), self.busy_tags, body, mode, direct
            )
        return transfer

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
        if capacity > <uint64_t>min(self.transport.window.size, LARGEST_RING) and mode != STREAM:
            return None
        cdef Block data = self.transport.take(capacity)
        if data is None and mode == STREAM and capacity > RING_BYTES // 16:
            data = self.transport.take(RING_BYTES // 16)
        cdef Block counters = None if data is None else self.transport.take(COUNTER_BYTES)
        if counters is None:
            return None
        cdef RingWriter ring = RingWriter.__new__(RingWriter)
        ring.open(body, (counters, data), counters.data, data.data, data.size)
        ring.reset()
        ring.distant = self.gauge.distance > 0
        ring.ticket.words[0] = 1 + counters.offset
        ring.ticket.words[1], ring.ticket.words[2] = data.offset, data.size
        self.transport.lingering.append(ring)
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
            body, None, self.segment + ticket.words[0] - 1, self.segment + ticket.words[1],
            ticket.words[2],
        )
        return ring
