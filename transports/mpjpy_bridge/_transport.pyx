"""The engine's side of the bridge. Its endpoints talk to the I/O thread through two queues.

A rendezvous payload travels in chunks, and the I/O thread sends a chunk only when the receiver has
given a credit for it. These credits count chunks, and are separate from the engine's, which count bytes.
"""

cimport cython
from cpython.buffer cimport PyBUF_SIMPLE, PyBuffer_Release, PyObject_GetBuffer
from libc.stdint cimport uint64_t
from posix.unistd cimport write

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.engine._engine cimport (
    Endpoint, MessageHandler, RendezvousDescriptor, SendMode, Transfer, Transport, is_pipelined,
)
from mpjpy.kernels._kernels cimport Cursor, clamped

from collections import deque

from mpjpy.arena import message_arena

# The kinds of message that pass through the queues.
EAGER, CHUNK, CREDITS = range(3)

cdef enum:
    EAGER_LIMIT = 1 << 16
    CHUNK_BYTES = 1 << 18
    INITIAL_CREDITS = 32
    STAGED_CHUNKS = 8

cdef Arena arena = message_arena


@cython.final
cdef class BridgeTransport(Transport):
    """The transport to the ranks of other jobs. _transport.pyi describes the items of its queues.

    It writes a byte to the pipe `wake_fd` for each item that it puts into `outgoing`.
    """

    cdef readonly object outgoing, incoming
    cdef dict endpoints
    cdef int wake_fd

    def __init__(self, int wake_fd):
        self.outgoing, self.incoming, self.endpoints, self.wake_fd = deque(), deque(), {}, wake_fd

    def endpoint(self, int rank, identity):
        cdef BridgeEndpoint endpoint = BridgeEndpoint.__new__(BridgeEndpoint)
        endpoint.transport, endpoint.rank, endpoint.identity = self, rank, identity
        endpoint.arrived_chunks = {}
        endpoint.eager_limit = EAGER_LIMIT
        endpoint.wakes_receiver = True
        return self.endpoints.setdefault(rank, endpoint)

    cpdef Endpoint find(self, identity):
        for endpoint in self.endpoints.values():
            if endpoint.identity == identity:
                return endpoint
        return None

    cpdef int post(self, item) except -1:
        self.outgoing.append(item)
        return write(self.wake_fd, b"!", 1) > 0  # if the pipe is full, the I/O thread is awake already

    cdef bint poll(self, MessageHandler handler, Endpoint awaited, bint thorough) except -1:
        cdef Py_buffer message
        if not self.incoming:
            return False
        pop = self.incoming.popleft  # first, so that nothing can fail after the delivery
        rank, kind, payload_number, data = self.incoming[0]
        cdef BridgeEndpoint endpoint = self.endpoints[rank]
        if kind is None:
            handler.endpoint_lost(endpoint)
            endpoint.lost = data
        elif kind == CHUNK:
            endpoint.arrived_chunks[payload_number].append(data)
        else:
            PyObject_GetBuffer(data, &message, PyBUF_SIMPLE)
            try:
                handler.deliver(endpoint, <const char*>message.buf, message.len)
            finally:
                PyBuffer_Release(&message)
        pop()
        return True


