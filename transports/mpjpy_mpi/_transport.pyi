from typing import final

import numpy as np
from mpi4py import MPI
from numpy.typing import NDArray

from mpjpy.engine import Endpoint, Transport

@final
class SharedSegments:
    @property
    def size(self) -> int: ...
    def __init__(
        self, memory: NDArray[np.uint8], node_ranks: dict[int, int], rank: int, size: int
    ) -> None: ...

@final
class MpiTransport(Transport):
    def __init__(
        self,
        eager_comm: MPI.Intracomm,
        payload_comm: MPI.Intracomm,
        route_comm: MPI.Intracomm,
        segments: SharedSegments | None,
        identities: NDArray[np.int64],
        tags: int,
        oversubscribed: bool,
    ) -> None: ...
    @property
    def routes(self) -> dict[str, int]: ...
    @property
    def eager_balance(self) -> int: ...
    @property
    def ranks_off_node(self) -> list[int]: ...
    def endpoint(self, rank: int) -> Endpoint: ...
    def close(self) -> None: ...
