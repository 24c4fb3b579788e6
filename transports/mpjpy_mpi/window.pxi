# This rank's segment of the MPI-3 shared window, and the way to its neighbours' segments.

ALIGNMENT = 4096


@cython.final
cdef class Window:
    """`win` has `size` + ALIGNMENT bytes on each rank; `node_ranks` maps ranks to its ranks."""

    cdef readonly object win
    cdef dict node_ranks
    cdef Arena arena
    cdef char* base
    cdef readonly Py_ssize_t size
    cdef Py_ssize_t committed
    cdef int zeros

    def __init__(self, win, dict node_ranks, int rank, Py_ssize_t size):
        self.win, self.node_ranks, self.size = win, node_ranks, size
        self.base = self.segment(rank)
        self.arena = Arena.over(PyMemoryView_FromMemory(self.base, size, PyBUF_WRITE))
        self.zeros = open_file("/dev/zero", O_RDONLY | O_CLOEXEC)

    cdef Block take(self, Py_ssize_t size):
        """Return a block that is backed by memory, or None if the window or /dev/shm is full."""
        cdef Block block = self.arena.try_take(size)
        cdef Py_ssize_t filled
        # The first touch of a page is a SIGBUS if /dev/shm has no room, but only a failed call
        # when the kernel does the touching.
        while block is not None and self.committed < block.offset + size:
            filled = read(self.zeros, self.base + self.committed, block.offset + size - self.committed)
            if filled <= 0:
                return None
            self.committed += filled
        return block

    cdef char* segment(self, int rank) except? NULL:
        """Return where the segment of `rank` lies in this process, or NULL if on another node."""
        if rank not in self.node_ranks:
            return NULL
        address = self.win.Shared_query(self.node_ranks[rank])[0].address
        return <char*><uintptr_t>(address + -address % ALIGNMENT)
