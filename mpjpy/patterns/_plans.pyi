from typing import Any, Literal

from typing_extensions import disjoint_base

from mpjpy.comm import Comm
from mpjpy.engine import Request

@disjoint_base
class Plan:
    def _open(self, comm: Comm) -> None: ...

class GridSteps(Plan):
    def exchange(self, *fields: Any, corners: bool = True, timeout: float | None = None) -> None:
        """Fill the halos of `fields`, with one message for each neighbour.

        Each field has `local_shape`, and perhaps trailing axes. Past a non-periodic edge, only the
        cells that lie beside another block are filled, from that block's halo. With
        `corners=False` every cell that is in the halo of two axes is left alone.
        """

    def start_exchange(self, *fields: Any, corners: bool = True) -> Request:
        """Start `exchange` and return at once.

        What the neighbours need is packed already, so the interior is free to read and write.
        The halos must stay untouched until the request completes.
        """

class ExchangeSteps(Plan):
    def run(self, *fields: Any, timeout: float | None = None) -> None:
        """Fill the `recv` rows of `fields`, with one message for each peer.

        All that is sent is read before anything is written. Where several ranks fill one row, the
        highest wins.
        """

    def start(self, *fields: Any) -> Request:
        """Start `run` and return at once. Leave the `recv` rows alone until the request ends."""

    def reverse(
        self, *fields: Any, op: Literal["sum", "min", "max"] = "sum", timeout: float | None = None
    ) -> None:
        """Send the `recv` rows back, and combine them into the `send` rows in rank order."""
