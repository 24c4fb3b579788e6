"""`bcast` and `allgather` of long blocks, each down a binomial tree of its own.

1. A block goes from node to node, to one leader on each. So it comes to a node only once.
2. It then goes from that leader to the others on its node.

The trees of all sources advance in the same rounds, as in Bruck et al., "Efficient algorithms for
all-to-all communications in multiport message-passing systems" (IEEE TPDS, 1997).
"""

from collections.abc import Iterator, Sequence

from mpjpy.collectives.algorithms.buffers import EVERYONE, INCOMING, OUTGOING, RELAYED
from mpjpy.collectives.algorithms.butterfly import bits_below
from mpjpy.collectives.algorithms.topology import Topology
from mpjpy.schedule import Builder, OperandName

_OWN = OperandName(OUTGOING, EVERYONE)


def bcast(topology: Topology, root: int) -> Builder:
    return _trees(topology, [root], copies_own=False)


def allgather(topology: Topology, _root: int) -> Builder:
    return _trees(topology, range(topology.size), copies_own=True)


def _trees(topology: Topology, sources: Sequence[int], copies_own: bool) -> Builder:
    builder, rank = Builder(), topology.rank
    trees = [list(_partners(topology, source)) for source in sources]
    names = [
        _OWN if source == rank else OperandName(RELAYED if _sends(tree) else INCOMING, source)
        for source, tree in zip(sources, trees, strict=True)
    ]
    for partners in zip(*trees, strict=True):
        for name, (dest, _) in zip(names, partners, strict=True):
            if dest is not None:
                builder.send(dest, name)
        if copies_own:  # while the first blocks are on their way
            builder.copy(_OWN, OperandName(INCOMING, rank))
            copies_own = False
        for name, (_, parent) in zip(names, partners, strict=True):
            if parent is not None:
                builder.receive(parent, name)
        builder.end_round()
    if copies_own:
        builder.copy(_OWN, OperandName(INCOMING, rank))
    return builder


def _sends(tree: list[tuple[int | None, int | None]]) -> bool:
    return any(dest is not None for dest, _ in tree)


def _partners(topology: Topology, source: int) -> Iterator[tuple[int | None, int | None]]:
    """Yield for each round whom this rank sends the block of `source` to, and receives it from."""
    node, lane, nodes = (
        topology.node_of(topology.rank),
        topology.local_rank(source),
        topology.node_count,
    )
    members, local = topology.ranks_on(node), topology.local_rank(topology.rank)

    def leader(offset: int) -> int:
        others = topology.ranks_on((node + offset) % nodes)
        return others[lane % len(others)]

    depth = (node - topology.node_of(source)) % nodes
    for reach in bits_below(nodes):
        sends, receives = (
            _role(depth, reach, nodes) if leader(0) == topology.rank else (False, False)
        )
        yield leader(reach) if sends else None, leader(-reach) if receives else None
    for reach in bits_below(len(members)):
        sends, receives = _role((local - lane % len(members)) % len(members), reach, len(members))
        dest, parent = (members[(local + offset) % len(members)] for offset in (reach, -reach))
        yield dest if sends else None, parent if receives else None


def _role(distance: int, reach: int, count: int) -> tuple[bool, bool]:
    """Tell whether the member at that distance from the root sends, and whether it receives."""
    return distance < reach and distance + reach < count, reach <= distance < 2 * reach
