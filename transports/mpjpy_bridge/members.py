"""The ranks of a communicator that spans jobs."""

from collections.abc import Callable, Sequence
from typing import Final

from mpjpy.comm import TreeMover
from mpjpy.engine import Link


class BridgeMembers:
    """`ranks` are this communicator's ranks in the world, and `link_to` takes one of those."""

    mpi = None
    byteorder: Final = "<"

    def __init__(self, link_to: Callable[[int], Link], ranks: Sequence[int], own: int) -> None:
        self.link_to, self.ranks, self.own = link_to, ranks, own
        self.mover = TreeMover(ranks.index(own), len(ranks))

    def link(self, rank: int) -> Link:
        return self.link_to(self.ranks[rank])

    def subset(self, ranks: Sequence[int], number: int) -> "BridgeMembers":
        return BridgeMembers(self.link_to, [self.ranks[rank] for rank in ranks], self.own)

    def free(self) -> None:
        """The links outlast any one communicator."""
