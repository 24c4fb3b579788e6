/* MPI's point-to-point calls for C code that has neither mpi.h nor the GIL.

   The MPI transport fills in one of these tables for each of its communicators. All messages are
   MPI_BYTE, and every call returns MPI's error code, which is 0 for success.

   Release the GIL around these calls. Another thread may hold MPI's own lock while it waits for the
   GIL, to run a reduction that is written in Python. */
#ifndef MPJ_MPI_CALLS_H
#define MPJ_MPI_CALLS_H

#include <stdbool.h>
#include <stdint.h>

/* Room for a handle of any MPI. MPICH's are integers, and the others' are pointers. */
typedef union {
    int32_t integer;
    void *pointer;
} mpj_handle;

typedef struct mpj_mpi mpj_mpi;
struct mpj_mpi {
    /* MPI_Isend, or MPI_Issend if `synchronous`. */
    int (*isend)(const mpj_mpi *, const void *data, int size, int rank, int tag, bool synchronous,
                 mpj_handle *request);
    int (*irecv)(const mpj_mpi *, void *data, int size, int rank, int tag, mpj_handle *request);
    int (*recv_init)(const mpj_mpi *, void *data, int size, int rank, int tag, mpj_handle *request);
    int (*start)(const mpj_mpi *, mpj_handle *request);
    int (*test)(const mpj_mpi *, mpj_handle *request, bool *done);
    /* MPI_Cancel and MPI_Wait for an active receive. It may have got its message all the same. */
    int (*cancel)(const mpj_mpi *, mpj_handle *request, bool *cancelled);
    int (*request_free)(const mpj_mpi *, mpj_handle *request);
    /* MPI_Iprobe. A negative `rank` is MPI_ANY_SOURCE. `source` is -1 if there is no message. */
    int (*iprobe)(const mpj_mpi *, int rank, int tag, int *source, int *size);
    mpj_handle comm;
};

#endif
