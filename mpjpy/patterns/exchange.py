"""Ghost rows of an unstructured mesh or a sparse matrix."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mpjpy.comm import Comm, collective
from mpjpy.engine import PROC_NULL
from mpjpy.errors import CollectiveMismatchError
from mpjpy.patterns._plans import ExchangeSteps
from mpjpy.patterns.fields import Field, check_comm, checked_fields
from mpjpy.patterns.rounds import Rounds, Step
from mpjpy.patterns.rows import Rows, place
from mpjpy.selections import check_op

_ABSENT, _OPEN = -1, -2  # in place of a count of rows
_KEPT_LENGTHS = 8  # of fields, for which a plan keeps its checked rows


class Exchange(ExchangeSteps):
    """A plan that copies rows between the ranks of `comm`. Collective.

    `send` maps a rank to the rows that it gets from this one, and `recv` maps a rank to the rows
    that it fills here. Rows are a slice, indexes or a mask of a field's first axis. If two ranks
    disagree on a number of rows, every rank gets a CollectiveMismatchError.
    """

    def __init__(
        self,
        comm: Comm,
        send: Mapping[int, slice | ArrayLike] | None = None,
        recv: Mapping[int, slice | ArrayLike] | None = None,
        *,
        timeout: float | None = None,
    ) -> None:
        check_comm(comm)
        with collective(comm, "Exchange", timeout) as call:
            sent, received = _by_rank("send", send, comm.size), _by_rank("recv", recv, comm.size)
            ours = {r: (_count(sent.get(r)), _count(received.get(r))) for r in sent | received}
            theirs = call.deliver(ours)
        nothing = _ABSENT, _ABSENT
        counts = {
            rank: (ours.get(rank, nothing), theirs.get(rank, nothing)[::-1])
            for rank in sorted(ours | theirs)
        }
        with collective(comm, "Exchange", timeout) as call:
            disputes = (_dispute(comm.rank, r, a[0], b[0]) for r, (a, b) in counts.items())
            first = comm.rank, next(filter(None, disputes), "")
            first = call.agree((), first if first[1] else (comm.size, ""), min)
        if first[1]:
            raise CollectiveMismatchError(f"the ranks' plans disagree: {first[1]}")
        self._open(comm)
        self._to, self._from = (
            [rank for rank, (a, b) in counts.items() if a[side] > 0 or _OPEN in (a[side], b[side])]
            for side in (0, 1)
        )
        rows = [sent[rank] for rank in self._to], [received[rank] for rank in self._from]
        self._place = functools.lru_cache(_KEPT_LENGTHS)(functools.partial(place, *rows))

    def _checked(self, step: Step, fields: Sequence[Any]) -> list[Field]:
        arrays = checked_fields(fields)
        if step.op:
            for array in arrays:
                check_op(step.op, array.dtype)
        return arrays

    def _takers(self, step: Step) -> list[int]:
        ranks: list[int] = self._from if step.op else self._to
        return ranks

    def _rounds(self, step: Step, operands: Sequence[Field], count: int) -> Rounds:
        rounds = Rounds(step, operands, count)
        placed = [self._place(len(field)) for field in rounds.fields]
        sides = [
            (self._to, [each.send for each in placed]),
            (self._from, [each.recv for each in placed]),
        ]
        (takers, given), (givers, taken) = reversed(sides) if step.op else sides
        staged = step.op or any(each.received_twice for each in placed)
        for rank, *rows in zip(takers, *given, strict=True):
            rounds.send(rank, list(map(rounds.rows, range(count), rows)))
        for rank, *rows in zip(givers, *taken, strict=True):
            receive = rounds.receive_and_store if staged else rounds.receive
            receive(rank, list(map(rounds.rows, range(count), rows)))
        rounds.collides = not staged and any(each.sent_and_received for each in placed)
        rounds.may_collide = not staged and count > 1
        return rounds

    def __repr__(self) -> str:
        return f"<Exchange: to ranks {self._to}, from ranks {self._from}>"


def _by_rank(name: str, given: Any, size: int) -> dict[int, Rows]:
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        raise ValueError(f"{name} must map ranks to rows, but is a {type(given).__name__}")
    for rank in given:
        if not (isinstance(rank, int | np.integer) and (0 <= rank < size or rank == PROC_NULL)):
            raise ValueError(f"{name} names {rank!r}; expected ranks from 0 to {size - 1}")
    return {
        int(rank): Rows(rows, f"{name}[{rank}]")
        for rank, rows in given.items()
        if rank != PROC_NULL
    }


def _count(rows: Rows | None) -> int:
    return _ABSENT if rows is None else _OPEN if rows.count is None else rows.count


def _dispute(rank: int, peer: int, offered: int, expected: int) -> str:
    """Say so if `peer` expects other rows than this rank offers it."""
    both = offered, expected
    if _ABSENT not in both if _OPEN in both else max(offered, 0) == max(expected, 0):
        return ""
    words = {_ABSENT: "nothing", _OPEN: "a slice of rows", 1: "1 row"}
    gives, takes = (words.get(count, f"{count} rows") for count in both)
    return f"rank {rank} sends {gives} to rank {peer}, which expects {takes} from it"
