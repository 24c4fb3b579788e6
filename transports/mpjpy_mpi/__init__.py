"""mpjpy's transport over MPI. Importing it starts MPI. Private: use `mpjpy.world`."""

from mpjpy_mpi.launchers import check_before_start

check_before_start()

from mpjpy_mpi.members import from_mpi, world  # noqa: E402

__all__ = ["from_mpi", "world"]
