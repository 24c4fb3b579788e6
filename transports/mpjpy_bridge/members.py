"""The ranks of a communicator that spans jobs."""

from collections.abc import Callable, Sequence

from mpjpy.engine import Link


class BridgeMembers:
    """`ranks` are this communicator's ranks in the world, and `link_to` takes one of those.

    Each job counts as one of the `nodes`, since the bridge is slower than any way within it.
    """

    mpi = None

    def __init__(
        self, link_to: Callable[[int], Link], ranks: Sequence[int], nodes: Sequence[int]
    ) -> None:
        self.link_to, self.ranks, self.nodes = link_to, ranks, nodes

    def link(self, rank: int) -> Link:
        return self.link_to(self.ranks[rank])

    def subset(self, ranks: Sequence[int], number: int) -> "BridgeMembers":
        nodes = [self.nodes[rank] for rank in ranks]
        return BridgeMembers(self.link_to, [self.ranks[rank] for rank in ranks], nodes)

    def free(self) -> None:
        """The links outlast any one communicator."""
