# The transport inside one process: from a rank to itself, and between ranks that are threads.
#
# Uses: payload_cursors.pxi, transport.pxi, fifo.pxi

# When a rank sends to itself, one core works both ends, and this much stays in that core's cache.
cdef uint64_t SELF_FIFO_BYTES = 1 << 16
cdef Py_ssize_t LOCAL_ROUTE_BYTES = 1 << 24


@cython.final
cdef class LocalTransport(Transport):
    """One rank's queue of messages from its own process. A rank that sleeps waits on this queue.

    Where ranks are threads, `ends` has the LocalTransport of each, and an identity starts with an
    index into that list.
    """

    def __init__(self, identity, bint oversubscribed=False):
        self.identity, self.oversubscribed = identity, oversubscribed
        self.endpoints, self.messages, self.ends = {}, deque(), []
        eventcount_init(&self.wakeups)

    cpdef Endpoint endpoint(self, LocalTransport other):
        """Return the endpoint of the rank that owns `other`."""
        cdef LocalEndpoint endpoint = self.endpoints.get(other)
        if endpoint is None:
            endpoint = LocalEndpoint.__new__(LocalEndpoint)
            endpoint.identity, endpoint.origin, endpoint.target = other.identity, self, other
            endpoint.writers, endpoint.direct_route_bytes = {}, LOCAL_ROUTE_BYTES
            set_initial_credits(endpoint, len(self.ends))
            endpoint = self.endpoints.setdefault(other, endpoint)
        return endpoint

    cpdef Endpoint find(self, identity):
        if self.ends:
            return self.endpoint(self.ends[identity[0]])
        return self.endpoint(self) if identity == self.identity else None

    cdef bint poll(self, MessageHandler handler, Endpoint awaited, bint thorough) except -1:
        if not self.was_woken:
            return False
        if not self.messages:
            self.was_woken = False
            return True
        origin, message = self.messages[0]
        handler.deliver(self.endpoint(origin), <bytes>message, len(<bytes>message))
        self.messages.popleft()
        return True

    cpdef void wake(self) noexcept:
        self.was_woken = True
        if self.sleepers:
            eventcount_signal(&self.wakeups)

    cdef void sleep(self, double timeout) noexcept:
        """Sleep until `wake` is called, but for at most `timeout` seconds."""
        cdef uint32_t seen = self.wakeups.count
        if not self.was_woken:
            self.sleepers += 1
            with nogil:
                eventcount_wait(&self.wakeups, seen, timeout)
            self.sleepers -= 1


@cython.final
@cython.internal
cdef class LocalEndpoint(Endpoint):
    """The connection from `origin` to `target`.

    `writers` has the FIFOs, and the memory of direct routes, that have no reader yet.
    """

    cdef LocalTransport origin, target
    cdef bytes reserved
    cdef dict writers
    cdef uint64_t last_key

    cdef char* reserve(self, size_t size, bint control) except NULL:
        self.reserved = PyBytes_FromStringAndSize(NULL, size)
        return PyBytes_AS_STRING(self.reserved)

    cdef Transfer commit(self):
        self.target.messages.append((self.origin, self.reserved))
        self.reserved = None
        self.target.wake()
        return None

    cdef Transfer send_payload(self, Cursor cursor, SendMode mode, bint swapped, size_t credit):
        cdef LocalFifoTransfer transfer = LocalFifoTransfer.__new__(LocalFifoTransfer)
        if not is_pipelined(mode) and cursor.remaining > LARGEST_FIFO:  # its counters have 32 bits
            detach(cursor)
            mode = PIPELINED
        cdef uint64_t capacity = fifo_capacity(cursor, mode)
        if self.origin is self.target and is_pipelined(mode) and not cursor.grain:
            capacity = min(capacity, SELF_FIFO_BYTES)
        transfer.fifo = fifo_writer(self, cursor, arena.take(COUNTER_BYTES), arena.take(capacity))
        self.last_key += 1
        transfer.endpoint, transfer.cursor, transfer.key = self, cursor, self.last_key
        transfer.descriptor.words[0] = self.last_key
        self.writers[transfer.key] = transfer.fifo
        return transfer

    cdef Transfer receive_payload(self, RendezvousDescriptor descriptor, Cursor cursor, bint allow_zero_copy):
        cdef LocalFifoTransfer transfer = LocalFifoTransfer.__new__(LocalFifoTransfer)
        cdef Fifo reader = FifoReader.__new__(FifoReader)
        cdef LocalEndpoint sender = <LocalEndpoint>self.target.endpoint(self.origin)
        cdef Fifo writer = sender.writers.pop(descriptor.words[0])
        reader.counter_memory, reader.data_memory = writer.counter_memory, writer.data_memory
        reader.attach(cursor, writer.counters, writer.data, writer.capacity)
        transfer.fifo, transfer.endpoint = reader, self
        return transfer

    cdef Block share_memory(self, Py_ssize_t size, uint64_t* place):
        cdef Block block = arena.try_take(size)
        if block is not None:
            place[0] = self.last_key = self.last_key + 1
            self.writers[self.last_key] = block
        return block

    cdef object find_memory(self, uint64_t place, uint64_t size, char** address):
        cdef Block block = (<LocalEndpoint>self.target.endpoint(self.origin)).writers.pop(place)
        address[0] = block.data
        return block

    cdef void wake_peer(self) noexcept:
        self.target.wake()


@cython.final
@cython.internal
cdef class LocalFifoTransfer(Transfer):
    """One end of a FIFO, which wakes the rank at the other end whenever it has moved."""

    cdef Fifo fifo
    cdef LocalEndpoint endpoint
    cdef object key

    cdef bint advance(self) except -1:
        if not self.fifo.advance():
            return False
        self.done = self.fifo.done
        self.endpoint.target.wake()
        return True

    cdef void cancel_send(self) noexcept:
        del self.endpoint.writers[self.key]
