"""Ghost rows of a mesh or a sparse matrix, and ghost cells of blocks that meet in any way."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from mpjpy.comm import Comm, collective
from mpjpy.decomposition.fields import Field, check_comm, checked_fields
from mpjpy.engine import PROC_NULL, recorded
from mpjpy.errors import CollectiveMismatchError
from mpjpy.plans._plans import ExchangeSteps
from mpjpy.plans.id_directory import routes_of_ids
from mpjpy.plans.row_selections import RowSelection
from mpjpy.plans.selection_lists import (
    KnownShapes,
    ResolvedItem,
    Selection,
    SelectionItem,
    describe_mismatch,
    is_empty,
    resolve,
    selection_items,
)
from mpjpy.plans.step_views import Step, StepViews
from mpjpy.plans.view_selections import StridedView
from mpjpy.selections import check_op
from mpjpy.vocabulary import constant_advice

_CACHED_LAYOUTS = 32  # a plan keeps its resolved selections for this many layouts of a field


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
            ours = {
                r: (_known_shapes(sent, r), _known_shapes(received, r)) for r in sent | received
            }
            theirs = call.deliver(ours)
        peers = sorted(ours | theirs)
        nothing: tuple[KnownShapes, KnownShapes] = [], []
        # For each peer and direction: the sender's shapes, and the receiver's.
        outgoing = {r: (ours.get(r, nothing)[0], theirs.get(r, nothing)[1]) for r in peers}
        incoming = {r: (theirs.get(r, nothing)[0], ours.get(r, nothing)[1]) for r in peers}
        with collective(comm, "Exchange", timeout) as call:
            mismatches = (describe_mismatch(comm.rank, r, *outgoing[r]) for r in peers)
            own = next(filter(None, mismatches), "")
            _, mismatch = call.agree((), (comm.rank if own else comm.size, own), min)
        if mismatch:
            raise CollectiveMismatchError(f"the ranks' plans disagree: {mismatch}")
        self._open(comm)
        self._send_ranks = [r for r in peers if not all(map(is_empty, outgoing[r]))]
        self._recv_ranks = [r for r in peers if not all(map(is_empty, incoming[r]))]
        sides = (
            [sent[rank] for rank in self._send_ranks],
            [received[rank] for rank in self._recv_ranks],
        )
        self._only_rows = all(type(items[0]) is RowSelection for side in sides for items in side)
        self._resolve = functools.lru_cache(_CACHED_LAYOUTS)(functools.partial(resolve, *sides))
        self._leading_shape: tuple[int, ...] = ()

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

    def _checked(self, step: Step, fields: Sequence[Any]) -> list[Field]:
        arrays = checked_fields(fields, self._leading_shape)
        if step.op and self._only_rows:
            for array in arrays:
                check_op(step.op, array.dtype)
        return arrays

    def _peers(self, step: Step) -> tuple[list[int], list[int]]:
        """Return the ranks that this one sends to in a step, and those that it receives from."""
        if step.op:
            return self._recv_ranks, self._send_ranks
        return self._send_ranks, self._recv_ranks

    def _views(self, step: Step, operands: Sequence[Field], count: int) -> StepViews:
        """Return the messages of a step on the first `count` operands."""
        views = StepViews(step, operands, count)
        resolved = [
            self._resolve(
                StridedView.of_rows(len(field)) if self._only_rows else StridedView.of(field)
            )
            for field in views.fields
        ]
        sides = [
            (self._send_ranks, [each.send for each in resolved]),
            (self._recv_ranks, [each.recv for each in resolved]),
        ]
        (dests, given), (sources, taken) = reversed(sides) if step.op else sides
        staged = step.op or any(each.received_twice for each in resolved)
        for rank, *items in zip(dests, *given, strict=True):
            views.send(rank, _parts(views, items, written=False))
        for rank, *items in zip(sources, *taken, strict=True):
            receive = views.receive_and_store if staged else views.receive
            receive(rank, _parts(views, items, written=True))
        views.collides = not staged and any(each.sent_and_received for each in resolved)
        views.may_collide = not staged and count > 1
        return views

    def __repr__(self) -> str:
        return f"<Exchange: to ranks {self._send_ranks}, from ranks {self._recv_ranks}>"


def _by_rank(name: str, given: Any, size: int) -> dict[int, list[SelectionItem]]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f"{name} must map ranks to selections, but is a {type(given).__name__}")
    for rank in given:
        if not (isinstance(rank, int | np.integer) and (0 <= rank < size or rank == PROC_NULL)):
            advice = constant_advice(rank, "PROC_NULL")
            raise ValueError(f"{name} names {rank!r}; expected ranks from 0 to {size - 1}{advice}")
    return {
        int(rank): selection_items(selection, f"{name}[{rank}]")
        for rank, selection in given.items()
        if rank != PROC_NULL
    }


def _known_shapes(side: dict[int, list[SelectionItem]], rank: int) -> KnownShapes:
    return [item.extents for item in side.get(rank, ())]


def _parts(views: StepViews, by_field: list[list[ResolvedItem]], written: bool) -> list[Any]:
    """Return the views of all fields that make up one message."""
    parts = []
    for number, items in enumerate(by_field):
        for item in items:
            if not isinstance(item, StridedView):
                parts.append(views.rows(number, item))
                continue
            if written and item.why_read_only:
                raise ValueError(item.why_read_only)
            parts.append(view := item.onto(views.fields[number]))
            views.origins[id(view)] = number
    if views.step.op:
        for part in parts:
            check_op(views.step.op, part.dtype)
    return parts
