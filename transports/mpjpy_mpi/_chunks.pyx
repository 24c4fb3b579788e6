"""Bodies that travel as MPI messages of one size: straight from the user's memory, or packed.

Sends are synchronous, so a body stays with its sender until the receiver asks for it.
"""

cimport cython
from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport uint64_t

from mpjpy.comm._transport cimport STREAM, Mode, Transfer
from mpjpy.kernels._cursor cimport Cursor
from mpjpy.memory._arena cimport Arena, Block

from mpi4py import MPI

from mpjpy.memory.arenas import message_arena

cdef enum:
    DIRECT_CHUNK = 1 << 23  # a receiver that has to unpack holds two of these
    PACKED_CHUNK = 1 << 19
    SMALLEST_CHUNK = 1 << 18
    BYTES_IN_FLIGHT = 1 << 21

cdef Arena arena = message_arena
cdef object BYTE = MPI.BYTE


cdef list bytes_at(char* data, size_t size):
    return [PyMemoryView_FromMemory(data, size, PyBUF_WRITE), BYTE]


@cython.internal
cdef class Chunks(Transfer):
    cdef object comm
    cdef int peer, tag
    cdef size_t chunk
    cdef Cursor body
    cdef uint64_t unposted
    cdef list flight  # (request, the block that it uses or None), oldest first
    cdef Py_ssize_t landed

    cdef void open(self, comm, int peer, int tag, size_t chunk, Cursor body) noexcept:
        self.comm, self.peer, self.tag, self.chunk = comm, peer, tag, chunk
        self.body, self.unposted, self.flight = body, body.remaining, []

    cdef bint has_room(self) noexcept:
        return self.unposted and (
            <size_t>(len(self.flight) - self.landed) < max(<size_t>2, BYTES_IN_FLIGHT // self.chunk)
        )

    cdef int post_in_place(self, call) except -1:
        """Post everything on the body's own memory, which `body` keeps alive."""
        cdef char* data = self.body.rest()
        cdef size_t size
        while self.unposted:
            size = min(self.unposted, <uint64_t>self.chunk)
            self.flight.append((call(bytes_at(data, size), self.peer, self.tag), None))
            data += size
            self.unposted -= size
        return 0

    cdef int post(self, call, Block block) except -1:
        self.flight.append((call([block, BYTE], self.peer, self.tag), block))
        self.unposted -= block.size
        return 0

    cdef Block next_block(self):
        return arena.take(min(self.unposted, <uint64_t>self.chunk))

    cdef tuple land(self):
        """Return the oldest entry of `flight` if it is complete, or else None."""
        if self.landed == len(self.flight) or not (<tuple>self.flight[self.landed])[0].Test():
            return None
        entry, self.flight[self.landed] = self.flight[self.landed], None
        self.landed += 1
        return entry

    cdef void conclude(self) noexcept:
        if not self.unposted and self.landed == len(self.flight):
            self.done, self.body = True, None


@cython.final
@cython.internal
cdef class Sender(Chunks):
    cdef bint direct, bounded
    cdef set busy_tags

    cdef bint advance(self) except -1:
        cdef bint moved = False
        cdef Block block
        if self.direct and self.unposted:
            self.post_in_place(self.comm.Issend)
            return True
        while self.has_room() or self.unposted and not self.bounded:
            block = self.next_block()
            self.body.pack_to(block.data, block.size)
            self.post(self.comm.Issend, block)
            self.land()
            moved = True
        while self.land() is not None:
            moved = True
        self.conclude()
        if self.done:
            self.busy_tags.remove(self.tag)
        return moved


@cython.final
@cython.internal
cdef class Receiver(Chunks):
    cdef bint advance(self) except -1:
        cdef bint moved = self.has_room()
        cdef Block block
        if self.unposted == self.body.remaining and self.body.rest():
            self.post_in_place(self.comm.Irecv)
        while self.has_room():
            self.post(self.comm.Irecv, self.next_block())
        entry = self.land()
        if entry is not None:
            block = entry[1]
            if block is not None:
                self.body.unpack_from(block.data, block.size)
            self.conclude()
        return moved or entry is not None


cdef Transfer send_chunks(
    object comm, int peer, int tag, set busy_tags, Cursor body, Mode mode, bint direct
):
    """`tag` stays in `busy_tags` until the receiver has matched the whole body."""
    cdef Sender sender = Sender.__new__(Sender)
    cdef size_t chunk = SMALLEST_CHUNK
    while chunk < PACKED_CHUNK and chunk * 4 < body.remaining or chunk < body.grain:
        chunk *= 2
    sender.open(comm, peer, tag, DIRECT_CHUNK if direct else chunk, body)
    sender.direct, sender.bounded, sender.busy_tags = direct, mode == STREAM, busy_tags
    busy_tags.add(tag)
    sender.ticket.words[1], sender.ticket.words[2] = tag, sender.chunk
    return sender


cdef Transfer receive_chunks(object comm, int peer, int tag, size_t chunk, Cursor body):
    cdef Receiver receiver = Receiver.__new__(Receiver)
    receiver.open(comm, peer, tag, chunk, body)
    return receiver


@cython.final
@cython.internal
cdef class Posted(Transfer):
    cdef list requests
    cdef object memory

    cdef bint advance(self) except -1:
        self.done = complete(self.requests)
        return self.done


cdef bint complete(list requests) except -1:
    while requests and requests[-1].Test():
        requests.pop()
    return not requests


cdef Transfer posted(list requests, object memory):
    """Return a transfer that keeps `memory` until `requests` are complete, or None if they are."""
    if complete(requests):
        return None
    cdef Posted transfer = Posted.__new__(Posted)
    transfer.requests, transfer.memory = requests, memory
    return transfer
