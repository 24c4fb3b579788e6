"""The ranks of a communicator that spans jobs."""

from collections.abc import Callable, Sequence

from mpjpy.engine import Link


class BridgeMembers:
    """`ranks` are this communicator's ranks in the world, and `link_to` takes one of those."""

    mpi = None

    def __init__(self, link_to: Callable[[int], Link], ranks: Sequence[int]) -> None:
        self.link_to, self.ranks = link_to, ranks

    def link(self, rank: int) -> Link:
        return self.link_to(self.ranks[rank])

    def subset(self, ranks: Sequence[int], number: int) -> "BridgeMembers":
        return BridgeMembers(self.link_to, [self.ranks[rank] for rank in ranks])

    def free(self) -> None:
        """The links outlast any one communicator."""
