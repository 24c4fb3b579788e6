"""The parts of a suite. A suite has cases, each case is set up as a trial, and that has methods."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy import Comm

OURS = "mpjpy"

Selection = tuple[NDArray[Any], Any]
"""An array and an index into it."""


@dataclass(frozen=True)
class Pair:
    """The two ranks under test, as mpjpy and mpi4py see them. Some suites get every rank."""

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
    repeat: Callable[[int], object]
    """Do the work so many times."""
    operations: int = 1
    """How many timed operations one repetition holds: 2 for a round trip."""
    is_peer: bool = True
    """False for a baseline, which does easier work and so is never the best peer."""
    sources: Sequence[Selection] = ()
    """What this rank sends. After `verify`, the timing may overwrite it with other numbers."""


def method_of_step(
    step: Callable[[], object],
    reset: Callable[[], object],
    right: Callable[[], bool],
    sources: Sequence[Selection] = (),
) -> Method:
    """Make a method of a step that every rank takes, with its `reset` and its check `right`."""
    return method_of_steps([step], reset, right, sources)


def method_of_steps(
    steps: list[Callable[[], object]],
    reset: Callable[[], object],
    right: Callable[[], bool],
    sources: Sequence[Selection],
) -> Method:
    """Like `method_of_step`, for several steps that alternate. Each counts as one operation."""

    def repeat(count: int) -> None:
        for step in steps * count:
            step()

    return method_of_loop(repeat, reset, right, len(steps), sources)


def method_of_loop(
    repeat: Callable[[int], object],
    reset: Callable[[], object],
    right: Callable[[], bool],
    operations: int = 1,
    sources: Sequence[Selection] = (),
) -> Method:
    """Like `method_of_step`, for a function that takes the step so many times."""

    def verify() -> bool:
        reset()
        repeat(1)
        return right()

    return Method(verify, repeat, operations, sources=sources)


def persistent(requests: list[MPI.Prequest], resources: ExitStack) -> Callable[[], None]:
    """Return a function that starts all of `requests` and waits for them."""
    start, wait = MPI.Prequest.Startall, MPI.Request.Waitall
    for request in requests:
        resources.callback(request.Free)

    def transfer() -> None:
        start(requests)
        wait(requests)

    return transfer


@dataclass(frozen=True)
class Trial:
    """A case that is set up and ready to be timed. One of its methods is named `OURS`."""

    nbytes: int
    methods: Mapping[str, Method]
    resources: ExitStack = field(default_factory=ExitStack)
    """Closed after the trial."""
    most_rounds: int | None = None
    """A limit on the rounds, for work that takes seconds."""


@dataclass(frozen=True)
class Suite:
    """A set of named cases. Each is set up only when it is run, since some need much memory."""

    title: str
    cases: Mapping[str, Callable[[Pair], Trial]]
    uses_all_ranks: bool = False
    """Whether every rank of the job takes part."""
    measures_memory: bool = False
    """Whether to measure mpjpy's peak memory too."""
    skip_reason: Callable[[Pair], str | None] = lambda pair: None
    """Returns why the suite cannot run here, or None. Every rank gets the same answer."""
