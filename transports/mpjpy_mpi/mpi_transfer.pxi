# The base of the transfers that consist of several MPI messages.
#
# Uses: mpi_calls.pxi


@cython.internal
cdef class MpiTransfer(Transfer):
    """A series of MPI messages to or from `rank`. Of their `requests`, so many are `posted` and `completed`.

    The requests are tested in their order.
    """

    cdef MpiCalls mpi
    cdef int rank
    cdef mpj_handle* requests
    cdef Py_ssize_t posted, completed

    def __dealloc__(self):
        PyMem_Free(self.requests)

    cdef int allocate_requests(self, MpiCalls mpi, int rank, size_t count) except -1:
        self.mpi, self.rank, self.needs_polling = mpi, rank, True
        self.requests = <mpj_handle*>PyMem_Malloc(count * sizeof(mpj_handle))
        if not self.requests:
            raise MemoryError()
        return 0

    @cython.final
    cdef inline int post_send(self, const char* data, size_t size, int tag, bint synchronous) except -1:
        self.mpi.isend(data, size, self.rank, tag, synchronous, &self.requests[self.posted])
        self.posted += 1
        return 0

    @cython.final
    cdef inline int post_receive(self, char* data, size_t size, int tag) except -1:
        self.mpi.irecv(data, size, self.rank, tag, &self.requests[self.posted])
        self.posted += 1
        return 0

    @cython.final
    cdef inline bint test_oldest(self) except -1:
        return self.completed < self.posted and self.mpi.test(&self.requests[self.completed])
