"""Which boxes of a local array go to which rank, in each operation on a grid."""

from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from mpjpy.decomposition.geometry import Axis, Box, Decomposition, Span

Routes = dict[int, list[Box]]
"""For each rank, boxes of this rank's local array."""
Side = tuple[int, slice, bool]
"""A box on one axis: the peer's block, this rank's cells, and whether those are ghosts."""
AxisRound = tuple[list[Side], list[Side]]
"""The sides on one axis of the boxes that this rank sends, and of those that it receives."""
Role = Literal["waiting", "moving", "filled"]
"""Whether a later round, this round or an earlier round fills the halo of an axis."""


class Round(NamedTuple):
    """One round of messages: the boxes that this rank sends to and receives from each rank.

    A rank may name itself. Both ends list the boxes in the same order.
    """

    sends: Routes
    receives: Routes


def halo_rounds(decomposition: Decomposition, rank: int, corners: bool) -> list[Round]:
    """Return the rounds that fill a rank's halos. Only the last round involves other ranks.

    A periodic axis with a single block needs no other rank, so a local copy fills its halo first,
    and later rounds send that halo along. So its corners are filled by a few large boxes instead of
    many thin ones. The last axis comes first, which leaves the longest contiguous runs to the
    others. A staggered grid has one round, because a halo beside a shared point must come from that
    point's owner.
    """
    axes, coords, strides = decomposition.axes, decomposition.coords_of(rank), decomposition.strides
    ghost_axes = range(1, 1 + (len(axes) if corners else 1))

    def round_of(roles: Iterable[Role]) -> Round:
        places = zip(axes, coords, roles, strict=True)
        sends, receives = zip(*[_halo_sides(*place, corners) for place in places], strict=True)
        return Round(_routes(strides, sends, ghost_axes), _routes(strides, receives, ghost_axes))

    early: list[Role] = ["waiting"] * len(axes)
    last: list[Role] = ["moving"] * len(axes)
    rounds = []
    if not any(axis.staggered for axis in axes):
        for number, axis in reversed(list(enumerate(axes))):
            if axis.block_count == 1 and axis.periodic and axis.length:
                early[number] = "moving"
                rounds.append(round_of(early))
                early[number] = last[number] = "filled" if corners else "waiting"
    return [*rounds, round_of(last)]


@lru_cache(256)  # the rounds of a grid, and grids of several sizes, have axes in common
def _halo_sides(axis: Axis, own: int, role: Role, corners: bool) -> AxisRound:
    if role == "filled":
        return ([(own, axis.with_filled_halo(own), False)],) * 2

    def spans(source: int, dest: int) -> list[Span]:
        if source == dest and corners and not axis.periodic:
            return axis.owned_with_boundary(own)
        if role == "moving":
            return axis.local_spans(source, dest)
        return axis.interior_spans(own, axis, own)

    return _sides(own, axis.neighbor_coords(own) if role == "moving" else [own], spans)


def accumulate_round(decomposition: Decomposition, rank: int) -> Round:
    """Return the round that sends every ghost cell and shared point to the cell's owner."""
    strides, ghost_axes = decomposition.strides, range(1, 1 + len(decomposition.axes))
    owned, copies = zip(
        *map(_accumulate_sides, decomposition.axes, decomposition.coords_of(rank)), strict=True
    )
    return Round(_routes(strides, copies, ghost_axes), _routes(strides, owned, ghost_axes))


def _accumulate_sides(axis: Axis, own: int) -> AxisRound:
    """Here any cell that a block holds but does not own counts as a ghost."""

    def spans(source: int, dest: int) -> list[Span]:
        found = axis.local_spans(source, dest)
        return [Span(cells, copy, source != dest or cells != copy) for cells, copy, _ in found]

    return _sides(own, axis.neighbor_coords(own), spans)


def redistribute_round(decomposition: Decomposition, to: Decomposition, rank: int) -> Round:
    """Return the round that fills the interiors of `to` from the blocks of `decomposition`."""
    sends: list[list[Side]] = []
    receives: list[list[Side]] = []
    for old, new, source, dest in zip(
        decomposition.axes, to.axes, decomposition.coords_of(rank), to.coords_of(rank), strict=True
    ):
        given = ((n, old.interior_spans(source, new, n)) for n in range(new.block_count))
        taken = ((n, old.interior_spans(n, new, dest)) for n in range(old.block_count))
        sends.append([(n, span.source, False) for n, spans in given for span in spans])
        receives.append([(n, span.target, False) for n, spans in taken for span in spans])
    return Round(
        _routes(to.strides, sends, range(1)), _routes(decomposition.strides, receives, range(1))
    )


def _sides(own: int, blocks: list[int], spans: Callable[[int, int], list[Span]]) -> AxisRound:
    """`spans(source, dest)` gives the cells that one of `blocks` sends to another."""
    sends: list[Side] = []
    receives: list[Side] = []
    for block in blocks:
        given = spans(own, block)
        for cells, _, ghost in given:
            sends.append((block, cells, ghost))
        for _, cells, ghost in given if block == own else spans(block, own):
            receives.append((block, cells, ghost))
    return sends, receives


def _routes(strides: list[int], sides: Sequence[list[Side]], ghost_axes: range) -> Routes:
    """Combine the `sides` of each axis into boxes. Keep those with ghosts on so many axes."""
    boxes: list[tuple[int, Box, int]] = [(0, (), 0)]
    for stride, choices in zip(strides, sides, strict=True):
        boxes = [
            (peer + block * stride, (*box, cells), ghosts + ghost)
            for peer, box, ghosts in boxes
            for block, cells, ghost in choices
        ]
    found: Routes = {}
    for peer, box, ghosts in boxes:
        if ghosts in ghost_axes:
            found.setdefault(peer, []).append(box)
    return dict(sorted(found.items())) if len(found) > 1 else found
