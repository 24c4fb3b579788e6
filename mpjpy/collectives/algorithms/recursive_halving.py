"""Reductions of long arrays, by Rabenseifner's algorithm.

1. At each swap of butterfly.py, a rank sends half of what it holds and combines the other half. So
   each ends up with a finished fraction of the slab.
2. `allreduce` undoes the halving with all ranks, and `reduce` towards one. `reduce_scatter` sends
   each fraction straight to the ranks in whose shares it lies.

See Rabenseifner, "Optimization of collective reduction operations" (ICCS 2004).
"""

from mpjpy.collectives.algorithms.buffers import INPUT, RESULT, WORK
from mpjpy.collectives.algorithms.butterfly import (
    Edge,
    Role,
    bits_below,
    edges,
    position_of,
    rank_at,
)
from mpjpy.collectives.algorithms.topology import Topology, VirtualRanks
from mpjpy.schedule import Builder, OperandName, Origin

_Halving = list[tuple[Edge, OperandName]]
"""Each edge, with the fraction that this rank held before it."""


def allreduce(topology: Topology, _root: int) -> Builder:
    builder = Builder()
    for (role, partner, origin, _, _), held in reversed(_halve(builder, topology, RESULT)[0]):
        own, other = _halves(held, origin) if role is Role.SWAP else (held, held)
        if role is not Role.CHILD:
            builder.send(partner, own)
        if role is not Role.PARENT:
            builder.receive(partner, other)
        builder.end_round()
    return builder


def reduce(topology: Topology, root: int) -> Builder:
    builder, buffer = Builder(), RESULT if topology.rank == root else WORK
    halving, finished = _halve(builder, topology, buffer)
    position = position_of(topology, _lanes(topology), root)
    for (role, partner, origin, bit, _), held in reversed(halving if finished else []):
        if role is Role.SWAP:
            own, other = _halves(held, origin)
            if (origin is Origin.LOWER) != bool(position & bit):
                builder.send(partner, own)
                break
            builder.receive(partner, other)
            builder.end_round()
    builder.end_round()
    collector = rank_at(topology, _lanes(topology), position)
    if topology.rank == collector != root:
        builder.send(root, OperandName(buffer))
    elif topology.rank == root != collector:
        builder.receive(collector, OperandName(buffer))
    return builder


def reduce_scatter(topology: Topology, _root: int) -> Builder:
    """Most of these steps find their operands empty, and are skipped."""
    builder, rank, lanes = Builder(), topology.rank, _lanes(topology)
    finished = _halve(builder, topology, WORK)[1]
    for dest in range(topology.size if finished else 0):
        assert finished is not None
        if dest == rank:
            builder.copy(finished._replace(rank=rank), finished._replace(buffer=RESULT, rank=rank))
        else:
            builder.send(dest, finished._replace(rank=dest))
    positions = lanes * VirtualRanks.of(topology.node_count).total
    for position in range(positions):
        fraction = OperandName(RESULT, rank)
        for bit in bits_below(positions):
            fraction = _halves(fraction, Origin.LOWER if position & bit else Origin.HIGHER)[0]
        if (source := rank_at(topology, lanes, position)) != rank:
            builder.receive(source, fraction)
    return builder


def _lanes(topology: Topology) -> int:
    return VirtualRanks.of(topology.smallest_node).total


def _halves(held: OperandName, origin: Origin) -> tuple[OperandName, OperandName]:
    """Return this rank's half and its partner's. The lower rank has the first."""
    first = held._replace(low=2 * held.low, high=2 * held.low + 1, parts=2 * held.parts)
    second = first._replace(low=first.high, high=first.high + 1)
    return (second, first) if origin is Origin.LOWER else (first, second)


def _halve(
    builder: Builder, topology: Topology, buffer: int
) -> tuple[_Halving, OperandName | None]:
    """Add step 1. Also return the finished fraction, or None on a rank that has none."""
    halving, held, source = [], OperandName(buffer), INPUT
    for edge in edges(topology, _lanes(topology)):
        halving.append((edge, held))
        role, partner, origin, _, _ = edge
        if role is Role.CHILD:
            builder.send(partner, held._replace(buffer=source))
            builder.end_round()
            return halving, None
        if role is Role.SWAP:
            held, given = _halves(held, origin)
            builder.send(partner, given._replace(buffer=source))
        builder.combine(partner, origin, held._replace(buffer=source), held)
        builder.end_round()
        source = buffer
    return halving, held
