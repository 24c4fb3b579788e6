# Bodies that travel as MPI messages of one size: straight from the user's memory, or packed.
#
# Sends are synchronous, so a body stays with its sender until the receiver asks for it.

cdef enum:
    DIRECT_CHUNK = 1 << 23  # a receiver that has to unpack holds two of these
    PACKED_CHUNK = 1 << 19
    SMALLEST_CHUNK = 1 << 18
    BYTES_IN_FLIGHT = 1 << 21


@cython.internal
cdef class Chunks(Transfer):
    """Chunk i lies at place `i % len(requests)` of `data`: the body itself, or `staging`."""

    cdef object call, peer, tag
    cdef size_t chunk
    cdef uint64_t size
    cdef char* data
    cdef Block staging
    cdef list requests
    cdef Py_ssize_t count, posted, landed

    cdef int open(self, call, peer, tag, size_t chunk, Cursor body, bint in_place) except -1:
        self.call, self.peer, self.tag, self.chunk = call, peer, tag, chunk
        self.body, self.size = body, body.remaining
        self.count = (self.size + chunk - 1) // chunk
        cdef Py_ssize_t places = self.count
        if in_place:
            self.data = body.rest()
        else:
            places = min(places, max(2, <Py_ssize_t>(BYTES_IN_FLIGHT // chunk)))
            self.staging = arena.take(min(self.size, <uint64_t>places * chunk))
            self.data = self.staging.data
        self.requests = [None] * places
        return 0

    cdef inline char* place(self, Py_ssize_t number) noexcept:
        return self.data + number % len(self.requests) * self.chunk

    cdef inline size_t length(self, Py_ssize_t number) noexcept:
        return min(self.size - <uint64_t>number * self.chunk, <uint64_t>self.chunk)

    cdef inline bint has_room(self) noexcept:
        return self.posted < min(self.count, self.landed + len(self.requests))

    cdef int post(self) except -1:
        memory = PyMemoryView_FromMemory(self.place(self.posted), self.length(self.posted), PyBUF_WRITE)
        self.requests[self.posted % len(self.requests)] = self.call([memory, BYTE], self.peer, self.tag)
        self.posted += 1
        return 0

    cdef inline bint oldest_is_through(self) except -1:
        return self.landed < self.posted and self.requests[self.landed % len(self.requests)].Test()


@cython.final
@cython.internal
cdef class Sender(Chunks):
    cdef set busy_tags
    cdef Py_ssize_t packed

    cdef bint advance(self) except -1:
        cdef Py_ssize_t before = self.posted + self.landed, turns = len(self.requests)
        while turns and self.has_room():
            if self.staging is not None and self.packed == self.posted:
                self.body.pack_to(self.place(self.posted), self.length(self.posted))
                self.packed += 1
            self.post()
            if self.staging is not None:  # MPI may send this chunk while the next is packed
                self.landed += self.oldest_is_through()
            turns -= 1
        while self.oldest_is_through():
            self.landed += 1
        if self.landed == self.count:
            self.withdraw()
        return self.done or self.posted + self.landed > before

    cdef void withdraw(self) noexcept:
        self.done = True
        self.busy_tags.discard(self.tag)


@cython.final
@cython.internal
cdef class Receiver(Chunks):
    cdef bint advance(self) except -1:
        cdef bint moved = self.has_room()
        while self.has_room():
            self.post()
        if not self.oldest_is_through():
            return moved
        if self.staging is not None:
            self.body.unpack_from(self.place(self.landed), self.length(self.landed))
        self.landed += 1
        self.done = self.landed == self.count
        return True


cdef Transfer send_chunks(comm, peer, tag, set busy_tags, Cursor body, Mode mode, bint direct):
    """`tag` stays in `busy_tags` until the receiver has matched the whole body."""
    cdef Sender sender = Sender.__new__(Sender)
    cdef size_t chunk = SMALLEST_CHUNK
    while chunk < PACKED_CHUNK and chunk * 4 < body.remaining or chunk < body.grain:
        chunk *= 2
    if body.rest() and mode != DETACHABLE:
        chunk = DIRECT_CHUNK
    if not direct and not streams(mode):
        detach(body)
    sender.lends = direct or not streams(mode)
    sender.open(comm.Issend, peer, tag, chunk, body, sender.lends)
    sender.busy_tags, sender.ticket.words[1], sender.ticket.words[2] = busy_tags, tag, chunk
    busy_tags.add(tag)
    return sender


cdef Transfer receive_chunks(comm, peer, tag, size_t chunk, Cursor body):
    cdef Receiver receiver = Receiver.__new__(Receiver)
    receiver.open(comm.Irecv, peer, tag, chunk, body, body.rest() != NULL)
    return receiver
