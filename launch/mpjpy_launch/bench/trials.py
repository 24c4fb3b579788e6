"""What a suite is made of."""

from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field

from mpi4py import MPI

from mpjpy import Comm

OURS = "mpjpy"


@dataclass(frozen=True)
class Pair:
    """The two ranks under test, as mpjpy and mpi4py see them. A crowded suite gets every rank."""

    comm: Comm
    mpi: MPI.Intracomm

    @property
    def peer(self) -> int:
        """The other rank."""
        return 1 - self.mpi.rank


@dataclass(frozen=True)
class Method:
    """One way to do a case's work. Both ranks call its functions together."""

    verify: Callable[[], bool]
    """Do the work on fresh values, and tell whether this rank got the right ones."""
    repeat: Callable[[int], None]
    """Do the work so many times."""
    legs: int = 1
    """How many timed operations one repetition holds: 2 for a round trip."""
    rival: bool = True
    """False for a yardstick, which does easier work and so is never the best peer."""


def in_step(
    step: Callable[[], object], reset: Callable[[], object], right: Callable[[], bool]
) -> Method:
    """Make a method of a step that every rank takes, which `reset` prepares and `right` checks."""

    def verify() -> bool:
        reset()
        step()
        return right()

    def repeat(count: int) -> None:
        for _ in range(count):
            step()

    return Method(verify, repeat)


@dataclass(frozen=True)
class Trial:
    """A case, set up. One of its methods is named `OURS`."""

    nbytes: int
    methods: Mapping[str, Method]
    resources: ExitStack = field(default_factory=ExitStack)
    """Closed after the trial."""


@dataclass(frozen=True)
class Suite:
    """Named cases. Each is set up only when its turn comes, since some need much memory."""

    title: str
    cases: Mapping[str, Callable[[Pair], Trial]]
    averaged: bool = False
    """Whether the geometric mean of the cases' speed-ups means anything."""
    crowded: bool = False
    """Whether every rank of the job takes part."""
    weighed: bool = False
    """Whether to measure mpjpy's peak memory too."""
    obstacle: Callable[[Pair], str | None] = lambda pair: None
    """Tells every rank alike why the suite cannot run here, if so."""
