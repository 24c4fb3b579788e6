# The shared memory of a node, in which each rank has one segment. A rank allocates its eager queues
# and FIFOs in its own segment, and its peers read them there.
#
# The words of a FIFO's descriptor are 1 + the offset of its counters, the offset of its data, and its size.
#
# Uses: no other file

cdef enum:
    FIFOS_PER_SEARCH = 8  # bounds the time of one allocation when many FIFOs are open


@cython.final
@cython.internal
cdef class OpenFifo(ListNode):
    """A list entry that keeps a FIFO's memory allocated until the receiver has read all of it."""

    cdef FifoWriter fifo


@cython.final
cdef class SharedSegments:
    """The segments of all ranks of this node, and the allocator of this rank's segment.

    The array `memory` holds the segments, of `size` bytes each. `node_ranks` maps each rank of the
    node to the position of its segment.
    """

    cdef object memory
    cdef dict node_ranks
    cdef Arena arena
    cdef char* start
    cdef char* own
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t backed_bytes  # the part of this rank's segment that has physical pages
    cdef Py_ssize_t eager_queue_bytes
    cdef int dev_zero
    cdef LinkedList open_fifos

    def __init__(self, memory, dict node_ranks, int rank, Py_ssize_t size):
        self.memory, self.node_ranks, self.size = memory, node_ranks, size
        # `ctypes` runs Python code, which must not happen later, under the engine's lock.
        self.start = <char*><uintptr_t>memory.ctypes.data
        self.own = self.segment_of(rank)
        self.arena = Arena.over(PyMemoryView_FromMemory(self.own, size, PyBUF_WRITE))
        self.dev_zero = open_file("/dev/zero", O_RDONLY | O_CLOEXEC)

    cdef char* segment_of(self, int rank) except? NULL:
        """Return the address of the segment of `rank`, or NULL if that rank is on another node."""
        if rank not in self.node_ranks:
            return NULL
        return self.start + <Py_ssize_t>self.node_ranks[rank] * self.size

    cdef Block take_free(self, Py_ssize_t size):
        """Return a block that has physical pages, or None if the segment or /dev/shm is full."""
        cdef Block block = self.arena.try_take(size)
        cdef Py_ssize_t filled
        # If /dev/shm is full, our own first write to a page raises SIGBUS. The kernel's write, in
        # `read`, only makes that call fail.
        while block is not None and self.backed_bytes < block.offset + size:
            filled = read(
                self.dev_zero, self.own + self.backed_bytes, block.offset + size - self.backed_bytes
            )
            if filled <= 0:
                return None
            self.backed_bytes += filled
        return block

    cdef Block take(self, Py_ssize_t size):
        """Like `take_free`, but make room by freeing FIFOs that have been read to their end."""
        cdef OpenFifo oldest
        cdef Py_ssize_t searches = min(self.open_fifos.length, <Py_ssize_t>FIFOS_PER_SEARCH)
        while self.open_fifos.first != NULL and (<OpenFifo>self.open_fifos.first).fifo.drained():
            list_remove(<OpenFifo>self.open_fifos.first)
        cdef Block block = self.take_free(size)
        while block is None and searches and self.open_fifos.first:
            oldest = <OpenFifo>self.open_fifos.first
            searches -= 1
            if oldest.fifo.drained():
                list_remove(oldest)
                oldest = None  # the last reference, which holds the FIFO's memory
                block = self.take_free(size)
            else:
                list_add(&self.open_fifos, oldest)
        return block

    cdef Block take_for_eager_queue(self, Py_ssize_t size):
        """Like `take`. An eager queue is never freed, so all of them may use only half the segment."""
        if 2 * (self.eager_queue_bytes + size) > self.size:
            return None
        cdef Block block = self.take(size)
        if block is not None:
            self.eager_queue_bytes += size
        return block

    cdef FifoWriter open_fifo(self, Endpoint endpoint, Cursor payload, SendMode mode):
        """Return the writing end of a new FIFO for `payload`, or None if there is no room."""
        cdef uint64_t capacity = fifo_capacity(payload, mode)
        if capacity > <uint64_t>min(self.size, LARGEST_FIFO) and not is_pipelined(mode):
            return None
        cdef FifoWriter oldest = (<OpenFifo>self.open_fifos.first).fifo if self.open_fifos.first else None
        # A time step sends the same sizes again, and the allocator takes as long as copying several KiB.
        if oldest is not None and oldest.capacity == capacity and oldest.drained():
            list_remove(<OpenFifo>self.open_fifos.first)
            return self.open_fifo_in(endpoint, payload, oldest.counter_memory, oldest.data_memory)
        oldest = None
        cdef Block data = self.take(capacity)
        if data is None and is_pipelined(mode) and capacity > FIFO_BYTES // 16:
            data = self.take(FIFO_BYTES // 16)
        cdef Block counters = None if data is None else self.take(COUNTER_BYTES)
        return None if counters is None else self.open_fifo_in(endpoint, payload, counters, data)

    cdef FifoWriter open_fifo_in(self, Endpoint endpoint, Cursor payload, Block counters, Block data):
        cdef OpenFifo entry = OpenFifo.__new__(OpenFifo)
        cdef FifoWriter fifo = fifo_writer(endpoint, payload, counters, data)
        fifo.descriptor.words[0] = 1 + counters.offset
        fifo.descriptor.words[1], fifo.descriptor.words[2] = data.offset, data.size
        entry.fifo = fifo
        list_add(&self.open_fifos, entry)
        return fifo


cdef inline bint describes_fifo(RendezvousDescriptor descriptor) noexcept:
    return descriptor.words[0] != 0


cdef FifoReader read_fifo(
    Endpoint endpoint, char* segment, RendezvousDescriptor descriptor, Cursor payload, bint allow_zero_copy
):
    """Return the reading end of the FIFO that a peer has opened in its `segment`."""
    cdef FifoReader fifo = FifoReader.__new__(FifoReader)
    fifo.endpoint, fifo.allow_zero_copy = endpoint, allow_zero_copy
    fifo.attach(
        payload, segment + descriptor.words[0] - 1, segment + descriptor.words[1], descriptor.words[2]
    )
    return fifo
