from collections.abc import Callable
from enum import IntEnum
from types import FrameType
from typing import TypeVar, final

from mpjpy.engine import Endpoint, Recorder

_R = TypeVar("_R")

class EventKind(IntEnum):
    SENT = 0
    RECEIVED = 1
    MPI_SENT = 2
    MPI_RECEIVED = 3
    MPI_SEND_ENDED = 4
    MPI_PROBED = 5
    MPI_ENTERED = 6
    MPI_LEFT = 7

@final
class CallSite:
    file: str
    line: int
    name: str
    calls: int
    sent: int
    received: int
    seconds: float
    waiting: float
    waited_for: dict[int, float]
    second_start: float
    last_end: float
    @property
    def first_call(self) -> bytes: ...

@final
class PeerTraffic:
    bytes_sent: int

@final
class CallRecorder(Recorder):
    sites: list[CallSite]
    traffic: dict[Endpoint, PeerTraffic]
    start: float
    def snapshot(self, most: int) -> tuple[float, bytes, bytes]: ...
    def record(self, name: str, frame: FrameType, call: Callable[[], _R]) -> _R: ...
    def start_mpi_call(self, name: str, frame: FrameType) -> object: ...
    def note_mpi_message(self, kind: int, endpoint: Endpoint, serial: int, nbytes: int) -> int: ...
    def note_mpi_collective(self, kind: int, serial: int) -> None: ...
    def note_mpi_bytes(self, sent: int, received: int) -> None: ...
