from collections.abc import Callable, Hashable, Sequence
from types import TracebackType
from typing import Any, Literal, Self, TypeAlias, final

from mpjpy.codec import Incoming
from mpjpy.comm._endpoint import Endpoint
from mpjpy.engine import Request

_Messages: TypeAlias = Sequence[tuple[int, Any]]

@final
class Channel:
    def __init__(self, comm: Endpoint) -> None: ...
    def run(
        self,
        sends: _Messages,
        receives: _Messages,
        snapshot: bool = False,
        timeout: float | None = None,
    ) -> list[Any]: ...
    def start(
        self,
        sends: _Messages,
        receives: _Messages,
        finish: Callable[[list[Any]], Any] | None = None,
    ) -> Request: ...

@final
class Call:
    def __init__(self, comm: Endpoint, name: str, timeout: float | None = None) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> Literal[False]: ...
    def agree(
        self,
        signature: tuple[Hashable, ...] = (),
        value: Any = ...,
        combine: Callable[[Any, Any], Any] | None = None,
    ) -> Any: ...
    def confirm(self, failure: Exception | None) -> None: ...
    def exchange(self, sends: _Messages, receives: _Messages) -> list[Any]: ...
    def wait_until(self, check: Callable[[], bool]) -> None: ...

def start_frame(prefix: Any, out: Any) -> Incoming: ...
