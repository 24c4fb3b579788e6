"""Makes a Comm over an MPI communicator, and tells it how to reach its ranks."""

import functools
from collections.abc import Callable, Sequence

from mpi4py import MPI

from mpjpy import settings
from mpjpy.comm import Comm, connect, is_closed
from mpjpy.engine import Context, Endpoint, wait_until
from mpjpy.errors import LimitError, WrongStateError
from mpjpy_mpi.aborts import abort_on_exception
from mpjpy_mpi.forks import check_not_forked, is_forked
from mpjpy_mpi.launchers import check_lone_rank
from mpjpy_mpi.network import Network, covering_network, new_network, process_engine
from mpjpy_mpi.slow_arrivals import reporting_long_wait

NAME_PREFIX = "mpjpy-"
"""With a number that is the same on all its ranks, this names the `mpi` of a derived Comm."""
_keyval: list[int] = []
_dropped: list[MPI.Intracomm | MPI.Group] = []
"""The MPI communicators of garbage-collected Comms. A finalizer may run on any thread, so it
leaves them here, to be freed when the next communicator is made."""
_spares: list["OwnedMpi"] = []
"""The MPI communicator of the last Comm that was closed, if the program has never used it."""
_NULL = MPI.Intracomm()


def _endpoint(network: Network, ranks: Sequence[int], rank: int) -> Endpoint:
    return network.endpoint(ranks[rank])


class PrivateMpi:
    """The communicator for MPI's own collectives. mpjpy.comm.members has the interface."""

    byte = MPI.BYTE

    def __init__(self, network: Network, ranks: Sequence[int]) -> None:
        self._network, self._ranks = network, ranks
        self._group: MPI.Group | None = None
        self.mpi: MPI.Intracomm | None = None

    def maker(self, number: int) -> Callable[[], MPI.Intracomm]:
        network = self._network
        self._group = self._group or network.group.Incl(list(self._ranks))
        return functools.partial(network.parent.Create_group, self._group, number % network.tags)

    def free(self) -> None:
        for made in self._group, self.mpi:
            if made and not MPI.Is_finalized():
                made.Free()

    def __del__(self, dropped: list[MPI.Intracomm | MPI.Group] = _dropped) -> None:
        dropped.extend(filter(None, (self._group, self.mpi)))


class OwnedMpi:
    """An MPI communicator that mpjpy has made and must free.

    Making one takes longer than all the rest of a `dup`, so it may outlive its Comm as a spare.
    """

    def __init__(self, network: Network, ranks: list[int], number: int) -> None:
        self.mpi, self.was_used = _NULL, False
        self.network, self.ranks = network, ranks
        self.name = number * len(network.nodes) + ranks[0]  # that rank never reuses a number
        self.mpi = network.communicator(ranks, number)
        self.mpi.Set_name(f"{NAME_PREFIX}{self.name}")

    def reuse(self, parent: "MpiMembers", ranks: Sequence[int]) -> "MpiMembers | None":
        if self.ranks == [parent.ranks[rank] for rank in ranks]:
            return MpiMembers(self.network, self.ranks, self.mpi, self)
        self.free()
        return None

    def free(self) -> None:
        if self.mpi and not MPI.Is_finalized():
            self.mpi.Free()

    def __del__(self, dropped: list[MPI.Intracomm | MPI.Group] = _dropped) -> None:
        # Once the program has used `mpi`, C or Fortran code may hold its handle. The last spare
        # outlives this module's names.
        if self.mpi and not self.was_used:
            dropped.append(self.mpi)


def _take_spare() -> OwnedMpi | None:
    try:
        return _spares.pop() if _spares else None
    except IndexError:  # another thread was faster
        return None


