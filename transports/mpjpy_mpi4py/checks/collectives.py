"""Compares each rank's collectives with those of the same number on its partners.

The partners are the two neighbouring ranks, and all that have their own count in the call. Each
rank sends its notes before it reads any. So the later of two partners finds a difference before it
enters the call.
"""

import sys
from typing import Any, NamedTuple

from mpi4py import MPI

from mpjpy_mpi4py._calls import Communicator, MpiOperation
from mpjpy_mpi4py.checks.notes import CheckNote, Notes, Place, at
from mpjpy_mpi4py.checks.signatures import ArgumentFault, Piece, signature_of
from mpjpy_mpi4py.checks.typed_buffers import amount, elements_differ, is_scrambled, order_text

_ENDS = "Free", ""  # a communicator's last call: it is freed, or the program ends
_MOST_UNPAIRED = 1 << 17
_SECONDS_FOR_FINDER = 2.5


class CollectiveCall(NamedTuple):
    """One rank's collective, as one partner sees it.

    `counts` is a hash of the counts, where all ranks must pass the same. The rank `gives` a piece
    to the partner, and `takes` one from it.
    """

    kind: str
    root: int | None
    op: str | None
    counts: int | None
    gives: Piece
    takes: Piece
    name: str
    place: Place


class CollectiveChecks:
    """A call is keyed by its communicator, its number, and the partner's rank in the world."""

    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._own: dict[tuple[int, int, int], tuple[tuple[Any, ...], Communicator]] = {}
        self._partners: dict[tuple[int, int, int], tuple[Any, ...]] = {}
        self.latest: dict[int, tuple[int, str, int | None]] = {}
        """For each communicator: the number, the kind and the root of a call that has not ended."""
        notes.readers[CheckNote.COLLECTIVE] = self._read_note

    def started(self, operation: MpiOperation) -> None:
        try:
            signature = signature_of(operation)
        except ArgumentFault as fault:
            self._notes.fail(
                f"rank {self._notes.rank}'s {operation.name} {at(operation.place)} {fault}"
            )
        buffer, on, number = operation.buffer, operation.on, operation.number
        is_pending = buffer is not None and operation.name[0] == "I"
        operation.checksum = buffer.checksum(buffer.nbytes) if is_pending else None
        self.latest[on.name] = number, signature[0], signature[1]
        gives, takes = signature[4:]
        if type(gives) is not dict or type(takes) is not dict:
            self._tell(on, number, _neighbours(on), (*signature, operation.name, operation.place))
        else:
            for rank in {*_neighbours(on), *gives, *takes} - {on.rank}:
                pieces = gives.get(rank), takes.get(rank)
                call = *signature[:4], *pieces, operation.name, operation.place
                self._tell(on, number, (rank,), call)
        self._notes.read(is_thorough=False)

    def ended_with(self, on: Communicator, kind: str, place: Place) -> None:
        """Say that this rank makes no more collectives on a communicator."""
        self._tell(on, on.collectives, _neighbours(on), (kind, *[None] * 5, kind, place))
        self._notes.read()

    def failed(self) -> None:
        """Calls that differ may make MPI fail here. Give their finder the time to say so."""
        error = sys.exception()
        if isinstance(error, MPI.Exception) and error.error_class in (
            MPI.ERR_TRUNCATE,
            MPI.ERR_OTHER,
        ):
            self._notes.read_until(lambda: False, _SECONDS_FOR_FINDER)

    def _tell(self, on: Communicator, number: int, ranks: Any, call: tuple[Any, ...]) -> None:
        partners = [on.ranks[rank] for rank in ranks]
        self._notes.send(partners, CheckNote.COLLECTIVE, on.name, number, call)
        for partner in partners:
            key = on.name, number, partner
            if (theirs := self._partners.pop(key, None)) is not None:
                self._compare(on, key, call, theirs)
            elif len(self._own) < _MOST_UNPAIRED:
                self._own[key] = call, on

    def _read_note(self, partner: int, name: int, number: int, theirs: tuple[Any, ...]) -> None:
        key = name, number, partner
        if (own := self._own.pop(key, None)) is not None:
            self._compare(own[1], key, own[0], theirs)
        elif len(self._partners) < _MOST_UNPAIRED:
            self._partners[key] = theirs

    def _compare(
        self,
        on: Communicator,
        key: tuple[int, int, int],
        mine: tuple[Any, ...],
        other: tuple[Any, ...],
    ) -> None:
        if (
            mine[:4] == other[:4] and mine[4] == other[5] and mine[5] == other[4]
        ) or on.is_out_of_step:
            return
        ours, theirs, partner = CollectiveCall._make(mine), CollectiveCall._make(other), key[2]
        if not (difference := _difference(ours, theirs)):
            return
        functions = [f"MPI_{call.kind.capitalize()}" for call in (ours, theirs) if call.kind]
        if ours.place != theirs.place and self._notes.may_call_from_c(partner, functions):
            on.is_out_of_step = True
            return
        what, *details = difference
        lines = sorted(zip((self._notes.rank, partner), (ours, theirs), details, strict=True))
        self._notes.fail(
            f"{what}, in collective number {key[1] + 1} of a communicator of {on.size} ranks:\n"
            + "\n".join(_line(*line) for line in lines)
        )


def _neighbours(on: Communicator) -> tuple[int, ...]:
    if on.size > 2:
        return (on.rank - 1) % on.size, (on.rank + 1) % on.size
    return (1 - on.rank,) if on.size == 2 else ()


def _difference(one: CollectiveCall, other: CollectiveCall) -> tuple[str, str, str] | None:
    """Return what differs, and the words for each of the two calls."""
    if one.kind != other.kind:
        if one.kind in _ENDS and other.kind in _ENDS:
            return None
        is_skipped = one.kind in _ENDS or other.kind in _ENDS
        return "a rank skips a call" if is_skipped else "the ranks make different calls", "", ""
    for what, ours, theirs in ("root", one.root, other.root), ("op", one.op, other.op):
        if ours != theirs and None not in (ours, theirs):
            return (
                f"the ranks give different {what}s",
                f" with {what}={ours}",
                f" with {what}={theirs}",
            )
    if one.counts != other.counts and None not in (one.counts, other.counts):
        return "the ranks give different counts", "", ""
    for mine, theirs_ in (one.gives, other.takes), (one.takes, other.gives):
        if mine is None or theirs_ is None:
            continue
        amounts = [f" with {amount(*piece[:2])}" for piece in (mine, theirs_)]
        if mine[0] and theirs_[0] and elements_differ(mine[1], theirs_[1]):
            return "the ranks have different dtypes", amounts[0], amounts[1]
        if mine[0] != theirs_[0]:
            return "the ranks have different sizes", amounts[0], amounts[1]
        if is_scrambled(mine[2], theirs_[2]):
            what = "an array arrives scrambled, because MPI copies memory as it lies"
            return what, f" with {order_text(mine[2])}", f" with {order_text(theirs_[2])}"
    return None


def _line(rank: int, call: CollectiveCall, detail: str) -> str:
    if not call.kind:
        return f"  rank {rank} has reached the end of its program"
    return f"  rank {rank} calls {call.name}{detail}, {at(call.place)}"
