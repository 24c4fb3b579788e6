from collections.abc import Hashable, Sequence
from typing import final

from mpi4py import MPI

from mpjpy.comm import Link, Transport
from mpjpy_mpi._window import Window

@final
class MpiTransport(Transport):
    packets_received: int
    routes: dict[str, int]
    def __init__(
        self,
        packets: MPI.Intracomm,
        bodies: MPI.Intracomm,
        window: Window | None,
        identities: Sequence[Hashable],
        tags: int,
        crowded: bool,
    ) -> None: ...
    def link(self, rank: int) -> Link: ...
    def packets_sent(self) -> list[int]: ...
    def close(self) -> None: ...
