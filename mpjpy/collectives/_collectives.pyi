from collections.abc import Callable, Hashable, Sequence
from types import TracebackType
from typing import Any, Literal, Self, TypeAlias, final

__all__ = ["Collective", "checked_root"]

_Messages: TypeAlias = Sequence[tuple[int, Any]]

@final
class Collective:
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
        value: Any = None,
        combine: Callable[[Any, Any], Any] | None = None,
    ) -> Any: ...
    def on_any_rank(self, fact: bool) -> bool: ...
    def deliver(
        self, values: dict[int, Any], signature: tuple[Hashable, ...] = ()
    ) -> dict[int, Any]: ...
    def exchange(self, sends: _Messages, receives: _Messages) -> None: ...

def checked_root(root: int, size: int) -> int: ...
