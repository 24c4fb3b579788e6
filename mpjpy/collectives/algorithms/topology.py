"""Which ranks of a communicator share a node."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple


class Topology:
    """One rank's view of the nodes. `labels` has for each rank a value that those of its node
    share.

    Nodes are numbered in the order of their lowest ranks. A rank's *place* is its position when the
    ranks are sorted by node. If all ranks share one node, each counts as a node of its own.
    """

    def __init__(self, rank: int, size: int, labels: Sequence[Hashable] | None) -> None:
        groups: dict[Hashable, list[int]] = {}
        for member, label in enumerate(labels or ()):
            groups.setdefault(label, []).append(member)
        self.rank, self.size, self.has_network = rank, size, len(groups) > 1
        self.ranks: Sequence[int] = range(size)
        """By place."""
        self.places: Sequence[int] = range(size)
        self._firsts: Sequence[int] = range(size + 1)
        self._nodes: Sequence[int] = range(size)
        self.smallest_node = 1
        if 1 < len(groups) < size:
            self.ranks = list(itertools.chain(*groups.values()))
            self.places = sorted(range(size), key=self.ranks.__getitem__)
            self._firsts = [0, *itertools.accumulate(map(len, groups.values()))]
            numbers = {label: node for node, label in enumerate(groups)}
            self._nodes = [numbers[label] for label in labels or ()]
            self.smallest_node = min(map(len, groups.values()))
        self.node_count = len(self._firsts) - 1

    def node_of(self, rank: int) -> int:
        return self._nodes[rank]

    def first_place(self, node: int) -> int:
        return self._firsts[node]

    def ranks_on(self, node: int) -> Sequence[int]:
        return self.ranks[self._firsts[node] : self._firsts[node + 1]]

    def local_rank(self, rank: int) -> int:
        """Return the position of `rank` among those of its node."""
        return self.places[rank] - self._firsts[self._nodes[rank]]


class VirtualRanks(NamedTuple):
    """A power of two of virtual ranks, for any number of members, as in MPICH's reductions.

    The first `pairs` virtual ranks stand for two members each, of which the second acts for both.
    """

    total: int
    pairs: int

    @classmethod
    def of(cls, members: int) -> "VirtualRanks":
        total = 1 << members.bit_length() >> 1
        return cls(total, members - total)

    def virtual_rank(self, member: int) -> int:
        return member // 2 if member < 2 * self.pairs else member - self.pairs

    def first_member(self, virtual: int) -> int:
        return 2 * virtual if virtual < self.pairs else virtual + self.pairs

    def acting_member(self, virtual: int) -> int:
        return self.first_member(virtual + 1) - 1
