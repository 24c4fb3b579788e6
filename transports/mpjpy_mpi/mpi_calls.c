/* Compiles the calls of mpi_wrappers.h once for each type of handle. */
#include "mpi_library.h"

mpj_mpi_library mpj_library;

#define HANDLE int32_t
#define MEMBER integer
#define NAMED(name) mpj_integer_##name
#include "mpi_wrappers.h"

#undef HANDLE
#undef MEMBER
#undef NAMED

#define HANDLE void *
#define MEMBER pointer
#define NAMED(name) mpj_pointer_##name
#include "mpi_wrappers.h"
