"""The ranks of a communicator on the threads transport."""

from collections.abc import Sequence

from mpjpy.engine import Endpoint, LocalTransport


class ThreadMembers:
    """The ranks of one communicator of threads. Each rank has one of the `transports`."""

    mpi = None

    def __init__(
        self, transports: Sequence[LocalTransport], own: LocalTransport, nodes: Sequence[int] | None
    ) -> None:
        self.transports, self.own, self.nodes = transports, own, nodes

    def endpoint(self, rank: int) -> Endpoint:
        return self.own.endpoint(self.transports[rank])

    def subset(self, ranks: Sequence[int], number: int) -> "ThreadMembers":
        nodes = self.nodes and [self.nodes[rank] for rank in ranks]
        return ThreadMembers([self.transports[rank] for rank in ranks], self.own, nodes)

    def take_spare(self) -> None:
        return None

    def free(self) -> None:
        """Threads hold nothing for a communicator."""
