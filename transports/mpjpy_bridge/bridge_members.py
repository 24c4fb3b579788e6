"""The ranks of a communicator that spans jobs."""

from collections.abc import Callable, Sequence

from mpjpy.engine import Endpoint


class BridgeMembers:
    """The ranks of one communicator that spans jobs.

    `ranks` has their ranks in the world, and `endpoint_to` takes such a rank. In `nodes` each job
    counts as one node, since the bridge is slower than any route within a job.
    """

    mpi = None

    def __init__(
        self, endpoint_to: Callable[[int], Endpoint], ranks: Sequence[int], nodes: Sequence[int]
    ) -> None:
        self.endpoint_to, self.ranks, self.nodes = endpoint_to, ranks, nodes

    def endpoint(self, rank: int) -> Endpoint:
        return self.endpoint_to(self.ranks[rank])

    def subset(self, ranks: Sequence[int], number: int) -> "BridgeMembers":
        nodes = [self.nodes[rank] for rank in ranks]
        return BridgeMembers(self.endpoint_to, [self.ranks[rank] for rank in ranks], nodes)

    def take_spare(self) -> None:
        return None

    def free(self) -> None:
        """The connections last longer than any one communicator, so there is nothing to free."""
