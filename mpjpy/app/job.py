"""The parallel part of the main job: scatter, smooth, gather, and each rank's account of it."""

import contextlib
import platform
import socket
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mpjpy import Comm, Grid
from mpjpy.app import smoothing


@dataclass
class RankReport:
    """What one rank did. `block` holds a (start, stop) pair for each axis."""

    rank: int
    host: str
    architecture: str
    byteorder: str
    block: list[tuple[int, int]]
    messages_sent: int
    bytes_sent: int
    messages_received: int
    bytes_received: int
    compute_seconds: float
    communicate_seconds: float


@dataclass
class Outcome:
    """What rank 0 holds at the end."""

    result: NDArray[np.float64]
    dims: tuple[int, ...]
    ranks: list[RankReport]


class _Stopwatch:
    seconds = 0.0

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds += time.perf_counter() - start


def _architecture() -> str:
    # A 32-bit Python on a 64-bit kernel reports the machine of the kernel.
    return platform.machine() + ("" if sys.maxsize > 2**32 else " (32-bit)")


def _byteorder_of(rank: int, choice: str) -> Any:
    return {"mixed": "big" if rank % 2 else "little", "native": sys.byteorder}.get(choice, choice)


def run(
    comm: Comm,
    field: NDArray[Any] | None,
    shape: tuple[int, ...],
    steps: int,
    byteorder: str,
    after_step: Callable[[], None],
) -> Outcome | None:
    """Smooth rank 0's `field` on all ranks. Ranks other than 0 pass None and get None."""
    comm.byteorder = order = _byteorder_of(comm.rank, byteorder)
    grid = Grid(comm, shape, periodic=True, halo=1)
    computing, communicating = _Stopwatch(), _Stopwatch()

    with communicating.running():
        local = grid.scatter(field)
    with computing.running():
        local = smoothing.as_float64(local)
    for _ in range(steps):
        with communicating.running():
            grid.exchange(local)
        with computing.running():
            local[grid.interior] = smoothing.box_mean(local)
        after_step()
    with communicating.running():
        result = grid.gather(local)

    traffic = comm.stats().values()
    mine = RankReport(
        rank=comm.rank,
        host=socket.gethostname(),
        architecture=_architecture(),
        byteorder=order,
        block=[(part.start, part.stop) for part in grid.slices],
        messages_sent=sum(peer.messages_sent for peer in traffic),
        bytes_sent=sum(peer.bytes_sent for peer in traffic),
        messages_received=sum(peer.messages_received for peer in traffic),
        bytes_received=sum(peer.bytes_received for peer in traffic),
        compute_seconds=computing.seconds,
        communicate_seconds=communicating.seconds,
    )
    reports = comm.gather(asdict(mine))
    if result is None:
        return None
    return Outcome(result, grid.dims, [RankReport(**report) for report in reports])
