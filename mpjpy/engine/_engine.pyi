from collections import deque
from collections.abc import Callable, Hashable, Iterable
from types import FrameType
from typing import (
    Any,
    ClassVar,
    Final,
    Generic,
    Literal,
    Never,
    TypeAlias,
    TypeVar,
    final,
    type_check_only,
)

import numpy as np
from numpy.typing import NDArray
from typing_extensions import disjoint_base

from mpjpy.engine.departures import Departures
from mpjpy.engine.notices import Absence, CloseNotice
from mpjpy.engine.observers import Collector, DeadlockDetector
from mpjpy.engine.overlaps import PlanStep
from mpjpy.schedule import Channel

_R = TypeVar("_R")
_T = TypeVar("_T")
_Connect: TypeAlias = Callable[[int], tuple[Endpoint, int]]

ANY_SOURCE: Final[int]
"""As a `source`, matches a message from any rank."""
ANY_TAG: Final[int]
"""As the `tag` of a receive, matches any tag."""
PROC_NULL: Final[int]
"""As a `dest` or a `source`, no rank: the call ends at once, and a receive returns its `out`."""
TAG_OF_COLLECTIVES: Final[int]
NOTIFY_ALL_UP_TO: Final[int]

@disjoint_base
class Endpoint:
    identity: Hashable
    lost: str | None
    sent: int
    received: int

@disjoint_base
class MessageHandler: ...

@disjoint_base
class Transport:
    oversubscribed: bool
    def find(self, identity: Hashable) -> Endpoint | None: ...

@final
class LocalTransport(Transport):
    identity: tuple[int, int]
    ends: list[LocalTransport]
    def __init__(self, identity: tuple[int, int], oversubscribed: bool = False) -> None: ...
    def endpoint(self, other: LocalTransport) -> Endpoint: ...
    def wake(self) -> None: ...

@disjoint_base
class QueueEntry:
    peer: int
    tag: int

@final
class Message(QueueEntry):
    endpoint: Endpoint
    serial: int

@final
class MatchQueue(Generic[_R]):
    def entries(self) -> list[_R]: ...

@final
class Engine:
    rank: int
    local: LocalTransport
    transports: list[Transport]
    dispatcher: Dispatcher
    oversubscribed: bool
    contexts: dict[int, Context]
    events: int
    task_moves: int
    controls_sent: int
    direct_routes: object
    only_thread: int
    buffered_bytes: int
    destinations: Destinations
    departures: Departures
    has_departures: bool
    lost_endpoints: int
    is_leaving: bool
    silent: bool
    late_messages: list[tuple[int, int]]
    failures: list[Exception]
    wait_hook: Callable[[], object] | None
    recorder: Recorder | None
    detector: DeadlockDetector | None
    collector: Collector | None
    detector_notes: deque[tuple[Endpoint, bytes]]
    collector_notes: deque[tuple[Endpoint, bytes]]
    checker_notes: deque[bytes]
    deadlock_after: float
    def __new__(cls, local: LocalTransport) -> Engine: ...
    def __init__(self, *refused: Never) -> None: ...
    @property
    def idle(self) -> bool: ...
    @property
    def busy_queues(self) -> list[TaskQueue]: ...
    @property
    def inherited(self) -> bool: ...

@final
class Peer:
    endpoint: Endpoint
    context: int
    asked_for_notice: bool
    asked_for_counts: bool
    messages_sent: int
    bytes_sent: int
    messages_received: int
    bytes_received: int
    wait_seconds: float

@final
class Context:
    engine: Engine
    number: int
    rank: int
    size: int
    connect: _Connect
    peers: list[Peer | None]
    connected_peers: dict[int, Endpoint]
    posted: MatchQueue[Receive]
    unexpected: MatchQueue[Message]
    interrupted: list[Operation]
    purpose: str | None
    call: str | None
    collectives: int
    task_queues: Iterable[TaskQueue]
    failures: list[Exception]
    dropped_steps: dict[int, bool]
    closed: bool
    broken: str | None
    received_at_close: dict[Endpoint, int]
    wanting_counts: set[int]
    departed: dict[int, CloseNotice]
    first_departure: Absence | None
    first_break: Absence | None
    break_has_spread: bool
    successors_asked: int
    successors_gone: int
    known_losses: int
    def __init__(self, engine: Engine) -> None: ...
    def attach(self, rank: int, size: int, connect: _Connect) -> None: ...
    def peer(self, rank: int) -> Peer: ...

