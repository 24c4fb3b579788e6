"""The ranks of a communicator on the threads transport."""

from collections.abc import Sequence

from mpjpy.engine import Link, LocalTransport


class ThreadMembers:
    mpi = None

    def __init__(self, ends: Sequence[LocalTransport], own: LocalTransport) -> None:
        self.ends, self.own = ends, own

    def link(self, rank: int) -> Link:
        return self.own.link(self.ends[rank])

    def subset(self, ranks: Sequence[int], number: int) -> "ThreadMembers":
        return ThreadMembers([self.ends[r] for r in ranks], self.own)

    def free(self) -> None:
        """Threads hold nothing for a communicator."""
