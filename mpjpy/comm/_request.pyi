from collections.abc import Iterable
from typing import Any, final

from typing_extensions import disjoint_base

from mpjpy.comm._context import Pending

@final
class Request:
    def wait(self, timeout: float | None = None) -> Any: ...
    def test(self) -> bool: ...
    def cancel(self) -> bool: ...

@disjoint_base
class Group(Pending):
    members: list[Pending]

@final
class Choice(Group): ...

def wait_all(requests: Iterable[Request], timeout: float | None = None) -> list[Any]: ...
def wait_any(requests: Iterable[Request], timeout: float | None = None) -> tuple[int, Any]: ...
