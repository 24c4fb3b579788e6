"""Long blocks that go straight from their source to their rank: `gather`, `scatter`, `alltoall`
and `exchange`.

In step k a rank sends to the rank k above it, and receives from the rank k below. A round has only
a few such steps, so that no rank is flooded. A rank copies its own block while the first ones
travel.

This is the scattered algorithm of Thakur, Rabenseifner and Gropp, "Optimization of collective
communication operations in MPICH" (IJHPCA, 2005).
"""

from collections.abc import Iterable, Sequence

from mpjpy.collectives.algorithms.buffers import INCOMING, OUTGOING
from mpjpy.collectives.algorithms.topology import Topology
from mpjpy.schedule import Builder, OperandName

_PARTNERS_PER_ROUND = 8
_NEIGHBORS_PER_ROUND = 64  # a block has 26 in three dimensions, and more across periodic edges


def alltoall(topology: Topology, _root: int) -> Builder:
    return _with_all(topology, sends=True, receives=True)


def gather(topology: Topology, root: int) -> Builder:
    if topology.rank == root:
        return _with_all(topology, sends=False, receives=True)
    builder = Builder()
    builder.send(root, OperandName(OUTGOING, root))
    return builder


def scatter(topology: Topology, root: int) -> Builder:
    if topology.rank == root:
        return _with_all(topology, sends=True, receives=False)
    builder = Builder()
    builder.receive(root, OperandName(INCOMING, root))
    return builder


def with_neighbors(topology: Topology, distances: Iterable[int]) -> Builder:
    """Return only the steps k among `distances`, which may differ between the ranks.

    No rank waits for ever: the lowest unfinished step of any is in the present round of both ends.
    """
    return _steps(topology, sorted(distances), _NEIGHBORS_PER_ROUND, True, True)


def with_peers(dests: Iterable[int], sources: Iterable[int]) -> Builder:
    """Return one round with any peers. An operand's `rank` is the position of its message."""
    builder = Builder()
    for index, dest in enumerate(dests):
        builder.send(dest, OperandName(OUTGOING, index))
    for index, source in enumerate(sources):
        builder.receive(source, OperandName(INCOMING, index))
    return builder


def _with_all(topology: Topology, sends: bool, receives: bool) -> Builder:
    return _steps(topology, range(1, topology.size), _PARTNERS_PER_ROUND, sends, receives)


def _steps(
    topology: Topology, distances: Sequence[int], per_round: int, sends: bool, receives: bool
) -> Builder:
    builder, rank, size = Builder(), topology.rank, topology.size
    for first in range(0, max(len(distances), 1), per_round):
        steps = distances[first : first + per_round]
        for dest in [(rank + step) % size for step in steps] * sends:
            builder.send(dest, OperandName(OUTGOING, dest))
        if first == 0 and receives:
            builder.copy(OperandName(OUTGOING, rank), OperandName(INCOMING, rank))
        for source in [(rank - step) % size for step in steps] * receives:
            builder.receive(source, OperandName(INCOMING, source))
        builder.end_round()
    if not receives:  # last, so that the others need not wait for it
        builder.copy(OperandName(OUTGOING, rank), OperandName(INCOMING, rank))
    return builder
