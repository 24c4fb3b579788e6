"""Links inside one process: from a rank to itself, and between ranks that are threads."""

cimport cython
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from libc.stdint cimport uint64_t

from mpjpy.comm._ring cimport (
    COUNTER_BYTES, LARGEST_RING, Ring, RingReader, RingWriter, ring_capacity,
)
from mpjpy.comm._transport cimport STREAM, Inbox, Link, Mode, Ticket, Transfer, Transport
from mpjpy.kernels._cursor cimport Cursor, clamped
from mpjpy.memory._arena cimport Arena, Block

from collections import deque
from queue import Empty, SimpleQueue

from mpjpy.memory.arenas import message_arena

cdef Arena arena = message_arena
cdef uint64_t OWN_RING_BYTES = 1 << 16  # one core works both ends, so they stay in its own cache


@cython.final
cdef class LocalTransport(Transport):
    """A rank's end of the links in its process. The rank sleeps on it, and a packet wakes it."""

    def __init__(self, identity, bint crowded=False):
        self.identity, self.crowded = identity, crowded
        self.links, self.packets, self.bell = {}, deque(), SimpleQueue()

    cpdef Link link(self, LocalTransport other):
        """Return the link to the rank that owns `other`."""
        cdef LocalLink link = self.links.get(other)
        if link is None:
            link = LocalLink.__new__(LocalLink)
            link.identity, link.origin, link.target, link.bodies = other.identity, self, other, {}
            link = self.links.setdefault(other, link)
        return link

    cdef bint poll(self, Inbox inbox, Link awaited, bint thorough) except -1:
        if not self.rung:
            return False
        if not self.packets:
            self.rung = False
            return True
        origin, packet = self.packets.popleft()
        inbox.deliver(self.link(origin), <bytes>packet, len(<bytes>packet))
        return True

    cpdef int wake(self) except -1:
        self.rung = True
        while self.sleepers:
            self.sleepers -= 1
            self.bell.put(None)
        return 0

    cdef int doze(self, double seconds) except -1:
        if not self.rung:
            self.sleepers += 1
            try:
                self.bell.get(True, seconds)
            except Empty:
                self.sleepers = max(self.sleepers - 1, 0)
        return 0


@cython.final
@cython.internal
cdef class LocalLink(Link):
    cdef LocalTransport origin, target
    cdef bytes packet
    cdef dict bodies
    cdef uint64_t last_body

    cdef char* reserve(self, size_t size, bint control) except NULL:
        self.packet = PyBytes_FromStringAndSize(NULL, size)
        return PyBytes_AS_STRING(self.packet)

    cdef Transfer commit(self):
        self.target.packets.append((self.origin, self.packet))
        self.packet = None
        self.target.wake()
        return None

    cdef Transfer send_body(self, Cursor body, Mode mode, bint swapped):
        cdef Ringing transfer
        cdef Block whole
        if mode != STREAM and body.remaining > LARGEST_RING:
            # Too long for the ring's counters: pack it now, and stream from the copy.
            whole = arena.take(clamped(body.remaining))
            body.pack_to(whole.data, whole.size)
            body, mode = Cursor(), STREAM
            body.add_memory(whole, whole.data, whole.size)
        capacity = ring_capacity(body, mode)
        if self.origin is self.target and mode == STREAM and not body.grain:
            capacity = min(capacity, OWN_RING_BYTES)
        memory = (arena.take(COUNTER_BYTES), arena.take(capacity))
        transfer = self.over(RingWriter.__new__(RingWriter), body, memory)
        (<RingWriter>transfer.ring).reset()
        self.last_body += 1
        transfer.ticket.words[0] = self.last_body
        self.bodies[self.last_body] = memory
        return transfer

    cdef Transfer receive_body(self, Ticket ticket, Cursor body):
        memory = (<LocalLink>self.target.link(self.origin)).bodies.pop(ticket.words[0])
        return self.over(RingReader.__new__(RingReader), body, memory)

    cdef Ringing over(self, Ring ring, Cursor body, tuple memory):
        cdef Ringing transfer = Ringing.__new__(Ringing)
        cdef Block counters = memory[0], data = memory[1]
        ring.open(body, memory, counters.data, data.data, data.size)
        transfer.ring, transfer.target = ring, self.target
        return transfer


@cython.final
@cython.internal
cdef class Ringing(Transfer):
    """One end of a ring, which wakes the other whenever it has moved."""

    cdef Ring ring
    cdef LocalTransport target

    cdef bint advance(self) except -1:
        if not self.ring.advance():
            return False
        self.done = self.ring.done
        self.target.wake()
        return True
