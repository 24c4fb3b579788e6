from collections.abc import Iterable
from typing import Any, final

from typing_extensions import disjoint_base

from mpjpy.comm._context import Pending

@final
class Request:
    """An operation under way. It completes even if the request is dropped.

    Until then its payload must stay unchanged and its `out` unread.
    """

    def wait(self, timeout: float | None = None) -> Any:
        """Wait for the end, and return the value received, or None. A second call repeats that.

        Past `timeout` seconds it raises TimeoutError, and the request stays pending.
        """

    def test(self) -> bool:
        """Advance without waiting, and tell whether `wait` would return at once."""

    def cancel(self) -> bool:
        """Withdraw a receive that is not yet matched, and tell whether that was possible.

        After that, `wait` returns None.
        """

@disjoint_base
class Group(Pending):
    members: list[Pending]

@final
class Choice(Group): ...

def has_ended(request: Request) -> bool: ...
def wait_all(requests: Iterable[Request], timeout: float | None = None) -> list[Any]:
    """Wait for all of `requests`, and return their values in order.

    If some failed, the first one's error is raised once all have ended; `wait` still gives each
    of the other values.
    """

def wait_any(requests: Iterable[Request], timeout: float | None = None) -> tuple[int, Any]:
    """Wait for one of `requests`, and return (its index, its value).

    Requests whose value was already returned are passed over, so a loop gets each one once.
    """
