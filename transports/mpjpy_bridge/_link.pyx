"""The engine's side of the bridge: links that trade with the courier through two queues.

A body travels in chunks, and the courier sends one only when the receiver has granted it.
"""

cimport cython
from libc.stdint cimport uint64_t
from posix.unistd cimport write

from mpjpy.comm._transport cimport STREAM, Inbox, Link, Mode, Ticket, Transfer, Transport
from mpjpy.kernels._cursor cimport Cursor
from mpjpy.memory._arena cimport Arena, Block

from collections import deque

from mpjpy.memory.arenas import message_arena

PACKET, CHUNK, GRANT = range(3)

cdef enum:
    INLINE_BYTES = 1 << 16
    CHUNK_BYTES = 1 << 18
    CHUNKS_GRANTED = 32
    CHUNKS_QUEUED = 8

cdef Arena arena = message_arena


@cython.final
cdef class BridgeTransport(Transport):
    """`outbox` takes (rank, kind, body, count, data, flow), and a byte to `rope` announces it.

    `inbox` gives (rank, kind, body, data); the kind None says that the rank is lost, and why.
    """

    cdef readonly object outbox, inbox
    cdef dict links
    cdef int rope

    def __init__(self, int rope):
        self.outbox, self.inbox, self.links, self.rope = deque(), deque(), {}, rope

    def link(self, int rank, identity):
        cdef BridgeLink link = BridgeLink.__new__(BridgeLink)
        link.transport, link.rank, link.identity, link.arriving = self, rank, identity, {}
        link.packed_inline = link.contiguous_inline = INLINE_BYTES
        link.wakes = True
        return self.links.setdefault(rank, link)

    cpdef int post(self, item) except -1:
        self.outbox.append(item)
        return write(self.rope, b"!", 1) > 0  # a full pipe has woken the courier already

    cdef bint poll(self, Inbox inbox, Link awaited, bint thorough) except -1:
        cdef const unsigned char[::1] packet
        if not self.inbox:
            return False
        rank, kind, body, data = self.inbox.popleft()
        cdef BridgeLink link = self.links[rank]
        if kind is None:
            link.lost = data
            inbox.lose(link)
        elif kind == CHUNK:
            link.arriving[body].append(data)
        else:
            packet = data
            inbox.deliver(link, <const char*>&packet[0], len(packet))
        return True


@cython.final
@cython.internal
cdef class BridgeLink(Link):
    cdef BridgeTransport transport
    cdef object rank
    cdef Block packet
    cdef bint control
    cdef uint64_t bodies
    cdef dict arriving

    cdef char* reserve(self, size_t size, bint control) except NULL:
        self.packet, self.control = arena.take(size), control
        return self.packet.data

    cdef Transfer commit(self):
        # A send ends only when ZeroMQ has the packet, since the program may then keep the GIL.
        cdef Outflow flow = None
        if not self.control:
            flow = Outflow.__new__(Outflow)
            flow.link, flow.body, flow.queued = self, Cursor(), 1
        self.transport.post((self.rank, PACKET, 0, 0, self.packet, flow))
        self.packet = None
        return flow

    cdef Transfer send_body(self, Cursor body, Mode mode, bint swapped):
        cdef Outflow flow = Outflow.__new__(Outflow)
        self.bodies += 1
        flow.link, flow.body, flow.bounded = self, body, mode == STREAM
        flow.ticket.words[0] = self.bodies
        return flow

    cdef Transfer receive_body(self, Ticket ticket, Cursor body):
        cdef Inflow flow = Inflow.__new__(Inflow)
        flow.link, flow.body, flow.ticket = self, body, ticket
        flow.ungranted = (body.remaining + CHUNK_BYTES - 1) // CHUNK_BYTES
        flow.chunks = self.arriving[ticket.words[0]] = deque()
        flow.grant(CHUNKS_GRANTED)
        return flow


@cython.final
@cython.internal
cdef class Outflow(Transfer):
    cdef BridgeLink link
    cdef Cursor body
    cdef bint bounded
    cdef public Py_ssize_t queued  # chunks, or the packet, that the courier holds back

    cdef bint advance(self) except -1:
        cdef Block chunk
        cdef bint moved = False
        self.failed = self.link.lost is not None and (self.queued or self.body.remaining)
        while self.body.remaining and not (self.failed or self.bounded and self.queued >= CHUNKS_QUEUED):
            chunk = arena.take(min(self.body.remaining, <uint64_t>CHUNK_BYTES))
            self.body.pack_to(chunk.data, chunk.size)
            self.queued += 1
            self.link.transport.post((self.link.rank, CHUNK, self.ticket.words[0], 0, chunk, self))
            moved = True
        self.done = self.failed or not (self.queued or self.body.remaining)
        return moved or self.done


@cython.final
@cython.internal
cdef class Inflow(Transfer):
    cdef BridgeLink link
    cdef Cursor body
    cdef object chunks
    cdef uint64_t ungranted

    cdef int grant(self, uint64_t count) except -1:
        count = min(count, self.ungranted)
        self.ungranted -= count
        if count:
            self.link.transport.post((self.link.rank, GRANT, self.ticket.words[0], count, b"", None))
        return 0

    cdef bint advance(self) except -1:
        cdef const unsigned char[::1] chunk
        cdef uint64_t taken = 0
        while self.chunks:
            chunk = self.chunks.popleft()
            self.body.unpack_from(<const char*>&chunk[0], min(<uint64_t>len(chunk), self.body.remaining))
            taken += 1
        self.grant(taken)
        self.failed = self.body.remaining and self.link.lost is not None
        self.done = self.failed or not self.body.remaining
        if self.done:
            del self.link.arriving[self.ticket.words[0]]
        return taken or self.done
