from typing import Final, final

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy.engine import Link, Transport

ALIGNMENT: Final[int]

@final
class Window:
    win: MPI.Win
    size: int
    def __init__(self, win: MPI.Win, node_ranks: dict[int, int], rank: int, size: int) -> None: ...

@final
class MpiTransport(Transport):
    packets_sent: int
    packets_received: int
    def __init__(
        self,
        packets: MPI.Intracomm,
        bodies: MPI.Intracomm,
        window: Window | None,
        identities: NDArray[np.int64],
        tags: int,
        crowded: bool,
    ) -> None: ...
    @property
    def routes(self) -> dict[str, int]: ...
    def link(self, rank: int) -> Link: ...
    def close(self) -> None: ...
