"""Ghost rows of a mesh or a sparse matrix, and ghost cells of blocks that meet in any way."""

from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mpjpy.comm import Comm, collective, numba_type
from mpjpy.decomposition.fields import Field, check_comm, checked_fields
from mpjpy.engine import PROC_NULL, recorded
from mpjpy.errors import CollectiveMismatchError
from mpjpy.plans._plans import ExchangeSteps, StepViews
from mpjpy.plans.id_directory import routes_of_ids
from mpjpy.plans.row_selections import RowSelection
from mpjpy.plans.selection_lists import (
    KnownShapes,
    ResolvedItem,
    ResolvedSelections,
    Selection,
    SelectionItem,
    describe_mismatch,
    is_empty,
    resolve,
    resolve_boxes,
    resolve_rows,
    selection_items,
)
from mpjpy.plans.step import Step
from mpjpy.plans.view_selections import BoxSelection, StridedView
from mpjpy.selections import check_op
from mpjpy.vocabulary import constant_advice

_CACHED_LAYOUTS = 32  # a plan keeps its resolved selections for this many layouts of a field
_NOTHING: tuple[KnownShapes, KnownShapes] = [], []


class Exchange(ExchangeSteps):
    """A plan that copies parts of fields between the ranks of `comm`. Collective.

    `send` maps a rank to the selection that it gets from this one, and `recv` maps a rank to the
    selection that it fills here. A selection is rows: a slice, indexes or a mask of a field's first
    axis. Or it is a tuple of slices, a function that returns a view of a field, or a list of tuples
    and functions. Values land by logical index. If two ranks disagree on a shape that is known
    without a field, every rank gets a CollectiveMismatchError.
    """

    @recorded("Exchange()")
    def __init__(
        self,
        comm: Comm,
        send: Mapping[int, Selection] | None = None,
        recv: Mapping[int, Selection] | None = None,
        *,
        timeout: float | None = None,
    ) -> None:
        check_comm(comm)
        with collective(comm, "Exchange", timeout) as call:
            sent, received = _by_rank("send", send, comm.size), _by_rank("recv", recv, comm.size)
            ours: dict[int, tuple[KnownShapes, KnownShapes]] = {}
            for peer in sent | received:
                ours[peer] = _known_shapes(sent, peer), _known_shapes(received, peer)
            theirs = call.deliver(ours)
        self._send_ranks: list[int] = []
        self._recv_ranks: list[int] = []
        with collective(comm, "Exchange", timeout) as call:
            own = ""
            for peer in sorted(ours | theirs):
                given, taken = ours.get(peer, _NOTHING)
                offered, expected = theirs.get(peer, _NOTHING)
                own = own or describe_mismatch(comm.rank, peer, given, expected)
                if not (is_empty(given) and is_empty(expected)):
                    self._send_ranks.append(peer)
                if not (is_empty(taken) and is_empty(offered)):
                    self._recv_ranks.append(peer)
            _, mismatch = call.agree((), (comm.rank if own else comm.size, own), min)
        if mismatch:
            raise CollectiveMismatchError(f"the ranks' plans disagree: {mismatch}")
        self._open(comm, ())
        self._sent = tuple(map(sent.__getitem__, self._send_ranks))
        self._received = tuple(map(received.__getitem__, self._recv_ranks))
        kinds = set(map(type, chain(*self._sent, *self._received)))
        self._only_rows = kinds <= {RowSelection}
        self._find: Callable[..., ResolvedSelections] = (
            resolve_rows
            if self._only_rows
            else resolve_boxes
            if kinds == {BoxSelection}
            else resolve
        )
        self._resolved: dict[StridedView | int, ResolvedSelections] = {}

    @classmethod
    @recorded("Exchange.from_ids")
    def from_ids(
        cls, comm: Comm, owned: ArrayLike, ghosts: ArrayLike, *, timeout: float | None = None
    ) -> Self:
        """Return the plan that fills each ghost from the rank that owns its id. Collective.

        A field's rows are the `owned` ones, then the `ghosts`. Both are global int64 ids, in any
        order and however sparse. An id with no owner, or two, is a CollectiveMismatchError on
        every rank.
        """
        check_comm(comm)
        send, recv, length = routes_of_ids(comm, owned, ghosts, timeout)
        plan = cls(comm, send, recv, timeout=timeout)
        plan._leading_shape = (length,)
        return plan

    @property
    def _numba_type_(self) -> Any:
        return numba_type("Exchange")

    def _checked(self, step: Step, fields: Sequence[Any]) -> list[Field]:
        arrays = checked_fields(fields, self._leading_shape, step.keys)
        if step.op and self._only_rows:
            for array in arrays:
                check_op(step.op, array.dtype)
        return arrays

    def _peers(self, step: Step) -> tuple[list[int], list[int]]:
        """Return the ranks that this one sends to in a step, and those that it receives from."""
        if step.op:
            return self._recv_ranks, self._send_ranks
        return self._send_ranks, self._recv_ranks

    def _describe(self, views: StepViews) -> None:
        """Add the messages of a step."""
        step, resolved = views.step, map(self._resolve, views.fields)
        given, taken, collisions, repeats = zip(*resolved, strict=True)
        if step.op:
            given, taken = taken, given
        dests, sources = self._peers(step)
        staged = step.op or any(repeats)
        for position, rank in enumerate(dests):
            views.send(rank, _parts(views, given, position, written=False))
        for position, rank in enumerate(sources):
            parts = _parts(views, taken, position, written=True)
            views.receive(rank, views.staged(rank, parts) if staged else parts)
        views.collides = not staged and any(collisions)
        views.may_collide = not staged and len(given) > 1

    def _resolve(self, field: Field) -> ResolvedSelections:
        layout = len(field) if self._only_rows else StridedView.of(field)
        resolved = self._resolved.pop(layout, None) or self._find(
            self._sent, self._received, layout
        )
        if len(self._resolved) >= _CACHED_LAYOUTS:
            del self._resolved[next(iter(self._resolved))]
        self._resolved[layout] = resolved
        return resolved

    def __repr__(self) -> str:
        return f"<Exchange: to ranks {self._send_ranks}, from ranks {self._recv_ranks}>"


