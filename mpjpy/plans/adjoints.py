"""The adjoints of a grid's steps, which are linear maps of all ranks' fields. All are collective.

A step copies or adds some boxes to others. Its adjoint adds the latter back to the former, which an
Exchange over the same boxes does in `reverse`. What a step overwrites has no effect, and becomes 0.
"""

import weakref
from collections.abc import Sequence

import numpy as np

from mpjpy.decomposition.fields import Array
from mpjpy.decomposition.routes import Round
from mpjpy.plans.exchange import Exchange
from mpjpy.plans.grid import Grid
from mpjpy.plans.step import Step
from mpjpy.plans.subdomains import rounds_of

_EXCHANGE, _ACCUMULATE = Step("exchange", corners=True), Step("accumulate", op="sum")
_plans: weakref.WeakKeyDictionary[Grid, dict[Step, tuple[Exchange, list[Round]]]]
_plans = weakref.WeakKeyDictionary()


def _plan_of(grid: Grid, step: Step) -> tuple[Exchange, list[Round]]:
    """Return a step's rounds, and the Exchange of the last. Only that involves other ranks."""
    known = _plans.setdefault(grid, {})
    if step not in known:
        rounds = rounds_of(grid._subdomain, step)
        send, recv = ({r: [*boxes] for r, boxes in side.items() if boxes} for side in rounds[-1])
        known[step] = Exchange(grid.comm, send, recv), rounds
    return known[step]


def exchange_adjoint(grid: Grid, fields: Sequence[Array]) -> None:
    """Apply the adjoint of `grid.exchange` in place."""
    plan, rounds = _plan_of(grid, _EXCHANGE)
    plan.reverse(*fields)
    for field in fields:
        for boxes in rounds[-1][1].values():
            for box in boxes:
                field[box] = 0
        for sends, receives in reversed(rounds[:-1]):
            for rank, targets in receives.items():
                for source, target in zip(sends[rank], targets, strict=True):
                    field[source] += field[target]
                    field[target] = 0


def accumulate_adjoint(grid: Grid, fields: Sequence[Array]) -> None:
    """Apply the adjoint of `grid.accumulate` in place."""
    _plan_of(grid, _ACCUMULATE)[0].reverse(*fields)


def redistribute_adjoint(grid: Grid, to: Grid, field: Array, out: Array) -> None:
    """Apply the adjoint of `grid.redistribute`. `field` is on `to`, and `out` on `grid`."""
    decomposition = grid._decomposition
    if any(axis.staggered for axis in to._decomposition.axes):  # blocks share their last points
        interior, field = field[to.interior], np.zeros_like(field)
        field[to.interior] = interior
        to.accumulate(field)
    result = to.redistribute(field, grid)
    places = zip(decomposition.axes, grid.coords, strict=True)
    owned = [(axis, coord, axis.owned(coord)) for axis, coord in places]
    box = tuple(axis.local(coord, cells.start, cells.stop) for axis, coord, cells in owned)
    out[...] = 0
    out[box] = result[box]
