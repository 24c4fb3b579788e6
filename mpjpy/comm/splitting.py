"""`Comm.split` and `Comm.dup`, which is a split with one color.

1. All ranks learn each one's color, key and context number, and the name of its spare.
2. The ranks of each color have their transport make the new members.
3. All learn whether the transport has refused on any rank, unless all have reused one spare.
"""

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
_ROW = 5  # numbers from each rank


def split(
    parent: Context,
    everyone: Members,
    begin: Callable[[], Collective],
    connect: Callable[[Context, Members, int, Sequence[int]], _Comm],
    color: int | None,
    key: int,
) -> _Comm | None:
    """`begin` starts a collective call on `parent`, and `connect` makes the new Comm."""
    context, comm, members, refusal = Context(parent.engine), None, None, ""
    try:
        with begin() as call:
            color = _MPI_UNDEFINED if color is None else operator.index(color)
            spare = everyone.take_spare()
            name = 0 if spare is None else spare.name
            row = [color, operator.index(key), parent.rank, context.number, name]
            table = call.agree((), row, operator.add)  # a flat list is the cheapest to send
            ranks, numbers, names = _columns(table, color)
            if spare is not None and names.count(name) == len(ranks):
                members = spare.reuse(everyone, ranks)
            elif spare is not None:
                spare.free()
            if members is None or len(ranks) < parent.size:
                members, refusal = _subset(call, everyone, ranks, numbers, members)
        if refusal:
            gc.collect()  # dropped communicators may hold MPI's context ids
            with begin() as call:
                members, refusal = _subset(call, everyone, ranks, numbers, None)
        if refusal:
            raise LimitError(refusal)
        if members is not None:
            comm = connect(context, members, ranks.index(parent.rank), numbers)
    finally:
        if comm is None:
            close_context(context, "")
    return comm


def _columns(table: list[int], color: int) -> tuple[list[int], list[int], list[int]]:
    """Return the ranks of that color in their new order, their numbers, and their spares' names."""
    rows, ranks, numbers, names = [], [], [], []
    for start in range(0, len(table), _ROW):
        if table[start] == color != _MPI_UNDEFINED:
            rows.append(table[start : start + _ROW])
    rows.sort()
    for _, _, rank, number, name in rows:
        ranks.append(rank)
        numbers.append(number)
        names.append(name)
    return ranks, numbers, names


def _subset(
    call: Collective,
    everyone: Members,
    ranks: Sequence[int],
    numbers: Sequence[int],
    members: Members | None,
) -> tuple[Members | None, str]:
    """Make `members` unless a spare has. Return them, or why some rank's transport has refused."""
    refusal = ""
    try:
        if ranks and members is None:
            members = everyone.subset(ranks, numbers[0])
    except LimitError as error:
        refusal = str(error)
    if not call.on_any_rank(bool(refusal)):
        return members, ""
    if members is not None:
        members.free()
    return None, call.agree((), refusal, max)
