"""The communicator."""

import importlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol, Self

from mpjpy.comm._context import Context
from mpjpy.comm._endpoint import Endpoint
from mpjpy.comm._engine import Engine
from mpjpy.comm._transport import Link
from mpjpy.comm.closing import report_unreceived
from mpjpy.comm.status import PeerStats

if TYPE_CHECKING:
    from mpi4py import MPI


class Members(Protocol):
    """What a transport provides for the ranks of one communicator."""

    @property
    def mpi(self) -> Any: ...

    def link(self, rank: int) -> Link: ...


class Comm(Endpoint):
    """A group of ranks that exchange messages. Get one from `world` or `Comm.from_mpi`."""

    _members: Members

    @classmethod
    def _over(
        cls, engine: Engine, context: Context, members: Members, rank: int, numbers: Sequence[int]
    ) -> Self:
        context.attach(rank, len(numbers), lambda peer: (members.link(peer), numbers[peer]))
        comm = cls(engine, context)
        comm._members = members
        return comm

    @staticmethod
    def from_mpi(mpi_comm: "MPI.Intracomm") -> "Comm":
        """Return a Comm over the ranks of an mpi4py communicator. All of them must call it."""
        comm: Comm = importlib.import_module("mpjpy_mpi").from_mpi(mpi_comm)
        return comm

    @property
    def mpi(self) -> "MPI.Intracomm | None":
        """An mpi4py communicator over the same ranks, for your own calls; None without MPI."""
        mpi: MPI.Intracomm | None = self._members.mpi
        return mpi

    def stats(self) -> dict[int, PeerStats]:
        """Return the messages, bytes and waiting time for each rank that this one has talked to."""
        return {
            rank: PeerStats(
                peer.messages_sent,
                peer.bytes_sent,
                peer.messages_received,
                peer.bytes_received,
                peer.wait_seconds,
            )
            for rank, peer in enumerate(self._context.peers)
            if peer and (peer.messages_sent or peer.messages_received or peer.wait_seconds)
        }

    def close(self) -> None:
        """Leave the communicator, without waiting for the others. What was sent still arrives."""
        dropped = self._engine.close(self._context, "has closed the communicator")
        report_unreceived(self.rank, dropped)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Comm: rank {self.rank} of {self.size}{', closed' * self._context.closed}>"
