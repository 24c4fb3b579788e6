"""Long blocks that go straight from their source to their rank: `gather`, `scatter` and `alltoall`.

In step k a rank sends to the rank k above it, and receives from the rank k below. A round has only
a few such steps, so that no rank is flooded. A rank copies its own block while the first ones
travel.

This is the scattered algorithm of Thakur, Rabenseifner and Gropp, "Optimization of collective
communication operations in MPICH" (IJHPCA, 2005).
"""

from collections.abc import Iterable

from mpjpy.collectives.algorithms.buffers import INCOMING, OUTGOING
from mpjpy.collectives.algorithms.topology import Topology
from mpjpy.schedule import Builder, OperandName

_PARTNERS_PER_ROUND = 8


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


def with_peers(dests: Iterable[int], sources: Iterable[int]) -> Builder:
    """Return one round with any peers. An operand's `rank` is the position of its message."""
    builder = Builder()
    for index, dest in enumerate(dests):
        builder.send(dest, OperandName(OUTGOING, index))
    for index, source in enumerate(sources):
        builder.receive(source, OperandName(INCOMING, index))
    return builder


def _with_all(topology: Topology, sends: bool, receives: bool) -> Builder:
    builder, rank, size = Builder(), topology.rank, topology.size
    for first in range(1, max(size, 2), _PARTNERS_PER_ROUND):
        steps = range(first, min(first + _PARTNERS_PER_ROUND, size))
        for dest in [(rank + step) % size for step in steps] * sends:
            builder.send(dest, OperandName(OUTGOING, dest))
        if first == 1 and receives:
            builder.copy(OperandName(OUTGOING, rank), OperandName(INCOMING, rank))
        for source in [(rank - step) % size for step in steps] * receives:
            builder.receive(source, OperandName(INCOMING, source))
        builder.end_round()
    if not receives:  # last, so that the others need not wait for it
        builder.copy(OperandName(OUTGOING, rank), OperandName(INCOMING, rank))
    return builder
