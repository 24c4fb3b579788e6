"""The handshake that opens every collective: recursive doubling, with one leader for each node.

1. The ranks meet as butterfly.py says. Each packet has the call's signature and any inline data.
2. Each parent then returns the outcome to its children, last child first.

Every collective has these same partners, so ranks that disagree still find each other. Blocks for
one rank travel along the same edges, as in Bruck's alltoall.

See Thakur, Rabenseifner and Gropp, "Optimization of collective communication operations in MPICH"
(International Journal of High Performance Computing Applications, 2005).
"""

import numpy as np
from numpy.typing import NDArray

from mpjpy.collectives.algorithms.butterfly import Role, edges
from mpjpy.collectives.algorithms.topology import Topology, VirtualRanks
from mpjpy.schedule import Builder, Origin


def handshake(topology: Topology) -> Builder:
    builder, upward = Builder(), list(edges(topology, lanes=1))
    for role, partner, origin, _, _ in upward:
        if role is not Role.PARENT:
            builder.send_inline(partner)
        builder.receive_inline(partner, Origin.ALL if role is Role.CHILD else origin)
        builder.end_round()
    for edge in reversed(upward):
        if edge.role is Role.PARENT:
            builder.send_inline(edge.partner)
    return builder


def next_hops(topology: Topology) -> NDArray[np.int32]:
    """Return for each rank the partner to which this rank sends a block that is meant for it."""
    by_place = np.full(topology.size, topology.rank, np.int32)
    virtual = VirtualRanks.of(topology.node_count)
    own = virtual.virtual_rank(topology.node_of(topology.rank))
    for role, partner, _, bit, children in reversed(list(edges(topology, lanes=1))):
        if role is Role.CHILD:
            by_place[:] = partner
        elif role is Role.PARENT:
            by_place[children.start : children.stop] = partner
        else:  # the nodes whose virtual ranks first differ from this one's in `bit`
            for other in range((own ^ bit) % (2 * bit), virtual.total, 2 * bit):
                low, high = (topology.first_place(virtual.first_member(other + n)) for n in (0, 1))
                by_place[low:high] = partner
    by_place[topology.places[topology.rank]] = topology.rank
    return by_place[topology.places]
