"""Closes a context on this rank, and tells the other ranks. departures.py has their side.

On a small communicator every rank gets a close notice. On a large one that would cost messages
between all pairs of ranks, so only the connected peers get one. Any other rank that waits for this
one sends an inquiry, which is answered from the record of the closed context.

An inquiry may be handled by another thread at any point of `close_context`. None is missed, because
`close_context` stores the record before it lists the connected peers, and an inquiry adds its
sender to those peers before it looks for the record. A rank may get the same notice twice.
"""

import contextlib
from dataclasses import dataclass, field

from mpjpy.engine import engine_errors
from mpjpy.engine._engine import (
    ANY_TAG,
    NOTIFY_ALL_UP_TO,
    Context,
    Endpoint,
    Engine,
    empty_queues,
    mark_closed,
    poll_when_idle,
    unseen_failures,
)
from mpjpy.engine.notices import CountsByRank, NoticeKind, notify, sent_counts
from mpjpy.errors import LimitError, WrongStateError

_KEPT_RECORDS = 1024


@dataclass(slots=True)
class ClosedContext:
    """The record of a closed context, from which its close notices are made."""

    rank: int
    reason: str
    collectives: int
    sent: CountsByRank = field(default_factory=list)
    received: dict[Endpoint, int] = field(default_factory=dict)
    refused: dict[Endpoint, list[int]] = field(default_factory=dict)
    notified: set[Endpoint] = field(default_factory=set)

    def send_to(self, engine: Engine, endpoint: Endpoint, number: int, with_counts: bool) -> None:
        """Send the notice, unless `endpoint` has it. The context has `number` at the other end."""
        if with_counts or endpoint not in self.notified:
            notice = (
                self.collectives,
                self.reason,
                self.received.get(endpoint, 0),
                self.refused.get(endpoint, []),
                self.sent if with_counts else None,
            )
            notify(engine, endpoint, NoticeKind.CLOSED, number, self.rank, *notice)
            self.notified.add(endpoint)


def close_context(context: Context, reason: str) -> list[Exception]:
    """Close `context`, warn of what was never received, and return the errors that no call raised.

    If an interrupt cuts this short, a second call finishes it.
    """
    engine = context.engine
    if context.number not in engine.contexts:
        return []
    for queue in context.task_queues:
        queue.close(WrongStateError("the communicator was closed before the operation ended"))
    mark_closed(context)
    messages, receives = context.unexpected.entries(), context.posted.entries()
    refused: dict[Endpoint, list[int]] = {}
    for message in messages:
        refused.setdefault(message.endpoint, []).append(message.serial)
    sent, received = sent_counts(context), context.received_at_close
    record = ClosedContext(context.rank, reason, context.collectives, sent, received, refused)
    if context.size > NOTIFY_ALL_UP_TO:
        records = engine.departures.closed_contexts
        records[context.number] = record
        if len(records) > _KEPT_RECORDS:
            records.popitem(last=False)
    for rank in ranks_to_notify(context):
        peer = context.peer(rank)
        record.send_to(engine, peer.endpoint, peer.context, rank in context.wanting_counts)
    empty_queues(context, WrongStateError("the communicator was closed before a message came"))
    if engine.contexts.pop(context.number, None) is None:  # another thread has closed it too
        return []
    unseen = unseen_failures(engine, context)
    failures, context.failures = context.failures + unseen, []
    if not all(context.dropped_steps.values()):
        failures += engine_errors.unwaited_step_at_close(engine.is_leaving)
    if not (messages or receives or context.interrupted):
        return failures
    return failures + engine_errors.warn_of_leftovers(
        context.rank,
        [(each.peer, each.tag) for each in (*context.interrupted, *messages) if each.tag >= 0],
        [(each.peer, each.tag) for each in receives if each.tag >= ANY_TAG],
    )


def ranks_to_notify(context: Context) -> list[int]:
    """Return the ranks that must be told now that `context` is closed or broken."""
    if context.size > NOTIFY_ALL_UP_TO and _can_answer_later(context.engine):
        return [rank for rank in list(context.connected_peers) if rank != context.rank]
    ranks = list(range(context.size))
    context.wanting_counts.update(ranks)  # they cannot ask for the counts later
    del ranks[context.rank : context.rank + 1]
    return ranks


def _can_answer_later(engine: Engine) -> bool:
    # A rank that is leaving waits inside the engine until all ranks have left.
    with contextlib.suppress(LimitError):
        return engine.is_leaving or poll_when_idle(engine)
    return False
