"""`Comm.split` and `Comm.dup`, which is a split with one color."""

import gc
import operator
from collections.abc import Callable, Sequence
from typing import TypeVar

from mpjpy.collectives import Collective
from mpjpy.comm.members import Members
from mpjpy.engine import Context, close_context
from mpjpy.errors import LimitError

_Comm = TypeVar("_Comm")
_MPI_UNDEFINED = -32766  # in MPICH, in Open MPI and in MPI 5's ABI


def split(
    parent: Context,
    everyone: Members,
    begin: Callable[[], Collective],
    connect: Callable[[Context, Members, int, Sequence[int]], _Comm],
    color: int | None,
    key: int,
) -> _Comm | None:
    """`begin` starts a collective call on `parent`, and `connect` makes the new Comm."""
    context, comm = Context(parent.engine), None
    try:
        with begin() as call:
            color = _MPI_UNDEFINED if color is None else operator.index(color)
            row = [color, operator.index(key), parent.rank, context.number]
            table = call.agree((), row, operator.add)  # a flat list is the cheapest to send
        starts = range(0, len(table), len(row)) if color != _MPI_UNDEFINED else ()
        rows = sorted(table[start : start + len(row)] for start in starts if table[start] == color)
        ranks, numbers = [rank for _, _, rank, _ in rows], [number for *_, number in rows]
        members = _subset(everyone, begin, ranks, numbers)
        if members is not None:
            comm = connect(context, members, ranks.index(parent.rank), numbers)
    finally:
        if comm is None:
            close_context(context, "")
    return comm


def _subset(
    everyone: Members, begin: Callable[[], Collective], ranks: list[int], numbers: list[int]
) -> Members | None:
    """If the transport refuses on any rank, all collect their garbage and try once more."""
    for is_retry in False, True:
        if is_retry:
            gc.collect()  # dropped communicators may hold MPI's context ids
        members, refusal = None, ""
        try:
            members = everyone.subset(ranks, numbers[0]) if ranks else None
        except LimitError as error:
            refusal = str(error)
        with begin() as call:
            refusal = call.agree((), refusal, max)
        if not refusal:
            return members
        if members is not None:
            members.free()
    raise LimitError(refusal)
