"""All that the engine knows of `mpjpy.diagnostics`, which lies above it.

An Engine has three optional observers: its `detector`, its `collector` and its `recorder`. The
recorder runs at every call, so its interface is a Cython class, `Recorder` in _engine.pxd.
"""

import functools
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, ParamSpec, Protocol, TypeVar

from mpjpy import settings
from mpjpy.engine._engine import Context, Operation, Probe, Receive, Send

if TYPE_CHECKING:
    from mpjpy.schedule import Channel

_P = ParamSpec("_P")
_R = TypeVar("_R")


class Awaited(Protocol):
    """What a rank waits for: an Operation, or all that a loop of `test` or `iprobe` tests."""

    @property
    def needs_any(self) -> bool:
        """Whether the wait ends as soon as any one of the unfinished parts does."""

    def unfinished(self) -> "list[Send | Receive | Probe | Channel]": ...


class WaitObserver(Protocol):
    """The deadlock detector's state for one long wait."""

    def step(self, is_quiet: bool) -> None:
        """Do what is due, or raise DeadlockError. `is_quiet`: no transfer can advance."""

    def close(self) -> None:
        """Learn that the wait has ended."""


class DeadlockDetector(Protocol):
    """The observer of every wait that lasts longer than `Engine.deadlock_after`.

    Other ranks' detectors write to it through `Engine.detector_notes`.
    """

    def watch(self, operation: Operation, timeout: float) -> WaitObserver | None:
        """Start to observe a blocking wait, or return None. A negative `timeout` means none."""

    def observe_test(self, operation: Operation) -> None:
        """Learn of a `test` or `iprobe` that found nothing, after nothing has moved for long."""


class Collector(Protocol):
    """The observer that gathers the ranks' profiles and traces, through `collector_notes`."""

    def serve(self) -> None:
        """Called without the engine's lock, once notes have come and when the rank leaves."""


def recorded(name: str) -> Callable[[Callable[_P, _R]], Callable[_P, _R]]:
    """Let a public Python method of a plan appear as `name` in profiles and traces.

    A compiled method calls `record_call` of _engine.pxd instead.
    """

    def decorate(method: Callable[_P, _R]) -> Callable[_P, _R]:
        @functools.wraps(method)
        def record(*args: _P.args, **kwargs: _P.kwargs) -> _R:
            call = functools.partial(method, *args, **kwargs)
            # A plan that is still being made has no context, but its Comm does.
            for owner in *args[:2], kwargs.get("comm"):
                context = getattr(owner, "_context", None)
                if isinstance(context, Context) and context.engine.recorder is not None:
                    return context.engine.recorder.record(name, sys._getframe(1), call)
            return call()

        return record if settings.TRACE or settings.PROFILE else method

    return decorate
