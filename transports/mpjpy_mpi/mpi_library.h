/* What mpi.h and the linker would say about the MPI that mpi4py has loaded. */
#ifndef MPJ_MPI_LIBRARY_H
#define MPJ_MPI_LIBRARY_H

#include <stddef.h>

#include "mpjpy/engine/mpi_calls.h"

/* Room for the MPI_Status of any MPI. The largest known has 32 bytes. */
typedef union {
    int fields[32];
    max_align_t alignment;
} mpj_status;

/* The types of MPI's functions depend on its type of handle, so they are cast at each call. */
typedef void (*mpj_function)(void);

typedef struct {
    mpj_function isend, issend, irecv, recv_init, start, test, wait, cancel;
    mpj_function test_cancelled, request_free, iprobe, get_count;
    mpj_handle byte;
    int any_source;
    int source_field; /* the index of MPI_SOURCE in a status's fields */
} mpj_mpi_library;

/* It is filled in once, before the first call through any table. */
extern mpj_mpi_library mpj_library;

/* The table for each type of handle, without its communicator. */
extern const mpj_mpi mpj_integer_calls, mpj_pointer_calls;

#endif
