"""mpjpy's transport over MPI. Importing it starts MPI. Private: use `mpjpy.world`."""

from mpjpy_mpi.children import disconnect_children, refuse_child
from mpjpy_mpi.initializing import start_mpi
from mpjpy_mpi.launchers import check_before_start, check_lone_rank, missing_mpi

refuse_child()
check_before_start()

try:
    start_mpi()
except (ImportError, RuntimeError) as error:  # mpi4py's wheels raise the latter
    raise missing_mpi(error) from error

from mpi4py import MPI  # noqa: E402

from mpjpy_mpi.communicators import from_mpi, of, world  # noqa: E402

if MPI.Is_initialized():
    if MPI.COMM_WORLD.size == 1:
        check_lone_rank(MPI.get_vendor()[0])
    disconnect_children()

__all__ = ["from_mpi", "of", "world"]
