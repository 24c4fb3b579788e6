# Calls MPI from C without linking it, so that one build serves every MPI.
#
# The functions are those of the library that mpi4py has loaded. Every handle, constant and size comes
# from mpi4py too. mpi_wrappers.h has the calls themselves.
#
# Uses: no other file

cdef extern from "mpi_library.h":
    ctypedef void (*mpj_function)()
    ctypedef struct mpj_status:
        pass
    ctypedef struct mpj_mpi_library:
        mpj_function isend, issend, irecv, recv_init, start, test, wait, cancel
        mpj_function test_cancelled, request_free, iprobe, get_count
        mpj_handle byte
        int any_source, source_field
    mpj_mpi_library mpj_library
    const mpj_mpi mpj_integer_calls, mpj_pointer_calls


cdef mpj_function mpi_function(str name) except NULL:
    return <mpj_function><uintptr_t>function_address(name)


cdef mpj_handle handle_of(value) except *:
    cdef bytes data = mpi_traits.c_value(value)
    cdef mpj_handle handle
    handle.pointer = NULL
    memcpy(&handle, <char*>data, len(data))
    return handle


cdef int load_library() except -1:
    global mpj_library
    if MPI._sizeof(MPI.Status) > sizeof(mpj_status) or MPI._sizeof(MPI.Comm) not in (4, sizeof(void*)):
        raise LimitError(f"{MPI.get_vendor()[0]} has handles or statuses of a size that mpjpy cannot use")
    cdef mpj_mpi_library found = mpj_mpi_library(
        isend=mpi_function("MPI_Isend"), issend=mpi_function("MPI_Issend"), irecv=mpi_function("MPI_Irecv"),
        recv_init=mpi_function("MPI_Recv_init"),
        start=mpi_function("MPI_Start"), test=mpi_function("MPI_Test"), wait=mpi_function("MPI_Wait"),
        cancel=mpi_function("MPI_Cancel"), test_cancelled=mpi_function("MPI_Test_cancelled"),
        request_free=mpi_function("MPI_Request_free"), iprobe=mpi_function("MPI_Iprobe"),
        get_count=mpi_function("MPI_Get_count"),
        byte=handle_of(MPI.BYTE), any_source=MPI.ANY_SOURCE, source_field=mpi_traits.source_field(),
    )
    mpj_library = found
    return 0


cdef inline int check_mpi(int code) except -1:
    """Raise the error that a call through the table has returned, as mpi4py would."""
    if code:
        raise MPI.Exception(code)
    return 0


@cython.final
@cython.internal
cdef class MpiCalls:
    """The table `c` of MPI's calls on the mpi4py communicator `comm`, whose errors must return."""

    cdef mpj_mpi c
    cdef object comm

    def __init__(self, comm):
        if not mpj_library.isend:
            load_library()
        self.c = mpj_integer_calls if MPI._sizeof(comm) == 4 else mpj_pointer_calls
        self.c.comm, self.comm = handle_of(comm), comm

    cdef inline int isend(
        self, const char* data, int size, int rank, int tag, bint synchronous, mpj_handle* request
    ) except -1:
        cdef int code
        with nogil:
            code = self.c.isend(&self.c, data, size, rank, tag, synchronous, request)
        return check_mpi(code)

    cdef inline int irecv(self, char* data, int size, int rank, int tag, mpj_handle* request) except -1:
        cdef int code
        with nogil:
            code = self.c.irecv(&self.c, data, size, rank, tag, request)
        return check_mpi(code)

    cdef inline bint test(self, mpj_handle* request) except -1:
        cdef int code
        cdef c_bool done
        with nogil:
            code = self.c.test(&self.c, request, &done)
        check_mpi(code)
        return done

    cdef int cancel(self, mpj_handle* request) except -1:
        cdef int code
        cdef c_bool cancelled
        with nogil:
            code = self.c.cancel(&self.c, request, &cancelled)
        return check_mpi(code)

    cdef inline int iprobe(self, int rank, int tag, int* size) except -2:
        """Return the source of a message and set its `size`, or return -1. A negative rank is any."""
        cdef int code, source
        with nogil:
            code = self.c.iprobe(&self.c, rank, tag, &source, size)
        check_mpi(code)
        return source
