"""What the detector must know of a wait in another library than mpjpy."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence

from mpjpy.engine import Endpoint


class OutsideWait(ABC):
    """A wait of the `thread` in a call that the engine does not see."""

    thread: threading.Thread

    @abstractmethod
    def needs(self, askers: Sequence[Endpoint]) -> list[list[Endpoint]]:
        """Return a list for each need. The wait lasts until one peer of each list has acted.

        A need may be left out. One that is given must hold for as long as its peers wait, in view
        of all that they have sent before their answers. The `askers` wait for this rank.
        """

    @abstractmethod
    def describe(self) -> tuple[list[str], str]:
        """Return a report's lines, such as "waits in Recv", and the place to put in the first."""
