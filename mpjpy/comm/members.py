"""What a communicator needs from its transport."""

from collections.abc import Sequence
from typing import Any, Protocol

from mpjpy.engine import Link


class Linked(Protocol):
    """Ranks that can be reached."""

    def link(self, rank: int) -> Link: ...


class Members(Linked, Protocol):
    """The ranks of one communicator, as their transport knows them."""

    @property
    def mpi(self) -> Any: ...
    def subset(self, ranks: Sequence[int], number: int) -> "Members":
        """Return the members of a new communicator. All its `ranks` call this with one `number`."""

    def free(self) -> None: ...
