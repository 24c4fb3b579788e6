"""mpjpy's transport over MPI. Importing it starts MPI. Private: use `mpjpy.world`."""

from mpjpy_mpi.members import from_mpi, world

__all__ = ["from_mpi", "world"]