@cython.final
@cython.internal
cdef class BridgeEndpoint(Endpoint):
    """The connection to one rank of another job."""

    cdef BridgeTransport transport
    cdef object rank
    cdef Block reserved
    cdef bint reserved_is_control
    cdef uint64_t payloads_sent
    cdef dict arrived_chunks  # a queue for the number of each payload that is being received

    cdef char* reserve(self, size_t size, bint control) except NULL:
        self.reserved, self.reserved_is_control = arena.take(size), control
        return self.reserved.data

    cdef Transfer commit(self):
        # A send completes only when ZeroMQ has the message. After that the program may hold the GIL,
        # which would stop the I/O thread.
        cdef BridgeSend send = None
        if not self.reserved_is_control:
            send = BridgeSend.__new__(BridgeSend)
            send.endpoint, send.queued = self, 1
        self.transport.post((self.rank, EAGER, 0, 0, self.reserved, send))
        self.reserved = None
        return send

    cdef Transfer send_payload(self, Cursor payload, SendMode mode, bint swapped, size_t credit):
        cdef BridgeSend send = BridgeSend.__new__(BridgeSend)
        cdef uint64_t capacity = STAGED_CHUNKS * CHUNK_BYTES if is_pipelined(mode) else payload.remaining
        send.staging = arena.take(clamped(min(capacity, payload.remaining)))
        self.payloads_sent += 1
        send.endpoint, send.cursor, send.size = self, payload, payload.remaining
        send.descriptor.words[0] = self.payloads_sent
        return send

    cdef Transfer receive_payload(
        self, RendezvousDescriptor descriptor, Cursor payload, bint allow_zero_copy
    ):
        cdef BridgeReceive receive = BridgeReceive.__new__(BridgeReceive)
        receive.endpoint, receive.cursor, receive.payload_number = self, payload, descriptor.words[0]
        receive.credits_due = INITIAL_CREDITS
        receive.chunks_without_credit = (payload.remaining + CHUNK_BYTES - 1) // CHUNK_BYTES
        receive.chunks = self.arrived_chunks[receive.payload_number] = deque()
        return receive


@cython.final
cdef class BridgeSend(Transfer):
    """The send of a payload of `size` bytes, or of an eager message, for which `size` is 0.

    `staging` is a circular buffer of chunks. The I/O thread sends them in order, and ZeroMQ gets a
    copy, so a chunk's place is free as soon as it no longer counts as `queued`.
    """

    cdef BridgeEndpoint endpoint
    cdef Block staging
    cdef uint64_t size, packed, posted  # bytes
    cdef public Py_ssize_t queued

    cdef bint advance(self) except -1:
        cdef uint64_t before = self.posted, capacity = self.staging.size if self.size else 0
        cdef Py_ssize_t length, start
        self.failed = self.endpoint.lost is not None and (self.queued or self.posted < self.size)
        while self.packed < self.size and not self.failed and (
            capacity == self.size or self.packed - self.posted + self.queued * CHUNK_BYTES < capacity
        ):
            length = min(self.size - self.packed, <uint64_t>CHUNK_BYTES)
            self.cursor.pack_to(self.staging.data + self.packed % capacity, length)
            self.packed += length
        while self.posted < self.packed and not self.failed:
            start, length = self.posted % capacity, min(self.size - self.posted, <uint64_t>CHUNK_BYTES)
            chunk = memoryview(self.staging)[start:start + length]
            payload_number = self.descriptor.words[0]
            self.endpoint.transport.post((self.endpoint.rank, CHUNK, payload_number, 0, chunk, self))
            self.queued += 1
            self.posted += length
        self.done = self.failed or not self.queued and self.posted == self.size
        return self.done or self.posted > before


@cython.final
@cython.internal
cdef class BridgeReceive(Transfer):
    """The receive of a payload. It gives the sender a new credit for each chunk that it has unpacked."""

    cdef BridgeEndpoint endpoint
    cdef object payload_number, chunks
    cdef uint64_t chunks_without_credit, credits_due

    cdef bint advance(self) except -1:
        cdef Py_buffer chunk
        cdef bint moved = bool(self.chunks)
        pop = self.chunks.popleft
        while self.chunks:
            PyObject_GetBuffer(self.chunks[0], &chunk, PyBUF_SIMPLE)
            self.cursor.unpack_from(<const char*>chunk.buf, min(<uint64_t>chunk.len, self.cursor.remaining))
            PyBuffer_Release(&chunk)
            pop()
            self.credits_due += 1
        cdef uint64_t count = min(self.credits_due, self.chunks_without_credit)
        if count:
            self.endpoint.transport.post((self.endpoint.rank, CREDITS, self.payload_number, count, b"", None))
            self.chunks_without_credit, self.credits_due = self.chunks_without_credit - count, 0
        self.failed = self.cursor.remaining and self.endpoint.lost is not None
        self.done = self.failed or not self.cursor.remaining
        if self.done:
            del self.endpoint.arrived_chunks[self.payload_number]
        return moved or self.done
