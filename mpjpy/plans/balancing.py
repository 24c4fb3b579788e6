"""New cuts for a grid, which even out the cost of its cells along each axis.

A *layer* is all the cells that have one index on an axis. For each axis:

1. The ranks whose blocks span the same layers send their sums of each layer to the first of them.
2. All ranks learn the cost of each block's layers, and so the cost of those before it.
3. The rank that holds the layer in which the k-th equal share ends puts cut k at its nearer side.

So a block costs at most its share and one layer, and no rank holds the costs of a whole axis. These
are the shifted cuts of LAMMPS's `balance` command, found from prefix sums instead of by bisection.
"""

import operator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.collectives import Collective
from mpjpy.decomposition.geometry import NO_BLOCK, Axis, Decomposition
from mpjpy.errors import ShapeMismatchError
from mpjpy.plans.subdomains import Subdomain
from mpjpy.selections import as_array, fetched

Costs = NDArray[np.float64]


def balanced_decomposition(call: Collective, subdomain: Subdomain, weights: Any) -> Decomposition:
    """Return the same decomposition with new edges. All ranks get the same one."""
    axes = subdomain.decomposition.axes
    held = _layer_costs(call, subdomain, _checked_weights(subdomain, weights))

    totals = [np.zeros(axis.block_count) for axis in axes]
    for number, costs in held.items():
        totals[number][subdomain.coords[number]] = costs.sum()
    totals = call.agree((), totals, _added)

    edges = [np.zeros(axis.block_count + 1, np.int64) for axis in axes]
    for number, costs in held.items():
        _place_cuts(edges[number], axes[number], subdomain.coords[number], totals[number], costs)
    edges = call.agree((), edges, _added)

    return subdomain.decomposition.with_axis_values(
        "edges", list(map(_spread, axes, edges, totals))
    )


def _checked_weights(subdomain: Subdomain, weights: Any) -> NDArray[Any]:
    if any(axis.staggered for axis in subdomain.decomposition.axes):
        raise ValueError("a staggered grid has no cuts of its own; balance the grid of its cells")
    is_list = isinstance(weights, list | tuple)
    array = np.array(weights) if is_list else as_array(fetched(weights, "weights"), "weights")
    shape = tuple(cells.stop - cells.start for cells in subdomain.slices)
    if array.shape != shape:
        raise ShapeMismatchError(
            f"weights has shape {array.shape}; expected this rank's block without halos, {shape}"
        )
    if array.dtype.kind not in "biuf":
        raise TypeError(f"weights must be real numbers, but are {array.dtype}")
    if array.size and not 0 <= array.min() <= array.max() < np.inf:
        cell = np.argwhere(~((array >= 0) & np.isfinite(array)))[0].tolist()
        raise ValueError(
            f"weights{cell} is {array[tuple(cell)]}; expected a finite cost, 0 or more"
        )
    return array


def _layer_costs(call: Collective, subdomain: Subdomain, weights: NDArray[Any]) -> dict[int, Costs]:
    """Take step 1. Return the costs of this rank's layers on each axis for which it has them."""
    outgoing: dict[int, dict[int, Costs]] = {}
    for number, coord in enumerate(subdomain.coords):
        if coord != NO_BLOCK:
            others = tuple(axis for axis in range(weights.ndim) if axis != number)
            first = coord * subdomain.strides[number]
            outgoing.setdefault(first, {})[number] = weights.sum(others, np.float64)
    held: dict[int, Costs] = {}
    for _, sums in sorted(call.deliver(outgoing, (subdomain.signature,)).items()):
        for number, costs in sums.items():
            held[number] = held.get(number, 0.0) + costs
    return held


def _added(lower: list[NDArray[Any]], higher: list[NDArray[Any]]) -> list[NDArray[Any]]:
    """Only one rank sets each entry, so the sum is exact."""
    return list(map(operator.add, lower, higher))


def _place_cuts(edges: NDArray[Any], axis: Axis, coord: int, totals: Costs, costs: Costs) -> None:
    """Take step 3, for the layers of block `coord`."""
    before = np.append(0.0, totals.cumsum())
    if not 0 < before[-1] < np.inf:
        return
    shares = np.linspace(0, before[-1], axis.block_count + 1)
    cuts = np.flatnonzero((before[coord] < shares) & (shares <= before[coord + 1]))
    wanted, reached = shares[cuts] - before[coord], np.append(0.0, costs.cumsum())
    above = np.searchsorted(reached, wanted).clip(1, len(costs))
    is_below_nearer = wanted - reached[above - 1] < reached[above] - wanted
    edges[cuts] = axis.edges[coord] + above - is_below_nearer


def _spread(axis: Axis, edges: NDArray[Any], totals: Costs) -> tuple[int, ...]:
    """Move the edges apart until each block has a cell. An axis without cost keeps its cuts."""
    if totals.sum() == np.inf:
        raise ValueError("the weights add up to more than a float64 holds; scale them down")
    if not totals.any():
        return axis.edges
    cells = axis.edges[-1]
    least = np.arange(len(edges)) * (cells >= axis.block_count)
    edges[-1] = cells
    spread = np.minimum(np.maximum.accumulate(edges - least), cells - least[-1]) + least
    return tuple(spread.tolist())
