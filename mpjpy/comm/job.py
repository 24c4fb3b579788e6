"""The communicator of the whole job."""

import functools

from mpjpy.comm.communicator import Comm


@functools.cache
def world() -> Comm:
    """Return the Comm of every rank of the job; it has size 1 when started without a launcher."""
    from mpi4py import MPI

    return Comm.from_mpi(MPI.COMM_WORLD)
