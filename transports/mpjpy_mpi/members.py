"""The ranks of a communicator on the MPI transport."""

from collections.abc import Sequence
from typing import Final

from mpi4py import MPI

from mpjpy import settings
from mpjpy.comm import Call, Comm, Link, connect, wait_until
from mpjpy.errors import WrongStateError
from mpjpy_mpi.guards import abort_on_exception
from mpjpy_mpi.launchers import check_lone_rank
from mpjpy_mpi.mover import MpiMover
from mpjpy_mpi.network import Network, network_for, private_copy, process_engine


class MpiMembers:
    """`mpi` is for the user's own calls, and the mover has a private copy of it."""

    byteorder: Final = "="

    def __init__(
        self,
        network: Network,
        ranks: Sequence[int],
        mpi: MPI.Intracomm,
        private: MPI.Intracomm,
        owns_mpi: bool,
    ) -> None:
        self.network, self.ranks, self.mpi, self.mover = network, ranks, mpi, MpiMover(private)
        self.owns_mpi = owns_mpi

    def link(self, rank: int) -> Link:
        return self.network.link(self.ranks[rank])

    def subset(self, call: Call, ranks: Sequence[int] | None) -> "MpiMembers | None":
        parent = self.mover.comm
        if ranks == list(range(parent.size)):
            private = self._copy(call, parent)
        else:
            # MPI has no nonblocking split, but every rank is known to be in this call.
            color, key = (
                (MPI.UNDEFINED, 0) if ranks is None else (ranks[0], ranks.index(parent.rank))
            )
            private = MPI.Intracomm(parent.Split(color, key))
        if ranks is None:
            return None
        chosen = [self.ranks[rank] for rank in ranks]
        return MpiMembers(self.network, chosen, self._copy(call, private), private, True)

    def _copy(self, call: Call, comm: MPI.Intracomm) -> MPI.Intracomm:
        copy, request = comm.Idup()
        self.mover.finish(call, request, copy)
        return copy

    def free(self) -> None:
        if not MPI.Is_finalized() and not self.mover.stuck:
            self.mover.comm.Free()
            if self.owns_mpi and self.mpi:
                self.mpi.Free()


def _check_running() -> None:
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise WrongStateError("MPI is not running: it was never initialized, or is finalized")
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE and not MPI.Is_thread_main():
        raise WrongStateError(
            "only MPI's main thread may make a Comm, since MPI was started below the thread level "
            '"multiple"; see mpi4py.rc.thread_level'
        )


def from_mpi(mpi_comm: MPI.Intracomm) -> Comm:
    """Collective. Return a Comm over the ranks of `mpi_comm`."""
    if not isinstance(mpi_comm, MPI.Intracomm) or not mpi_comm:
        raise ValueError(f"expected an mpi4py intracommunicator that is not null, not {mpi_comm!r}")
    _check_running()
    engine = process_engine()
    # The calls below block, and a rank may need this one's requests to advance to get here.
    wait_until(engine, mpi_comm.Ibarrier().Test)
    network, ranks = network_for(mpi_comm, engine)
    members = MpiMembers(network, ranks, mpi_comm, private_copy(mpi_comm), False)
    context = engine.new_context()
    numbers = members.mover.comm.allgather(context.number)
    return connect(engine, context, members, mpi_comm.rank, numbers)


def world() -> Comm:
    """Collective. Return a Comm over the whole job."""
    _check_running()
    if MPI.COMM_WORLD.size == 1:
        check_lone_rank(MPI.get_vendor()[0])
    if settings.ABORT:
        abort_on_exception()
    return from_mpi(MPI.COMM_WORLD)
