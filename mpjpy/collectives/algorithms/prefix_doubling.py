"""`scan` and `exscan`, in which the reach of each rank's total doubles in each round.

In round k a rank sends its total to the rank 2**k above it. It puts what comes from 2**k below in
front of its total, and for `exscan` also in front of its result.

See Hillis and Steele, "Data parallel algorithms" (Communications of the ACM, 1986).
"""

from collections.abc import Iterator

from mpjpy.collectives.algorithms import buffers
from mpjpy.collectives.algorithms.butterfly import bits_below
from mpjpy.collectives.algorithms.topology import Topology
from mpjpy.schedule import Builder, OperandName, Origin

_INPUT, _RESULT = OperandName(buffers.INPUT), OperandName(buffers.RESULT)
_WORK, _LOWER = OperandName(buffers.WORK), OperandName(buffers.LOWER)


def scan(topology: Topology, _root: int) -> Builder:
    builder, total = Builder(), _INPUT
    for dest, source in _partners(topology):
        if dest is not None:
            builder.send(dest, total)
        if source is not None and dest is None:
            builder.combine(source, Origin.LOWER, total, _RESULT)
        elif source is not None:  # the total must not change while it is being sent
            builder.receive(source, _LOWER)
            builder.end_round()
            builder.combine_locally(_LOWER, total, _RESULT)
        total = total if source is None else _RESULT
        builder.end_round()
    if total == _INPUT:
        builder.copy(_INPUT, _RESULT)
    return builder


def exscan(topology: Topology, _root: int) -> Builder:
    builder, total = Builder(), _INPUT
    for dest, source in _partners(topology):
        if dest is not None:
            builder.send(dest, total)
        if source is not None and dest is None and total == _INPUT:
            builder.receive(source, _RESULT)
            total = _WORK
        elif source is not None:
            builder.receive(source, _LOWER)
            builder.end_round()
            if dest is not None:  # first, since the result may overwrite the input
                builder.combine_locally(_LOWER, total, _WORK)
            if total == _INPUT:
                builder.copy(_LOWER, _RESULT)
            else:
                builder.combine_locally(_LOWER, _RESULT, _RESULT)
            total = _WORK
        builder.end_round()
    return builder


def inline_scan(topology: Topology, _root: int) -> Builder:
    """Return the same rounds for inline data, which keeps its own total and result."""
    builder = Builder()
    for dest, source in _partners(topology):
        if dest is not None:
            builder.send_inline(dest)
        if source is not None:
            builder.receive_inline(source, Origin.LOWER)
        builder.end_round()
    return builder


def _partners(topology: Topology) -> Iterator[tuple[int | None, int | None]]:
    rank, size = topology.rank, topology.size
    for reach in bits_below(size):
        yield rank + reach if rank + reach < size else None, rank - reach if rank >= reach else None
