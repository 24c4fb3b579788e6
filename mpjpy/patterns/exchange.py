"""Ghost rows of an unstructured mesh or a sparse matrix."""

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike

from mpjpy.comm import Call, Channel, Comm
from mpjpy.engine import PROC_NULL, Request, seconds
from mpjpy.errors import CollectiveMismatchError, Error
from mpjpy.patterns.fields import Array, Field, Messages, as_message, check_comm, checked_fields
from mpjpy.patterns.rows import RowKey, Rows, place, select, store_rows
from mpjpy.selections import COMBINERS, Indexed, Op

Finish = Callable[[object], None]

_ABSENT, _OPEN = -1, -2  # in place of a count of rows
_KEPT_FORMS = 8  # kinds of field for which a plan keeps its checks and its memory


class Exchange:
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
        with Call(comm, "Exchange", timeout) as call:
            sent, received = _by_rank("send", send, comm.size), _by_rank("recv", recv, comm.size)
            call.agree()
        ours = np.stack([_counts(sent, comm.size), _counts(received, comm.size)], axis=-1)
        theirs = comm.redistribute(ours[np.newaxis], 1, 0, timeout=timeout)[:, 0, ::-1]
        with Call(comm, "Exchange", timeout) as call:
            dispute = _dispute(comm.rank, ours[:, 0], theirs[:, 0])
            dispute = call.agree((), dispute, lambda lower, higher: lower or higher)
        if dispute:
            raise CollectiveMismatchError(f"the ranks' plans disagree: {dispute}")
        self._channel = Channel(comm)
        busy = (ours > 0) | (ours == _OPEN) | (theirs == _OPEN)
        self._takers, self._givers = (np.flatnonzero(column).tolist() for column in busy.T)
        rows = [sent[rank] for rank in self._takers], [received[rank] for rank in self._givers]
        self._place = functools.lru_cache(_KEPT_FORMS)(functools.partial(place, *rows))
        self._spare: dict[object, list[list[Array]]] = {}

    def run(self, *fields: Any, timeout: float | None = None) -> None:
        """Fill the `recv` rows of `fields`, with one message for each peer.

        All that is sent is read before anything is written. Where several ranks fill one row, the
        highest wins.
        """
        seconds(timeout)  # a bad one is refused before anything is sent
        sends, receives, finish, collide = self._forward(fields)
        if finish:
            self._channel.start(sends, receives, finish).wait(timeout)
        else:
            self._channel.run(sends, receives, collide, timeout)

    def start(self, *fields: Any) -> Request:
        """Start `run` and return at once. Leave the `recv` rows alone until the request ends."""
        sends, receives, finish, _ = self._forward(fields)
        return self._channel.start(sends, receives, finish)

    def reverse(
        self,
        *fields: Any,
        op: Literal["sum", "min", "max"] = "sum",
        timeout: float | None = None,
    ) -> None:
        """Send the `recv` rows back, and combine them into the `send` rows in rank order."""
        if not isinstance(op, str) or op not in COMBINERS:
            raise ValueError(f'op must be "sum", "min" or "max", not {op!r}')
        seconds(timeout)  # a bad one is refused before anything is sent
        arrays = checked_fields(fields)
        for array in arrays:
            Indexed(array, (), op=op)  # refuses a dtype that has no such operation
        placed = [self._place(len(array)) for array in arrays]
        sends = _messages(self._givers, arrays, [each.recv for each in placed])
        receives, finish = self._staged(self._takers, arrays, [each.send for each in placed], op)
        self._channel.start(sends, receives, finish).wait(timeout)

    def _forward(self, fields: Sequence[Any]) -> tuple[Messages, Messages, Finish | None, bool]:
        """Return the sends, the receives, a last step, and whether a receive may hit a send."""
        arrays = checked_fields(fields)
        placed = [self._place(len(array)) for array in arrays]
        sends = _messages(self._takers, arrays, [each.send for each in placed])
        targets = [each.recv for each in placed]
        if any(each.received_twice for each in placed):
            return sends, *self._staged(self._givers, arrays, targets, None), False
        on_host = [array for array in arrays if type(array) is np.ndarray]
        collide = any(each.sent_and_received for each in placed) or any(
            itertools.starmap(np.may_share_memory, itertools.combinations(on_host, 2))
        )
        return sends, _messages(self._givers, arrays, targets), None, collide

    def _staged(
        self, ranks: list[int], arrays: list[Field], keys: list[list[RowKey]], op: Op
    ) -> tuple[Messages, Finish]:
        """Return receives into the plan's own memory, and a step that stores them in rank order."""
        form = op is None, *((array.dtype, array.shape) for array in arrays)
        targets = [list(zip(arrays, rows, strict=True)) for rows in zip(*keys, strict=True)]
        # Taken out while in use, so that a run that overlaps this one gets memory of its own.
        staging = self._spare.pop(form, None) or [
            [np.empty(select(array, key).shape, array.dtype) for array, key in peer]
            for peer in targets
        ]

        def finish(_: object) -> None:
            refusal = None
            for peer, parts in zip(targets, staging, strict=True):
                for (array, key), values in zip(peer, parts, strict=True):
                    try:
                        store_rows(array, key, values, op)
                    except Error as error:  # from a device
                        refusal = refusal or error
            if refusal is not None:
                refusal.payload = dict(zip(ranks, staging, strict=True))
                raise refusal
            if len(self._spare) >= _KEPT_FORMS:
                self._spare.clear()
            self._spare[form] = staging

        return list(zip(ranks, map(as_message, staging), strict=True)), finish

    def __repr__(self) -> str:
        return f"<Exchange: to ranks {self._takers}, from ranks {self._givers}>"


def _messages(ranks: list[int], arrays: list[Field], keys: list[list[RowKey]]) -> Messages:
    return [
        (rank, as_message(list(map(select, arrays, rows))))
        for rank, *rows in zip(ranks, *keys, strict=True)
    ]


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
