"""The engine's errors and warnings, and the phrases for waits and ranks that reports use too."""

import itertools
import sys
import warnings
from collections import Counter
from collections.abc import Sequence
from types import FrameType
from typing import Protocol

from mpjpy.errors import LimitError, PeerError, WrongStateError

_ANY_TAG, _COLLECTIVE_TAG = -1, -2
_SHOWN = 3
_RUNS_SHOWN = 8

AFTER_BREAK = (
    "To go on, call close() on it on every rank, and make a new one: after the world's close(), "
    "mpjpy.world() returns a new world"
)
PAYLOAD_IN_USE = (
    "There was no memory for a copy of the payload, so the send still reads it. Leave it unchanged "
    "until this error's .request has ended."
)
OUT_IN_USE = (
    "The message could not be moved out of `out`, for want of memory or because MPI is in the "
    "middle of writing there. Leave `out` alone until this error's .request has ended."
)
ENDED_DROPPED_REQUEST = "It ended a request that the program had dropped."
ENDED_UNWAITED_REQUEST = "It ended a request that the program never waited for."


# The extension imports this module, so these protocols stand for the extension's types.


class _ContextNames(Protocol):
    """The names by which a report refers to a Context."""

    call: str | None
    purpose: str | None


class _Part(Protocol):
    """A Send, a Receive, a Probe or a Channel."""

    tag: int

    @property
    def peer(self) -> int: ...
    @property
    def kind(self) -> str: ...
    @property
    def context(self) -> _ContextNames: ...


class _Wait(Protocol):
    """An Operation, or a loop of `test` or `iprobe`."""

    @property
    def needs_any(self) -> bool: ...
    def unfinished(self) -> Sequence[_Part]: ...


def called_after_fork() -> WrongStateError:
    return WrongStateError(
        "this process was forked from a rank, and only the process that made a Comm may use it; "
        "hand the result to the parent, and let that send it"
    )


def called_from_callback() -> WrongStateError:
    return WrongStateError("mpjpy was called from a callback that MPI ran inside mpjpy")


def called_on_other_thread() -> WrongStateError:
    return WrongStateError(
        "only MPI's main thread may communicate, since MPI was started below the thread "
        'level "multiple"; see mpi4py.rc.thread_level'
    )


def unusable(is_closed: bool, reason_of_break: str | None) -> WrongStateError:
    if is_closed:
        return WrongStateError("the communicator is closed")
    return WrongStateError(f"the communicator is broken: {reason_of_break}. {AFTER_BREAK}")


def no_progress_thread() -> LimitError:
    return LimitError("the system refused to start the thread that advances mpjpy's requests")


def cannot_send(rank: int, dest: int, reason: str) -> PeerError:
    return PeerError(f"rank {rank} cannot send to rank {dest}, which {reason}")


def bad_timeout(timeout: object) -> ValueError:
    return ValueError(f"timeout must be None or seconds from 0 up, not {timeout!r}")


def timed_out(operation: _Wait, timeout: float) -> TimeoutError:
    return TimeoutError(f"{describe_wait(operation)} timed out after {timeout:g} s")


def not_a_request(value: object) -> ValueError:
    return ValueError(f"expected mpjpy's requests, but one is {value!r:.80}")


def all_requests_returned() -> ValueError:
    return ValueError("wait_any needs a request whose value was not yet returned")


def scatter_has_begun() -> WrongStateError:
    return WrongStateError(
        "an interrupted receive has begun to scatter this message into its own out; "
        "receive into the same selection, or wait for the .request of that interrupt"
    )


def first_of(errors: Sequence[Exception]) -> Exception:
    """Return the first error, with a note of the others."""
    first, *others = dict.fromkeys(errors)
    notes = [f"Another failed too: {type(error).__name__}: {error}" for error in others[:_SHOWN]]
    notes += [f"And so did {len(others) - _SHOWN} more."] * (len(others) > _SHOWN)
    for note in notes:
        if note not in getattr(first, "__notes__", ()):
            first.add_note(note)
    return first


def kept_message(cause: BaseException) -> BaseException:
    """Return the error of a receive that could not open its message."""
    error = cause
    if isinstance(cause, MemoryError) and not isinstance(cause, LimitError):
        error = LimitError("this rank has no memory left for the message")
    error.add_note("The message was not taken: the next receive that matches it will get it.")
    return error


