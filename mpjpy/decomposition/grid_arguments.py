"""Checks the arguments of a Grid and of its methods, and fills in their defaults."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy.collectives import even_edges
from mpjpy.decomposition.geometry import Axis, Decomposition, Widths

_WHOLE = int, np.integer


def checked_decomposition(
    shape: Any, dims: Any, periodic: Any, halo: Any, order: Any, ranks: Any, size: int
) -> Decomposition:
    """Return the decomposition that the arguments of `Grid` ask for, on `size` ranks."""
    shape = _counts("shape", shape if _is_iterable(shape) else [shape], shape)
    ndim = len(shape)
    if not ndim:
        raise ValueError("shape is empty; a grid needs at least one axis")
    if not (isinstance(order, str) and order in ("C", "F")):
        raise ValueError(f'order must be "C" or "F", not {order!r}')
    if ranks is not None:
        size = _checked_ranks(ranks, size)
    entries = _checked_dims(dims, shape, size)
    counts = tuple(map(_block_count, entries))
    if math.prod(counts) != size:
        cure = "; to leave the other ranks without cells, pass ranks=" * (ranks is None)
        raise ValueError(
            f"dims {counts} make {math.prod(counts)} blocks, but there are {size} ranks"
            + (f"{cure}{math.prod(counts)}" if cure and 0 < math.prod(counts) < size else "")
        )
    edges = map(_edges, range(ndim), shape, entries)
    halos = _widths("halo", halo, ndim)
    axes = tuple(map(Axis, edges, _flags("periodic", periodic, ndim), halos, halos))
    return Decomposition(axes, "C" if order == "C" else "F")


def signature_of(decomposition: Decomposition) -> tuple[Any, ...]:
    """Return what the ranks must agree on about a grid, in a form that an error can show."""
    shape = decomposition.shape
    dims = tuple(
        axis.block_count if axis.edges == _edges(0, axis.edges[-1], axis.block_count) else axis.cuts
        for axis in decomposition.axes
    )
    periodic = tuple(axis.periodic for axis in decomposition.axes)
    words = (
        shape,
        "dims=",
        dims,
        "periodic=",
        periodic,
        "halo=",
        halos_of(decomposition),
        "order=",
        decomposition.order,
    )
    staggered = tuple(number for number, axis in enumerate(decomposition.axes) if axis.staggered)
    return (*words, "staggered=", staggered) if staggered else words


def halos_of(decomposition: Decomposition) -> tuple[int | Widths, ...]:
    """Return each axis's halo as one number, or as (low, high) if the two differ."""
    halos = [axis.halo for axis in decomposition.axes]
    return tuple([low if low == high else (low, high) for low, high in halos])


def checked_width(decomposition: Decomposition, width: Any) -> tuple[Widths, ...]:
    """Return for each axis the (low, high) ghost cells that an exchange of `width` fills."""
    halos = [axis.halo for axis in decomposition.axes]
    widths = _widths("width", width, len(decomposition.axes))
    limits = map(max, halos) if _is_iterable(width) else [max(map(max, halos))] * len(halos)
    if any(max(pair) > limit for pair, limit in zip(widths, limits, strict=True)):
        raise ValueError(f"width {width!r} is more than the grid's halo, {halos_of(decomposition)}")
    return tuple((min(a[0], b[0]), min(a[1], b[1])) for a, b in zip(halos, widths, strict=True))


def checked_index(name: str, given: Any, count: int, lowest: int = 0) -> int:
    """Return an index from 0 to `count` - 1. Negative ones, down to `lowest`, count backwards."""
    if type(given) is not int and (type(given) is bool or not isinstance(given, _WHOLE)):
        raise TypeError(f"{name} must be a whole number, not {given!r}")
    if not lowest <= given < count:
        raise ValueError(f"{name} must be from {lowest} to {count - 1}, not {given}")
    return int(given) % count


def checked_cells(indexes: Any, ndim: int) -> NDArray[Any]:
    """Return `indexes` as an integer array whose last axis has the coordinates of a cell."""
    cells: NDArray[Any] = np.asarray(indexes)
    if cells.shape == (0,):
        cells = cells.reshape(0, ndim)
    if cells.shape[-1:] != (ndim,):
        raise ValueError(
            f"indexes has shape {cells.shape}; expected the {ndim} coordinates along its last axis"
        )
    if cells.size and cells.dtype.kind not in "iu":
        raise TypeError(
            f"indexes must be whole numbers, but are {cells.dtype}; "
            "for positions, pass np.floor(positions).astype(int)"
        )
    if cells is not indexes and np.ma.is_masked(indexes):
        raise IndexError("some of indexes are masked, and have no owner; leave those cells out")
    if cells.dtype.kind == "u" and int(cells.max(initial=0)) >> 63:
        raise IndexError(f"index {cells.max()} is outside every grid")
    return cells