class MpiMembers:
    """The ranks of one communicator on the MPI transport.

    `ranks` has the rank in `network` of each. `mpi` is the communicator for the program's own
    mpi4py calls, and `owned` is None if that has come from the program.
    """

    def __init__(
        self, network: Network, ranks: Sequence[int], mpi: MPI.Intracomm, owned: OwnedMpi | None
    ) -> None:
        self.network, self.ranks, self._mpi, self._owned = network, ranks, mpi, owned
        self.nodes = [network.nodes[rank] for rank in ranks]
        self.endpoint = functools.partial(_endpoint, network, ranks)
        goes_by_mpi = not network.shares_memory or len(set(self.nodes)) > 1
        self.private = PrivateMpi(network, ranks) if goes_by_mpi and len(ranks) > 1 else None

    @property
    def mpi(self) -> MPI.Intracomm:
        if self._owned is not None:
            self._owned.was_used = True
        return self._mpi

    def take_spare(self) -> OwnedMpi | None:
        spare = _take_spare()
        if spare is None or spare.network is self.network:
            return spare
        spare.free()
        return None

    def subset(self, ranks: Sequence[int], number: int) -> "MpiMembers":
        if spare := _take_spare():
            spare.free()
        while _dropped:
            _dropped.pop(0).Free()
        try:
            owned = OwnedMpi(self.network, [self.ranks[rank] for rank in ranks], number)
        except MPI.Exception as error:
            raise LimitError(
                "MPI could make no more communicators; close those that are no longer needed"
            ) from error
        return MpiMembers(self.network, owned.ranks, owned.mpi, owned)

    def free(self) -> None:
        if self.private is not None:
            self.private.free()
        owned, self._owned = self._owned, None
        if owned is None:
            return
        self._mpi = _NULL
        if owned.was_used:
            owned.free()
            return
        if spare := _take_spare():
            spare.free()
        _spares.append(owned)


def _check_running() -> None:
    check_not_forked()
    if not MPI.Is_initialized() or MPI.Is_finalized():
        raise WrongStateError("MPI is not running: it was never initialized, or is finalized")
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE and not MPI.Is_thread_main():
        raise WrongStateError(
            "only MPI's main thread may make a Comm, since MPI was started below the thread level "
            '"multiple"; see mpi4py.rc.thread_level'
        )


def _check_usable(mpi_comm: MPI.Intracomm) -> None:
    if not isinstance(mpi_comm, MPI.Intracomm) or not mpi_comm:
        raise ValueError(f"expected an mpi4py intracommunicator that is not null, not {mpi_comm!r}")


def from_mpi(mpi_comm: MPI.Intracomm) -> Comm:
    """Collective. Return a Comm over the ranks of `mpi_comm`."""
    _check_usable(mpi_comm)
    _check_running()
    if settings.ABORT:
        abort_on_exception()
    engine = process_engine()
    # The MPI calls below block, and another rank may get here only if this rank's requests advance.
    # So first wait for all ranks in a way that advances them.
    covering = covering_network(mpi_comm)
    with reporting_long_wait(engine, mpi_comm):
        if covering:
            covering[0].barrier_among(covering[1])
        else:
            wait_until(engine, mpi_comm.Ibarrier().Test)
    network, ranks = covering or (new_network(mpi_comm, engine), range(mpi_comm.size))
    context = Context(engine)
    numbers = mpi_comm.allgather(context.number)
    members = MpiMembers(network, ranks, mpi_comm, None)
    return connect(context, members, mpi_comm.rank, numbers)


def of(mpi_comm: MPI.Intracomm) -> Comm:
    """Return the Comm that is cached as an attribute of `mpi_comm`, and make it at first use."""
    _check_usable(mpi_comm)
    if MPI.Is_finalized() or not MPI.Is_initialized() or is_forked():
        _check_running()
    if not _keyval:
        _keyval.append(MPI.Comm.Create_keyval())
    comm = mpi_comm.Get_attr(_keyval[0])
    if not isinstance(comm, Comm) or is_closed(comm):
        mpi_comm.Set_attr(_keyval[0], comm := from_mpi(mpi_comm))
    return comm


def world() -> Comm:
    """Collective. Return a Comm over the whole job."""
    _check_running()
    if MPI.COMM_WORLD.size == 1:
        check_lone_rank(MPI.get_vendor()[0])
    return from_mpi(MPI.COMM_WORLD)
