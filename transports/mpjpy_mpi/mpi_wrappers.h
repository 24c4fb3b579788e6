/* The table of mpi_calls.h for an MPI whose handles have the type HANDLE. They are kept in the MEMBER
   of an mpj_handle, and NAMED gives each function a name of its own. */

#define CALL(function, ...) ((int (*)(__VA_ARGS__))mpj_library.function)

/* The calls that make a request have the same parameters. */
static int NAMED(post)(mpj_function function, const mpj_mpi *mpi, const void *data, int size,
                       int rank, int tag, mpj_handle *request) {
    return ((int (*)(const void *, int, HANDLE, int, int, HANDLE, HANDLE *))function)(
        data, size, mpj_library.byte.MEMBER, rank, tag, mpi->comm.MEMBER, &request->MEMBER);
}

static int NAMED(isend)(const mpj_mpi *mpi, const void *data, int size, int rank, int tag,
                        bool synchronous, mpj_handle *request) {
    mpj_function function = synchronous ? mpj_library.issend : mpj_library.isend;
    return NAMED(post)(function, mpi, data, size, rank, tag, request);
}

static int NAMED(irecv)(const mpj_mpi *mpi, void *data, int size, int rank, int tag,
                        mpj_handle *request) {
    return NAMED(post)(mpj_library.irecv, mpi, data, size, rank, tag, request);
}

static int NAMED(recv_init)(const mpj_mpi *mpi, void *data, int size, int rank, int tag,
                            mpj_handle *request) {
    return NAMED(post)(mpj_library.recv_init, mpi, data, size, rank, tag, request);
}

static int NAMED(start)(const mpj_mpi *mpi, mpj_handle *request) {
    (void)mpi;
    return CALL(start, HANDLE *)(&request->MEMBER);
}

static int NAMED(test)(const mpj_mpi *mpi, mpj_handle *request, bool *done) {
    (void)mpi;
    mpj_status status;
    int flag = 0;
    int error = CALL(test, HANDLE *, int *, void *)(&request->MEMBER, &flag, &status);
    *done = flag;
    return error;
}

static int NAMED(cancel)(const mpj_mpi *mpi, mpj_handle *request, bool *cancelled) {
    (void)mpi;
    mpj_status status = {{0}};
    int flag = 0;
    int error = CALL(cancel, HANDLE *)(&request->MEMBER);
    if (!error) error = CALL(wait, HANDLE *, void *)(&request->MEMBER, &status);
    if (!error) error = CALL(test_cancelled, void *, int *)(&status, &flag);
    *cancelled = flag;
    return error;
}

static int NAMED(request_free)(const mpj_mpi *mpi, mpj_handle *request) {
    (void)mpi;
    return CALL(request_free, HANDLE *)(&request->MEMBER);
}

static int NAMED(iprobe)(const mpj_mpi *mpi, int rank, int tag, int *source, int *size) {
    mpj_status status;
    int found = 0;
    int error = CALL(iprobe, int, int, HANDLE, int *, void *)(
        rank < 0 ? mpj_library.any_source : rank, tag, mpi->comm.MEMBER, &found, &status);
    *source = -1;
    if (error || !found) return error;
    *source = status.fields[mpj_library.source_field];
    return CALL(get_count, void *, HANDLE, int *)(&status, mpj_library.byte.MEMBER, size);
}

const mpj_mpi NAMED(calls) = {
    .isend = NAMED(isend),
    .irecv = NAMED(irecv),
    .recv_init = NAMED(recv_init),
    .start = NAMED(start),
    .test = NAMED(test),
    .cancel = NAMED(cancel),
    .request_free = NAMED(request_free),
    .iprobe = NAMED(iprobe),
};