@disjoint_base
class Operation(QueueEntry):
    needs_any: ClassVar[bool]
    context: Context | None
    done: bool
    def unfinished(self) -> list[Send | Receive | Probe | Channel]: ...

@disjoint_base
class TaskQueue:
    tasks: list[Operation]
    def awaited_before_sending(self) -> list[Send | Receive | Channel]: ...
    def leave_direct_routes(self) -> None: ...
    def close(self, error: Exception) -> None: ...

@final
class Send(Operation):
    kind: ClassVar[Literal["send"]]
    context: Context
    serial: int
    nbytes: int
    sync: bool

@disjoint_base
class Receive(Operation):
    kind: ClassVar[Literal["recv"]]
    context: Context
    matched: bool

@final
class Probe(Operation):
    kind: ClassVar[Literal["probe"]]
    context: Context

@disjoint_base
class Recorder:
    def record(self, name: str, frame: FrameType, call: Callable[[], _R]) -> _R: ...

@final
class Dispatcher(MessageHandler):
    def __init__(self, engine: Engine) -> None: ...

@final
@type_check_only
class Region(Generic[_T, _R]):
    target: _T
    detail: _R

@final
@type_check_only
class RegionTree(Generic[_T, _R]):
    def meets(self, target: object) -> bool: ...
    def find(self, target: object) -> list[Region[_T, _R]]: ...

@final
@type_check_only
class Positions:
    counts: NDArray[np.int32]
    axis: int

@final
class Destinations:
    filled: RegionTree[object, None]
    indexed: RegionTree[NDArray[Any], Positions]
    fields: RegionTree[object, Callable[[], PlanStep | None]]
    def __new__(
        cls,
        check_receive_exactly: Callable[[Destinations, object], None],
        check_step_exactly: Callable[[Destinations, PlanStep], None],
    ) -> Destinations: ...
    def indexed_near(self, target: object) -> list[Region[NDArray[Any], Positions]]: ...

@final
class Request:
    """An operation under way. It completes even if the request is dropped.

    Until then its `out` must stay unread. If a dropped request fails, the next call that waits on
    its communicator raises the error. The request of a plan's step must be waited for.
    """

    def wait(self, timeout: float | None = None) -> Any:
        """Wait for the end, and return the value received, or None. A second call repeats that.

        Past `timeout` seconds it raises TimeoutError, and the request stays pending.
        """

    def test(self) -> bool:
        """Advance without waiting, and tell whether it has ended. If it has failed, raise that."""

    def cancel(self) -> bool:
        """Withdraw a receive that is not yet matched, and tell whether that was possible.

        After that, `wait` returns None.
        """

def wait_all(requests: Iterable[Request], timeout: float | None = None) -> list[Any]:
    """Wait for all of `requests`, and return their values in order.

    If some failed, the first one's error is raised once all have ended, with the others as notes;
    `wait` still gives each of the other values.
    """

def wait_any(requests: Iterable[Request], timeout: float | None = None) -> tuple[int, Any]:
    """Wait for one of `requests`, and return (its index, its value).

    Requests whose value was already returned are passed over, so a loop gets each one once.
    """

def has_ended(request: Request) -> bool: ...
def checked_timeout(timeout: float | None) -> float: ...
def advance_now(engine: Engine) -> None: ...
def wait_until(
    engine: Engine, check: Callable[[], object], timeout: float | None = None
) -> bool: ...
def unseen_failures(engine: Engine, context: Context | None = None) -> list[Exception]: ...
def is_receiving(engine: Engine, endpoint: Endpoint) -> bool: ...
def send_notice(engine: Engine, endpoint: Endpoint, notice: bytes) -> None: ...
def send_detector_note(engine: Engine, endpoint: Endpoint, note: bytes) -> None: ...
def send_collector_note(engine: Engine, endpoint: Endpoint, note: bytes) -> None: ...
def send_checker_note(engine: Engine, endpoint: Endpoint, note: bytes) -> None: ...
def poll_transports(engine: Engine, thorough: bool) -> None: ...
def wait_for_compiled_calls() -> None: ...
def runs_for_xla() -> bool: ...
def mark_closed(context: Context) -> None: ...
def empty_queues(context: Context, error: Exception) -> None: ...
def review_dropped_operations(context: Context, rank: int) -> None: ...
def drop_unfinished_work(engine: Engine) -> None: ...
def start_progress_thread(engine: Engine) -> int: ...
def stop_progress_thread(engine: Engine) -> None: ...
def poll_when_idle(engine: Engine) -> bool: ...