def _is_iterable(value: Any) -> bool:
    """NumPy's test is slow for a number, since it raises and catches an exception."""
    return not isinstance(value, int) and np.iterable(value)


def _checked_ranks(ranks: Any, size: int) -> int:
    if type(ranks) is bool or not isinstance(ranks, _WHOLE) or not 1 <= ranks <= size:
        raise ValueError(f"ranks must be a whole number from 1 to {size}, not {ranks!r}")
    return int(ranks)


def _checked_dims(dims: Any, shape: tuple[int, ...], size: int) -> list[Any]:
    """Return for each axis a number of blocks, or their lengths. Choose those that are None."""
    if dims is None:
        return _choose_dims(shape, size)
    entries: list[Any] = list(per_axis("dims", dims, len(shape)))
    free, fixed = [], 1
    for axis, entry in enumerate(entries):
        if entry is None:
            free.append(axis)
            continue
        has_lengths = _is_iterable(entry)
        counts = _counts("dims", entry if has_lengths else [entry], dims)
        if not has_lengths and not counts[0]:
            raise ValueError(f"dims {dims!r} make 0 blocks; pass None for an axis to be chosen")
        entries[axis] = counts if has_lengths else counts[0]
        fixed *= _block_count(entries[axis])
    if free:
        if not fixed or size % fixed:
            raise ValueError(f"dims {dims!r} fix {fixed} blocks, which do not divide {size} ranks")
        chosen = _choose_dims([shape[axis] for axis in free], size // fixed)
        for axis, count in zip(free, chosen, strict=True):
            entries[axis] = count
    return entries


def _block_count(entry: int | Sequence[int]) -> int:
    return entry if isinstance(entry, int) else len(entry)


def per_axis(name: str, given: Any, ndim: int) -> tuple[Any, ...]:
    """Return the argument `name`, which is one value for all axes or one for each, as a tuple."""
    values = tuple(given) if _is_iterable(given) else (given,) * ndim
    if len(values) != ndim:
        hint = f"; for one axis, write ({given!r},)" * (ndim == 1 and name != "periodic")
        raise ValueError(
            f"{name} must have one value for each of {ndim} axes, but is {given!r}{hint}"
        )
    return values


def _counts(name: str, values: Any, given: Any) -> tuple[int, ...]:
    values = tuple(values)
    for value in values:
        if not (isinstance(value, _WHOLE) and value >= 0):
            raise ValueError(f"{name} must hold whole numbers, 0 or more, but is {given!r}")
    return tuple(map(int, values))


def _widths(name: str, given: Any, ndim: int) -> list[Widths]:
    widths = []
    for entry in per_axis(name, given, ndim):
        pair = _counts(name, entry if _is_iterable(entry) else (entry, entry), given)
        if len(pair) != 2:
            raise ValueError(f"{name} takes a number or (low, high) for an axis, but is {given!r}")
        widths.append(pair)
    return widths


def _flags(name: str, given: Any, ndim: int) -> tuple[bool, ...]:
    values = per_axis(name, given, ndim)
    for value in values:
        if not (type(value) is bool or (np.isscalar(value) and value in (False, True))):
            raise ValueError(f"{name} must hold True or False, but is {given!r}")
    return tuple(map(bool, values))


def _edges(number: int, length: int, blocks: int | Sequence[int]) -> tuple[int, ...]:
    if isinstance(blocks, int):
        return even_edges(length, blocks)
    if sum(blocks) != length:
        raise ValueError(
            f"the blocks {list(blocks)} in dims add up to {sum(blocks)}, "
            f"but axis {number} has {length} cells"
        )
    return (0, *itertools.accumulate(blocks))


def _choose_dims(shape: Sequence[int], size: int) -> list[int]:
    """Spread `size` ranks evenly over the axes that have room for them, long axes first."""
    factors, factor = [], 2
    while size > 1:
        if size % factor:
            factor += 1
        else:
            factors.append(factor)
            size //= factor
    dims = [1] * len(shape)
    for factor in reversed(factors):
        merits = [(n >= d * factor, -d, n) for n, d in zip(shape, dims, strict=True)]
        dims[merits.index(max(merits))] *= factor
    return dims
