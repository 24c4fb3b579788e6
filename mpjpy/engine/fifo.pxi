# A shared-memory FIFO: a circular buffer that one rank packs a rendezvous payload into while
# another rank unpacks from it.
#
# Each payload has a FIFO of its own, which the sender starts to fill before the receive is posted.
# Two counters, in different cache lines, say how many bytes were written and how many were read.
#
# A writer that stops waiting for the reader sends the rest as a second payload, and leaves that payload's
# descriptor beside its counter. The reader counts the descriptor as one more byte.
#
# Uses: transport.pxi

cdef enum:
    # Offsets among the counters. A processor may fetch two adjacent cache lines together.
    WRITE_COUNTER = 0
    HAS_SUCCESSOR = 4
    SUCCESSOR = 8
    READ_COUNTER = 128
    SMALLEST_PIECE = 1 << 13
    LARGEST_PIECE = 1 << 16


cdef uint64_t fifo_capacity(Cursor cursor, SendMode mode) noexcept:
    """Return the size of the FIFO for a payload: all of it, or few enough bytes to stay in cache."""
    return min(cursor.remaining, <uint64_t>FIFO_BYTES) if is_pipelined(mode) else cursor.remaining


cdef class Fifo(Transfer):
    """One end of a FIFO. It updates its counter after each `piece` of so many bytes."""

    cdef void attach(self, Cursor cursor, char* counters, char* data, size_t capacity) noexcept:
        self.cursor, self.counters, self.data, self.capacity = cursor, counters, data, capacity
        self.piece = SMALLEST_PIECE
        while self.piece < LARGEST_PIECE and self.piece * 64 <= cursor.remaining:
            self.piece *= 2


cdef inline size_t next_piece(Fifo fifo, size_t available) noexcept:
    """Return how many bytes to move now. A transpose is fast only in whole `grain`s, so it waits for one."""
    cdef uint64_t wanted = min(fifo.cursor.remaining, <uint64_t>(fifo.capacity - fifo.position))
    cdef uint64_t grain = min(fifo.cursor.grain, <uint64_t>fifo.capacity // 2)
    if available < min(wanted, grain):
        return 0
    return min(wanted, <uint64_t>available, max(<uint64_t>fifo.piece, grain))


cdef inline void publish(Fifo fifo, char* counter, size_t size) noexcept:
    fifo.moved += size
    release(counter, fifo.moved)
    fifo.position = (fifo.position + size) % fifo.capacity
    if not fifo.cursor.remaining:
        fifo.done, fifo.cursor = True, None


@cython.final
cdef class FifoWriter(Fifo):
    """The sender's end of a FIFO."""

    cdef void cancel_send(self) noexcept:
        self.done, self.cursor = True, None

    cdef bint buffer_rest(self, Endpoint endpoint) except -1:
        cdef uint64_t size = self.cursor.remaining
        self.successor = endpoint.send_payload(self.cursor, BUFFERED, False, 0)
        self.successor.descriptor.size = size
        memcpy(self.counters + SUCCESSOR, &self.successor.descriptor, sizeof(RendezvousDescriptor))
        release(self.counters + HAS_SUCCESSOR, 1)
        self.moved += 1
        self.done, self.cursor = True, None
        return True

    cdef bint advance(self) except -1:
        cdef size_t size, total = 0, room = 0
        while not self.done and total < self.capacity:
            size = next_piece(self, room)
            if size < self.piece:
                room = self.capacity - <uint32_t>(self.moved - acquire(self.counters + READ_COUNTER))
                size = next_piece(self, room)
                if not size:
                    break
            self.cursor.pack_for_other_core(self.data + self.position, size, &self.endpoint.fifo_stores)
            publish(self, self.counters + WRITE_COUNTER, size)
            total += size
            room -= size
        return total > 0 or self.done

    cdef bint drained(self) noexcept:
        """Tell whether the reader has finished with the memory."""
        return self.done and acquire(self.counters + READ_COUNTER) == self.moved


cdef FifoWriter fifo_writer(Endpoint endpoint, Cursor cursor, Block counters, Block data):
    cdef FifoWriter fifo = FifoWriter.__new__(FifoWriter)
    fifo.endpoint, fifo.counter_memory, fifo.data_memory = endpoint, counters, data
    fifo.attach(cursor, counters.data, data.data, data.size)
    release(fifo.counters + WRITE_COUNTER, 0)
    release(fifo.counters + HAS_SUCCESSOR, 0)
    release(fifo.counters + READ_COUNTER, 0)
    return fifo


@cython.final
cdef class FifoReader(Fifo):
    """The receiver's end of a FIFO. `allow_zero_copy` is for receiving its successor."""

    cdef bint advance(self) except -1:
        cdef size_t size, available, total = 0
        cdef bint is_last
        while not self.done and total < self.capacity:
            is_last = acquire(self.counters + HAS_SUCCESSOR)
            available = <uint32_t>(acquire(self.counters + WRITE_COUNTER) - self.moved)
            size = min(available, self.capacity - self.position) if is_last else next_piece(self, available)
            if not size:
                if is_last:
                    open_successor(self)
                break
            self.cursor.unpack_from(self.data + self.position, size)
            publish(self, self.counters + READ_COUNTER, size)
            total += size
        return total > 0 or self.done


cdef int open_successor(FifoReader fifo) except -1:
    cdef RendezvousDescriptor descriptor
    memcpy(&descriptor, fifo.counters + SUCCESSOR, sizeof(RendezvousDescriptor))
    fifo.successor = fifo.endpoint.receive_payload(descriptor, fifo.cursor, fifo.allow_zero_copy)
    release(fifo.counters + READ_COUNTER, fifo.moved + 1)
    fifo.done, fifo.cursor = True, None
    return 0
