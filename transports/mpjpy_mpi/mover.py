"""The collectives on bytes, by MPI's own nonblocking ones."""

from typing import Any

from mpi4py import MPI

from mpjpy.comm import Bytes, Call, Cuts
from mpjpy_mpi.network import keep_for_ever


def _whole(data: Bytes) -> Any:
    return [data, MPI.BYTE]


def _cut(data: Bytes, cuts: Cuts) -> Any:
    return [data, cuts, MPI.BYTE]


class MpiMover:
    def __init__(self, comm: MPI.Intracomm) -> None:
        self.comm = comm
        self.stuck = False

    def finish(self, call: Call, request: MPI.Request, *memory: object) -> None:
        try:
            call.wait_until(request.Test)
        except BaseException:
            # A collective that has started cannot be cancelled, and may go on at any time.
            self.stuck = True
            keep_for_ever((request, memory))
            raise

    def bcast(self, call: Call, data: Bytes, root: int) -> None:
        self.finish(call, self.comm.Ibcast(_whole(data), root), data)

    def gather(self, call: Call, part: Bytes, whole: Bytes, cuts: Cuts, root: int) -> None:
        target = _cut(whole, cuts) if self.comm.rank == root else None
        self.finish(call, self.comm.Igatherv(_whole(part), target, root), part, whole)

    def scatter(self, call: Call, whole: Bytes, cuts: Cuts, part: Bytes, root: int) -> None:
        source = _cut(whole, cuts) if self.comm.rank == root else None
        self.finish(call, self.comm.Iscatterv(source, _whole(part), root), part, whole)

    def allgather(self, call: Call, whole: Bytes, cuts: Cuts) -> None:
        # Not Iallgatherv: mpi4py frees its counts at once, and an MPI may read them later.
        (lengths, starts), rank = cuts, self.comm.rank
        if len(set(lengths)) == 1:
            self.finish(call, self.comm.Iallgather(MPI.IN_PLACE, _whole(whole)), whole)
            return
        part = whole[starts[rank] :][: lengths[rank]].copy()
        sent = [len(part) * (other != rank) for other in range(len(lengths))]
        got = [length * (other != rank) for other, length in enumerate(lengths)]
        self.alltoall(call, part, (sent, [0] * len(sent)), whole, (got, starts))

    def alltoall(self, call: Call, source: Bytes, sent: Cuts, target: Bytes, got: Cuts) -> None:
        request = self.comm.Ialltoallv(_cut(source, sent), _cut(target, got))
        self.finish(call, request, source, target)
