from collections import Counter
from collections.abc import Callable
from types import FrameType
from typing import Any, Final, final

from mpi4py import MPI
from typing_extensions import disjoint_base

from mpjpy.diagnostics.tracing import CallRecorder
from mpjpy.engine import Endpoint
from mpjpy_mpi4py.checks import Checker
from mpjpy_mpi4py.methods import Method

PICKLED: Final[object]
SEND: Final[int]
RECEIVE: Final[int]
PROBE: Final[int]
COLLECTIVE: Final[int]

@final
class Communicator:
    name: int
    collectives: int
    rank: int
    size: int
    ranks: list[int]
    children: Counter[int]
    is_out_of_step: bool
    def __new__(cls, name: int, rank: int, ranks: list[int]) -> Communicator: ...

@final
class MpiOperation:
    kind: int
    peer: int
    tag: int
    on: Communicator
    is_done: bool
    name: str
    data: Any
    number: int
    serial: int
    place: tuple[str, int]
    buffer: Any
    checksum: int | None
    def __new__(
        cls, kind: int, name: str, on: Communicator, data: Any, peer: int = 0, tag: int = 0
    ) -> MpiOperation: ...

@final
class Profiler:
    def __init__(self, recorder: CallRecorder, endpoint: Callable[[int], Endpoint]) -> None: ...
    def dumps(self, *args: Any, **kwargs: Any) -> bytes: ...
    def loads(self, data: Any, **kwargs: Any) -> Any: ...

@final
class Observers:
    profiler: Profiler | None
    checker: Checker | None
    is_active: bool
    def __init__(
        self,
        profiler: Profiler | None,
        checker: Checker | None,
        by_handle: dict[int, Communicator],
        look_up: Callable[[MPI.Comm], Communicator | None],
    ) -> None: ...
    def started(self, parts: list[MpiOperation], frame: FrameType) -> int: ...
    def ended(
        self, parts: list[MpiOperation], status: MPI.Status | None, is_later: bool
    ) -> int: ...

@final
class Wrapper:
    def __init__(
        self,
        original: Callable[..., Any],
        handler: Callable[[Any, Any, FrameType], Any],
        observers: Observers,
        arguments: type,
        label: str,
    ) -> None: ...
    def __get__(self, instance: object, cls: type | None = None, /) -> Callable[..., Any]: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

@final
class Tracked:
    request: Callable[[], MPI.Request | None]
    parts: list[MpiOperation]
    is_active: bool
    is_persistent: bool
    def was_dropped(self, _reference: object) -> None: ...
    def deactivate(self, is_freed: bool = False) -> None: ...

def find_request(request: object) -> Tracked | None: ...
def active_requests() -> list[Tracked]: ...

@disjoint_base
class Starter:
    def __init__(self, observers: Observers, method: Method) -> None: ...
    def run(self, owner: Any, values: Any, frame: FrameType, parts: list[MpiOperation]) -> Any: ...

@final
class MessageStarter(Starter):
    def __call__(self, comm: Any, values: Any, frame: FrameType) -> Any: ...

@final
class CollectiveStarter(Starter):
    def __call__(self, comm: Any, values: Any, frame: FrameType) -> Any: ...

@final
class PersistentStarter(Starter):
    def __call__(self, owner: Any, values: Any, frame: FrameType) -> Any: ...

@final
class Completer:
    def __init__(self, observers: Observers, method: Method) -> None: ...
    def __call__(self, owner: Any, values: Any, frame: FrameType) -> Any: ...

def poll_in_turn(call: Callable[[], Any], requests: Any, found: list[Tracked | None]) -> Any: ...
