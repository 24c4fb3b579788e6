"""What a communicator needs from its transport."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from numpy.typing import ArrayLike

from mpjpy.engine import Endpoint


class PrivateMpi(Protocol):
    """An MPI communicator of the same ranks that the program does not see. It is made on demand."""

    mpi: Any
    byte: Any
    """MPI.BYTE"""

    def maker(self, number: int) -> Callable[[], Any]:
        """Return a collective function that makes `mpi`, and runs no bytecode."""

    def free(self) -> None: ...


class Spare(Protocol):
    """What a closed communicator has left, and a new one of the same ranks can take over."""

    name: int
    """Not 0, and equal on two ranks only if their spares come from one communicator."""

    def reuse(self, parent: Any, ranks: Sequence[int]) -> "Members | None":
        """Like `parent.subset`. If the spare has other ranks, free it and return None."""

    def free(self) -> None: ...


class Reachable(Protocol):
    """Ranks that can be reached."""

    @property
    def nodes(self) -> ArrayLike | None:
        """For each rank, a number that those of its node share; None if all are equally near."""

    def endpoint(self, rank: int) -> Endpoint: ...


class Members(Reachable, Protocol):
    """The ranks of one communicator, as their transport knows them.

    Where MPI carries their data, they also have the attribute `private`, a PrivateMpi.
    """

    @property
    def mpi(self) -> Any: ...
    def subset(self, ranks: Sequence[int], number: int) -> "Members":
        """Return the members of a new communicator. All its `ranks` call this with one `number`."""

    def take_spare(self) -> Spare | None: ...

    def free(self) -> None: ...
