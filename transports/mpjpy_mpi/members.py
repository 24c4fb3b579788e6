"""The ranks of a communicator on the MPI transport."""

from collections.abc import Sequence

from mpi4py import MPI

from mpjpy.comm import Comm, Link
from mpjpy.errors import WrongStateError
from mpjpy_mpi.network import Network, network_for, process_engine


class MpiMembers:
    def __init__(self, network: Network, ranks: Sequence[int], mpi: MPI.Intracomm) -> None:
        self.network, self.ranks, self.mpi = network, ranks, mpi

    def link(self, rank: int) -> Link:
        return self.network.link(self.ranks[rank])


def from_mpi(mpi_comm: MPI.Intracomm) -> Comm:
    """Collective. Return a Comm over the ranks of `mpi_comm`."""
    if not isinstance(mpi_comm, MPI.Intracomm) or not mpi_comm:
        raise ValueError(f"expected an mpi4py intracommunicator that is not null, not {mpi_comm!r}")
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise WrongStateError("MPI is not running: it was never initialized, or is finalized")
    engine = process_engine()
    network, ranks = network_for(mpi_comm, engine)
    context = engine.new_context()
    numbers = mpi_comm.allgather(context.number)
    return Comm._over(engine, context, MpiMembers(network, ranks, mpi_comm), mpi_comm.rank, numbers)
