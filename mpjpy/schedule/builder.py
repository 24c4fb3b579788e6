"""The means by which an algorithm writes down its schedule. executor.h says what each step does."""

from enum import IntEnum
from typing import NamedTuple


class StepKind(IntEnum):
    """The values are those of `mpj_step_kind`."""

    SEND = 0
    RECEIVE = 1
    COMBINE = 2
    COPY = 3
    ACCUMULATE = 4
    SEND_INLINE = 5
    RECEIVE_INLINE = 6


class Origin(IntEnum):
    """Whose values a step receives, in the order of a reduction. These are `mpj_origin`."""

    LOWER = 0
    HIGHER = 1
    ALL = 2


class OperandName(NamedTuple):
    """Names memory that each call supplies: one of its buffers, or a part of that.

    What the fields mean is agreed between an algorithm and the call that runs it.
    """

    buffer: int
    rank: int = -1
    low: int = 0
    high: int = 1
    parts: int = 1


class ScheduleStep(NamedTuple):
    """One step. The operands are indexes into `Builder.operands`, and -1 stands for none."""

    kind: StepKind
    peer: int
    source: int
    other: int
    target: int
    origin: Origin


class Builder:
    """A schedule under construction: rounds of steps, which advance side by side within a round."""

    def __init__(self) -> None:
        self.rounds: list[list[ScheduleStep]] = [[]]
        self.operands: dict[OperandName, int] = {}

    def send(self, peer: int, source: OperandName) -> None:
        self._add(StepKind.SEND, peer, source)

    def receive(self, peer: int, target: OperandName) -> None:
        self._add(StepKind.RECEIVE, peer, target=target)

    def combine(self, peer: int, origin: Origin, own: OperandName, target: OperandName) -> None:
        """Reduce the message of `peer` with `own`, piece by piece as it arrives."""
        self._add(StepKind.COMBINE, peer, own, target=target, origin=origin)

    def combine_locally(self, lower: OperandName, higher: OperandName, target: OperandName) -> None:
        self._add(StepKind.COMBINE, -1, higher, lower, target)

    def copy(self, source: OperandName, target: OperandName) -> None:
        self._add(StepKind.COPY, -1, source, target=target)

    def accumulate(self, source: OperandName, target: OperandName) -> None:
        self._add(StepKind.ACCUMULATE, -1, source, target=target)

    def send_inline(self, peer: int) -> None:
        self._add(StepKind.SEND_INLINE, peer)

    def receive_inline(self, peer: int, origin: Origin) -> None:
        self._add(StepKind.RECEIVE_INLINE, peer, origin=origin)

    def end_round(self) -> None:
        """Let the later steps wait for all the earlier ones."""
        if self.rounds[-1]:
            self.rounds.append([])

    def _add(
        self,
        kind: StepKind,
        peer: int,
        source: OperandName | None = None,
        other: OperandName | None = None,
        target: OperandName | None = None,
        origin: Origin = Origin.LOWER,
    ) -> None:
        number = self._number
        self.rounds[-1].append(
            ScheduleStep(kind, peer, number(source), number(other), number(target), origin)
        )

    def _number(self, name: OperandName | None) -> int:
        return -1 if name is None else self.operands.setdefault(name, len(self.operands))
