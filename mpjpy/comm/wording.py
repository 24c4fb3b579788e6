"""Puts a wait into words, for timeouts and deadlock reports."""

import sys
from collections import Counter
from collections.abc import Iterator
from types import FrameType
from typing import Any

from mpjpy import settings

_ANY_TAG, _COLLECTIVE_TAG = -1, -2
_LIBRARY = ("mpjpy.comm", "mpjpy.patterns")
_SHOWN = 3


def _leaves(pending: Any) -> Iterator[Any]:
    if hasattr(pending, "members"):
        for member in pending.members:
            yield from _leaves(member)
    elif not pending.done:
        yield pending


def describe_wait(pending: Any) -> str:
    """Return a phrase such as "recv from rank 1 with tag 7"."""
    # A receive that has timed out is withdrawn, and so no longer among the leaves.
    leaves = list(_leaves(pending)) or getattr(pending, "members", [pending])[:1]
    waits = [_describe(leaf) for leaf in leaves]
    more = f" (and {len(waits) - _SHOWN} more)" if len(waits) > _SHOWN else ""
    return (" or " if type(pending).__name__ == "Choice" else " and ").join(waits[:_SHOWN]) + more


def _describe(pending: Any) -> str:
    kind = type(pending).__name__
    if kind == "Condition":
        return "a collective of MPI"
    peer = "any rank" if pending.peer < 0 else f"rank {pending.peer}"
    if pending.tag == _COLLECTIVE_TAG:
        return f"{pending.context.call} with {peer}"
    if pending.tag < _COLLECTIVE_TAG:
        return f"a plan's exchange with {peer}"
    tag = "any tag" if pending.tag == _ANY_TAG else f"tag {pending.tag}"
    if kind == "Send":
        return f"{'sync ' * pending.sync}send to {peer} with {tag}"
    return f"{'probe' if kind == 'Probe' else 'recv'} from {peer} with {tag}"


def describe_stuck(engine: Any, pending: Any) -> str:
    """Return one rank's lines of a deadlock report: its call, its place, and the likely cause."""
    leaves = list(_leaves(pending))  # empty if another thread has just ended the wait
    rank = engine.rank
    who = f"rank {rank}"
    if leaves and leaves[0].context.rank != rank:
        who += f" (rank {leaves[0].context.rank} of the communicator that it uses)"
    hints = dict.fromkeys(hint for leaf in leaves[:_SHOWN] for hint in _hints(engine, leaf))
    return "\n    ".join([f"{who} waits in {describe_wait(pending)}, at {_source_line()}", *hints])


def _hints(engine: Any, pending: Any) -> Iterator[str]:
    if type(pending).__name__ == "Send":
        if not pending.sync:
            yield (
                f"the receiver has no room for these {pending.nbytes} bytes before it asks for "
                f"them: MPJPY_MAX_BUFFERED is {settings.MAX_BUFFERED}; receive first, or use "
                "isend or sendrecv"
            )
        return
    near = Counter(
        (message.peer, message.tag, context is not pending.context)
        for context in list(engine.contexts.values())
        for message in context.unexpected.entries()
        if message.tag >= 0
        and (pending.peer < 0 or message.peer == pending.peer or message.tag == pending.tag)
    )
    for (source, tag, elsewhere), count in near.most_common(_SHOWN):
        yield (
            f"rank {source} sent tag {tag}{' on another communicator' * elsewhere}"
            f"{f' {count} times' * (count > 1)}, which has arrived and does not match"
        )


def _source_line() -> str:
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(_LIBRARY):
        frame = frame.f_back
    return f"{frame.f_code.co_filename}:{frame.f_lineno}"
