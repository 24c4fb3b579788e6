"""The communicator."""

import gc
import importlib
import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Self

import numpy as np

from mpjpy.comm._channel import Call
from mpjpy.comm.collectives.base import Members, packed
from mpjpy.comm.collectives.collecting import Collecting
from mpjpy.comm.collectives.reducing import Reducing
from mpjpy.comm.collectives.spreading import Spreading
from mpjpy.engine import Context, Engine, PeerStats, first_of, wait_until
from mpjpy.errors import LimitError

if TYPE_CHECKING:
    from mpi4py import MPI

_MPI_UNDEFINED = -32766  # in MPICH, in Open MPI and in MPI 5's ABI


class Comm(Spreading, Collecting, Reducing):
    """A group of ranks that exchange messages.

    Get one from `world`, `Comm.from_mpi` or `run_threads`. Every rank must make the same collective
    calls in the same order. A timeout, interrupt or deadlock in one breaks the communicator.
    The end of a `with` block closes it.
    """

    def __init__(self, *_: object) -> None:
        raise TypeError("a Comm comes from mpjpy.world(), Comm.from_mpi(mpi_comm) or run_threads")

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

    def dup(self, *, timeout: float | None = None) -> "Comm":
        """Return a communicator over the same ranks whose messages never meet this one's."""
        comm = self._divide("dup", 0, 0, timeout)
        assert comm is not None
        return comm

    def split(
        self, color: int | None, key: int = 0, *, timeout: float | None = None
    ) -> "Comm | None":
        """Return a communicator of the ranks with this `color`, ordered by `key`.

        The color None, or `MPI.UNDEFINED`, gives None.
        """
        return self._divide("split", color, key, timeout)

    def _divide(
        self, name: str, color: int | None, key: int, timeout: float | None
    ) -> "Comm | None":
        context, comm = Context(self._context.engine), None
        try:
            with Call(self, name, timeout) as call:
                table = np.zeros((self.size, 3), "<i8")
                number = _MPI_UNDEFINED if color is None else operator.index(color)
                table[self.rank] = number, operator.index(key), context.number
                call.agree()
                rows = table.reshape(-1).view(np.uint8)
                self._members.mover.allgather(call, rows, packed([24] * self.size))
            chosen = np.flatnonzero((table[:, 0] == number) & (number != _MPI_UNDEFINED))
            ranks = chosen[np.argsort(table[chosen, 1], kind="stable")].tolist()
            numbers = table[ranks, 2].tolist()
            members = self._subset(name, ranks, numbers, timeout)
            if members is not None:
                comm = connect(context, members, ranks.index(self.rank), numbers)
                comm.byteorder = self.byteorder
        finally:
            if comm is None:
                context.close("")
        return comm

    def _subset(
        self, name: str, ranks: list[int], numbers: list[int], timeout: float | None
    ) -> Members | None:
        """If the transport refuses on one rank, all try again without their garbage."""
        for last in False, True:
            members, shortage = None, ""
            try:
                members = self._members.subset(ranks, numbers[0]) if ranks else None
            except LimitError as error:
                shortage = str(error)
            with Call(self, name, timeout) as call:
                shortage = call.agree((), shortage, max)
            if not shortage:
                break
            if members is not None:
                members.free()
            if last:
                raise LimitError(shortage)
            gc.collect()
        return members

    def stats(self) -> dict[int, PeerStats]:
        """Return the messages, bytes and waiting time for each rank that this one has talked to.

        What MPI's own collectives carry is not counted.
        """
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
        """Leave the communicator, without waiting for the others. What was sent still arrives.

        It raises the error of any request that has failed unseen.
        """
        context = self._context
        if not context.closed and not context.engine.inherited:
            try:
                wait_until(context.engine, lambda: False, 0)  # to learn what has arrived
            finally:
                failures = context.close("has closed the communicator")
                self._members.free()
            if failures:
                raise first_of(failures)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        return f"<Comm: rank {self.rank} of {self.size}{', closed' * self._context.closed}>"


def connect(context: Context, members: Members, rank: int, numbers: Sequence[int]) -> Comm:
    """Return the Comm of `context`, given the number that each rank has for it."""
    link = members.link  # the context outlives a dropped Comm, and must not keep its members
    context.attach(rank, len(numbers), lambda peer: (link(peer), numbers[peer]))
    comm = Comm.__new__(Comm)
    comm._context, comm._members = context, members
    return comm


def engine_and_members(comm: Comm) -> tuple[Engine, Members]:
    """Return what a transport needs to build on `comm`."""
    return comm._context.engine, comm._members
