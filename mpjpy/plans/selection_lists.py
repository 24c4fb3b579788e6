"""An Exchange's selection as a list of items: do two ranks agree, and do the items overlap?"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache
from types import EllipsisType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from mpjpy.decomposition.fields import Array
from mpjpy.plans._plans import overlaps_of_rows
from mpjpy.plans.argument_cache import cached_if_plain
from mpjpy.plans.row_selections import RowKey, RowSelection
from mpjpy.plans.view_selections import (
    BoxSelection,
    FunctionSelection,
    StridedView,
    zeros_with_layout,
)

_Cells = tuple[slice | int | EllipsisType, ...] | Callable[[Array], Array]
Selection = slice | ArrayLike | _Cells | Sequence[_Cells]
SelectionItem = RowSelection | FunctionSelection
ItemsByPeer = tuple[tuple[SelectionItem, ...], ...]
ResolvedItem = RowKey | StridedView
KnownShapes = list[tuple[int | None, ...]]
"""The `extents` of each item. The list is empty if a rank does not name the peer."""

_SEQUENCES = list, tuple
_box = cached_if_plain(BoxSelection)


def selection_items(selection: Any, where: str) -> tuple[SelectionItem, ...]:
    """Check a selection as far as that can be done without a field."""
    if type(selection) is np.ndarray:
        return (RowSelection(selection, where),)
    if (view := _view(selection, where)) is not None:
        return (view,)
    # Testing the set of types is much faster than testing each index of a long list.
    kinds = set(map(type, selection)) if isinstance(selection, _SEQUENCES) else set()
    if kinds <= {int} or all(issubclass(kind, int | np.generic) for kind in kinds):
        return (RowSelection(selection, where),)
    views = [_view(each, f"{where}[{number}]") for number, each in enumerate(selection)]
    if not any(view or type(each) is slice for view, each in zip(views, selection, strict=True)):
        return (RowSelection(selection, where),)
    if None in views:
        number = views.index(None)
        raise IndexError(
            f"{where}[{number}] is {selection[number]!r}; a list must hold only row indexes, or "
            "only functions and tuples of slices, such as (slice(2, 5),)"
        )
    return tuple(filter(None, views))


def _view(given: Any, where: str) -> FunctionSelection | None:
    if callable(given):
        return FunctionSelection(given, where)
    if isinstance(given, tuple) and {slice, EllipsisType} & set(map(type, given)):
        return _box(given, where)
    return None


def is_empty(shapes: KnownShapes) -> bool:
    """Tell whether a selection of these shapes selects nothing of any field."""
    return 0 in shapes[0] if len(shapes) == 1 else all(0 in extents for extents in shapes)


def describe_mismatch(rank: int, peer: int, offered: KnownShapes, expected: KnownShapes) -> str:
    """Return the error's text if `peer` expects other shapes than `rank` sends, else nothing."""
    if offered == expected or is_empty(offered + expected):
        return ""
    position = ""
    if len(offered) == len(expected):
        wrong = [n for n, pair in enumerate(zip(offered, expected, strict=True)) if _differ(*pair)]
        if not wrong:
            return ""
        position = f", as item {wrong[0]} of their lists" * (len(offered) > 1)
        offered, expected = [offered[wrong[0]]], [expected[wrong[0]]]
    gives, takes = _in_words(offered), _in_words(expected)
    return f"rank {rank} sends {gives} to rank {peer}, which expects {takes} from it{position}"


def _differ(one: tuple[int | None, ...], other: tuple[int | None, ...]) -> bool:
    return any(a != b and None not in (a, b) for a, b in zip(one, other, strict=False))


def _in_words(shapes: KnownShapes) -> str:
    if len(shapes) != 1:
        return f"a list of {len(shapes)} views" if shapes else "nothing"
    if len(extents := shapes[0]) > 1:
        return "a box of " + " x ".join("?" if n is None else str(n) for n in extents)
    words = {(): "a view", (None,): "a slice of rows", (1,): "1 row"}
    return words.get(extents) or f"{extents[0]} rows"


class ResolvedSelections(NamedTuple):
    """The items for each peer in fields of one layout, and whether any of them share cells."""

    send: list[list[ResolvedItem]]
    recv: list[list[ResolvedItem]]
    sent_and_received: bool
    received_twice: bool


def resolve_rows(send: Any, recv: Any, length: int) -> ResolvedSelections:
    """Like `resolve`, if each peer has one RowSelection. Then only the field's length matters."""
    sent = [[rows.resolve(length)] for (rows,) in send]
    received = [[rows.resolve(length)] for (rows,) in recv]
    return ResolvedSelections(sent, received, *overlaps_of_rows(sent, received, length))


def resolve(send: ItemsByPeer, recv: ItemsByPeer, layout: StridedView) -> ResolvedSelections:
    """Check the items against a field's dtype, shape and strides, and find where they lie."""
    zeros = zeros_with_layout(layout)

    def resolved_item(item: SelectionItem) -> ResolvedItem:
        return item.resolve(len(zeros)) if isinstance(item, RowSelection) else item.resolve(zeros)

    sent, received = ([list(map(resolved_item, items)) for items in side] for side in (send, recv))
    reads, writes = ([item for items in side for item in items] for side in (sent, received))
    written, twice = _WrittenCells(layout, reads + writes), False
    for item in writes:
        twice |= written.overlaps(item)
        written.add(item)
    return ResolvedSelections(sent, received, any(map(written.overlaps, reads)), twice)


resolve_boxes = lru_cache(64)(resolve)
"""For plans that select only boxes. Equal boxes are mostly one object, so the key is cheap."""


class _WrittenCells:
    """A map of the parts of a field's memory that receives write.

    It has one flag for each cell, or for each smaller unit if some view selects parts of cells.
    """

    def __init__(self, layout: StridedView, items: list[ResolvedItem]) -> None:
        sizes = []
        for view in layout, *items:
            if isinstance(view, StridedView):
                sizes += [view.dtype.itemsize, view.offset, *view.strides]
        self._unit = math.gcd(*sizes) or 1
        self._byte_range = layout.byte_range()
        self._flags = np.zeros(len(self._byte_range) // self._unit, bool)
        self._rows = self._flags_of(layout)

    def overlaps(self, item: ResolvedItem) -> bool:
        flags = self._flags_of(item) if isinstance(item, StridedView) else self._rows[item]
        return bool(np.count_nonzero(flags))

    def add(self, item: ResolvedItem) -> None:
        if isinstance(item, StridedView):
            self._flags_of(item).fill(True)
        else:
            self._rows[item] = True

    def _flags_of(self, view: StridedView) -> Array:
        shape = *view.shape, view.dtype.itemsize // self._unit
        strides = *[stride // self._unit for stride in view.strides], 1
        start = (view.offset - self._byte_range.start) // self._unit
        return np.ndarray(shape, bool, self._flags, start, strides)