def step_never_waited_for() -> WrongStateError:
    return WrongStateError(
        "the request of an earlier step of a plan was never waited for, so the program may have "
        "read halos or ghosts that were not yet filled; keep the request that start_exchange or "
        "start returns, or the .request of a timeout or an interrupt, and call its wait()"
    )


def unwaited_step_at_close(is_leaving: bool) -> list[Exception]:
    """Return that error in a list, unless another exception has kept the program from waiting."""
    has_failed = sys.exception() is not None or (is_leaving and hasattr(sys, "last_value"))
    return [] if has_failed else [step_never_waited_for()]


def name_ranks(ranks: Sequence[int]) -> str:
    """Return "rank 3", or "ranks 0-2, 5"."""
    groups = itertools.groupby(enumerate(ranks), lambda pair: pair[1] - pair[0])
    runs = [[rank for _, rank in run] for _, run in groups]
    listed = ", ".join(
        f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs[:_RUNS_SHOWN]
    )
    if len(runs) > _RUNS_SHOWN:
        listed += f" and {sum(map(len, runs[_RUNS_SHOWN:]))} more"
    return f"rank{'s' * (len(ranks) > 1)} {listed}"


def warn_of_leftovers(
    rank: int, messages: list[tuple[int, int]], receives: list[tuple[int, int]]
) -> list[Exception]:
    """Warn of the messages and the receives, each a (source, tag), that were never matched.

    If the program has turned warnings into errors, return that error in a list.
    """
    facts = []
    if messages:
        facts.append(f"never received {_counted(messages, 'message')}")
    if receives:
        facts.append(f"got no message for {_counted(receives, 'receive')}")
    if facts:
        frame = users_frame()
        try:
            warnings.warn_explicit(
                f"rank {rank} closed a communicator and {'; and it '.join(facts)}",
                RuntimeWarning,
                frame.f_code.co_filename,
                frame.f_lineno,
                frame.f_globals.get("__name__"),
            )
        except Warning as warning:
            return [warning]
    return []


def _counted(entries: list[tuple[int, int]], noun: str) -> str:
    kinds = Counter(entries).most_common(5)
    listed = ", ".join(f"{n} from {_rank(source)} with {_tag(tag)}" for (source, tag), n in kinds)
    return f"{len(entries)} {noun}{'s' * (len(entries) > 1)}: {listed}"


def _rank(rank: int) -> str:
    return "any rank" if rank < 0 else f"rank {rank}"


def _tag(tag: int) -> str:
    return "any tag" if tag == _ANY_TAG else f"tag {tag}"


def describe_wait(operation: _Wait) -> str:
    """Return a phrase such as "recv from rank 1 with tag 7"."""
    parts = operation.unfinished()
    more = f" (and {len(parts) - _SHOWN} more)" if len(parts) > _SHOWN else ""
    waits = (" or " if operation.needs_any else " and ").join(map(describe_part, parts[:_SHOWN]))
    return waits + more or "a call that has just ended"


def describe_part(part: _Part) -> str:
    """Like `describe_wait`, for one send, receive or probe."""
    if (part.context.call is not None and part.tag == _COLLECTIVE_TAG) or part.context.purpose:
        return f"{part.context.purpose or part.context.call} with {_rank(part.peer)}"
    if part.tag <= _COLLECTIVE_TAG:
        return f"a plan's exchange with {_rank(part.peer)}"
    if part.kind == "send":
        kind = "sync send" if getattr(part, "sync", False) else "send"
        return f"{kind} to {_rank(part.peer)} with {_tag(part.tag)}"
    return f"{part.kind} from {_rank(part.peer)} with {_tag(part.tag)}"


def users_frame() -> FrameType:
    """Return the innermost frame of this thread that runs the program's own code."""
    frame: FrameType = sys._getframe()
    while frame.f_back and is_library(frame.f_globals.get("__name__", "")):
        frame = frame.f_back
    return frame


def is_library(module: str) -> bool:
    """Tell whether a module of that name is part of mpjpy, whose lines no report names."""
    ours = module.startswith(("mpjpy.", "mpjpy_mpi.", "mpjpy_mpi4py", "mpjpy_bridge."))
    return ours and not module.startswith("mpjpy.app")
