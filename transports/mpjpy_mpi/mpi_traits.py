"""What the transport must know about the MPI library."""

import ctypes

from mpi4py import MPI


def fragment_bytes() -> int:
    """Return a message size that this MPI sends over TCP by its own eager protocol.

    Linux sends such a message in one or two TCP segments of 64 KiB.
    """
    return 64_000 if MPI.get_vendor()[0] == "Open MPI" else 128_000


def c_value(value: MPI.Comm | MPI.Datatype | MPI.Status) -> bytes:
    """Return the bytes of the C handle or struct in an mpi4py object."""
    return ctypes.string_at(MPI._addressof(value), MPI._sizeof(value))


def source_field() -> int:
    """Return the position of MPI_SOURCE in an MPI_Status that is read as an array of ints."""
    status, marker = MPI.Status(), 0x5A5A5A
    status.Set_source(marker)
    return memoryview(c_value(status)).cast("i").tolist().index(marker)
