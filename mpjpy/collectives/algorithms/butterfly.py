"""The one tree in which ranks meet, so that a sum has the same bits at every size.

1. Within a node, the even member of each of the first few pairs hands its data to the odd one. That
   leaves a power of two of virtual ranks.
2. Virtual ranks that differ in one bit meet, lowest bit first. They swap data as long as the bit is
   below `lanes`. After that the higher one hands its data to the lower, which leaves `lanes`
   leaders.
3. The nodes do the same, each lane by itself, and swap at every bit.

See Rabenseifner and Träff, "More efficient reduction algorithms for non-power-of-two number of
processors in message-passing parallel systems" (EuroPVM/MPI 2004).
"""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from mpjpy.collectives.algorithms.topology import Topology, VirtualRanks
from mpjpy.schedule import Origin


class Role(Enum):
    PARENT = auto()
    """This rank takes its partner's data, and later returns the result."""
    CHILD = auto()
    """The reverse. It is this rank's last edge."""
    SWAP = auto()


class Edge(NamedTuple):
    """One edge of the tree. Of a swap, `bit` is the bit in which the two positions differ."""

    role: Role
    partner: int
    origin: Origin
    bit: int
    children: range
    """For a parent, the places of the ranks whose data its partner brings."""


def edges(topology: Topology, lanes: int) -> Iterator[Edge]:
    """Yield this rank's edges in their order."""
    rank, node = topology.rank, topology.node_of(topology.rank)

    def edge(role: Role, partner: int, bit: int = 0, children: range = range(0)) -> Edge:
        is_lower = topology.places[partner] < topology.places[rank]
        return Edge(role, partner, Origin.LOWER if is_lower else Origin.HIGHER, bit, children)

    local, members = topology.local_rank(rank), topology.ranks_on(node)
    virtual, first = VirtualRanks.of(len(members)), topology.first_place(node)
    if local < 2 * virtual.pairs:
        if local % 2 == 0:
            yield edge(Role.CHILD, members[local + 1])
            return
        yield edge(Role.PARENT, members[local - 1], 0, range(first + local - 1, first + local))
    lane = virtual.virtual_rank(local)
    for bit in bits_below(virtual.total):
        partner = members[virtual.acting_member(lane ^ bit)]
        if bit < lanes:
            yield edge(Role.SWAP, partner, bit)
        elif lane & bit:
            yield edge(Role.CHILD, partner)
            return
        else:
            low, high = (first + virtual.first_member(lane + n * bit) for n in (1, 2))
            yield edge(Role.PARENT, partner, 0, range(low, high))

    virtual = VirtualRanks.of(topology.node_count)
    if node < 2 * virtual.pairs:
        if node % 2 == 0:
            yield edge(Role.CHILD, _leader(topology, node + 1, lane))
            return
        children = range(topology.first_place(node - 1), first)
        yield edge(Role.PARENT, _leader(topology, node - 1, lane), 0, children)
    for bit in bits_below(virtual.total):
        other_node = virtual.acting_member(virtual.virtual_rank(node) ^ bit)
        yield edge(Role.SWAP, _leader(topology, other_node, lane), bit * lanes)


def position_of(topology: Topology, lanes: int, rank: int) -> int:
    """Return the bits of the swaps, for the rank that swaps on behalf of `rank`."""
    node = topology.node_of(rank)
    lane = VirtualRanks.of(len(topology.ranks_on(node))).virtual_rank(topology.local_rank(rank))
    return VirtualRanks.of(topology.node_count).virtual_rank(node) * lanes + lane % lanes


def rank_at(topology: Topology, lanes: int, position: int) -> int:
    node = VirtualRanks.of(topology.node_count).acting_member(position // lanes)
    return _leader(topology, node, position % lanes)


def bits_below(limit: int) -> list[int]:
    """Return the powers of two that are less than `limit`."""
    return [1 << power for power in range((limit - 1).bit_length())]


def _leader(topology: Topology, node: int, lane: int) -> int:
    members = topology.ranks_on(node)
    return members[VirtualRanks.of(len(members)).acting_member(lane)]