def _by_rank(name: str, given: Any, size: int) -> dict[int, tuple[SelectionItem, ...]]:
    if given is None:
        return {}
    if type(given) is not dict and not isinstance(given, Mapping):
        raise ValueError(f"{name} must map ranks to selections, but is a {type(given).__name__}")
    items = {}
    for rank, selection in given.items():
        is_whole = type(rank) is int or isinstance(rank, int | np.integer)
        if is_whole and 0 <= rank < size:
            items[int(rank)] = selection_items(selection, f"{name}[{rank}]")
        elif not (is_whole and rank == PROC_NULL):
            advice = constant_advice(rank, "PROC_NULL")
            raise ValueError(f"{name} names {rank!r}; expected ranks from 0 to {size - 1}{advice}")
    return items


def _known_shapes(side: dict[int, tuple[SelectionItem, ...]], rank: int) -> KnownShapes:
    return [item.extents for item in side.get(rank, ())]


def _parts(
    views: StepViews, by_field: Sequence[list[list[ResolvedItem]]], position: int, written: bool
) -> list[Any]:
    """Return the views of all fields that make up the message of the peer at `position`."""
    parts = []
    for number, by_peer in enumerate(by_field):
        for item in by_peer[position]:
            if not isinstance(item, StridedView):
                parts.append(views.rows(number, item))
                continue
            if written and item.why_read_only:
                raise ValueError(item.why_read_only)
            parts.append(views.noted(item.onto(views.fields[number]), number))
    if views.step.op:
        for part in parts:
            check_op(views.step.op, part.dtype)
    return parts
