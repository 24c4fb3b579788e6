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
from mpjpy.patterns.fields import Array, Field, check_comm, checked_fields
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
            call.agree()
        ours = np.stack([_counts(sent, comm.size), _counts(received, comm.size)], axis=-1)
        theirs = comm.redistribute(ours[np.newaxis], 1, 0, timeout=timeout)[:, 0, ::-1]
        with collective(comm, "Exchange", timeout) as call:
            dispute = _dispute(comm.rank, ours[:, 0], theirs[:, 0])
            dispute = call.agree((), dispute, lambda lower, higher: lower or higher)
        if dispute:
            raise CollectiveMismatchError(f"the ranks' plans disagree: {dispute}")
        self._open(comm)
        busy = (ours > 0) | (ours == _OPEN) | (theirs == _OPEN)
        self._to, self._from = (np.flatnonzero(column).tolist() for column in busy.T)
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


def _counts(rows: dict[int, Rows], size: int) -> Array:
    counts = np.full(size, _ABSENT, np.int64)
    for rank, each in rows.items():
        counts[rank] = _OPEN if each.count is None else each.count
    return counts


def _dispute(rank: int, offered: Array, expected: Array) -> str:
    """Describe the first peer that expects other rows than this rank offers it, if any."""
    fits = np.where(
        (offered == _OPEN) | (expected == _OPEN),
        (offered != _ABSENT) & (expected != _ABSENT),
        offered.clip(0) == expected.clip(0),
    )
    if fits.all():
        return ""
    peer = int(fits.argmin())
    words = {_ABSENT: "nothing", _OPEN: "a slice of rows", 1: "1 row"}
    gives, takes = (words.get(n, f"{n} rows") for n in (int(offered[peer]), int(expected[peer])))
    return f"rank {rank} sends {gives} to rank {peer}, which expects {takes} from it"
