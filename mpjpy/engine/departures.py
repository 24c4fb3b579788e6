"""What a rank knows of the ranks that have closed a communicator, broken it, or been lost.

The engine calls `Departures` without its lock: with each notice that has arrived, and from the
waits. A notice may be handled twice, so handling one is idempotent.
"""

import contextlib
from collections import OrderedDict

import msgpack

from mpjpy.engine._engine import (
    ANY_SOURCE,
    NOTIFY_ALL_UP_TO,
    TAG_OF_COLLECTIVES,
    Context,
    Endpoint,
    Engine,
    Probe,
    Receive,
    Send,
    review_dropped_operations,
)
from mpjpy.engine.closing import ClosedContext, close_context, ranks_to_notify
from mpjpy.engine.engine_errors import AFTER_BREAK
from mpjpy.engine.notices import (
    NEVER,
    Absence,
    CloseNotice,
    CountsByRank,
    NoticeKind,
    earlier_absence,
    notify,
)
from mpjpy.engine.other_threads import other_threads
from mpjpy.errors import LimitError, PeerError


class Departures:
    """One engine's handler for close notices, break notices and inquiries."""

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.closed_contexts: OrderedDict[int, ClosedContext] = OrderedDict()

    def receive_notice(self, endpoint: Endpoint, notice: bytes) -> None:
        kind, number, source, *arguments = msgpack.unpackb(notice, use_list=False)
        context = self.engine.contexts.get(number)
        if kind == NoticeKind.INQUIRY:
            self._answer_inquiry(endpoint, number, source, *arguments)
        elif context is None or context.closed:
            pass
        elif kind == NoticeKind.CLOSED:
            _note_close(context, source, *arguments)
        else:
            _note_break(context, *arguments)

    def answer_late_message(
        self, endpoint: Endpoint, number: int, source: int, their_number: int
    ) -> None:
        """Tell the sender of a message for the closed context `number` that it is closed."""
        if (context := self.engine.contexts.get(number)) is not None:  # it is being closed
            context.connected_peers[source] = endpoint
        if (record := self.closed_contexts.get(number)) is not None:
            record.send_to(self.engine, endpoint, their_number, False)

    def _answer_inquiry(
        self,
        endpoint: Endpoint,
        number: int,
        source: int,
        their_number: int,
        own_rank: int,
        wants_counts: bool,
    ) -> None:
        context = self.engine.contexts.get(number)
        if context is not None:
            if wants_counts:
                context.wanting_counts.add(source)
            context.connected_peers[source] = endpoint
        record = self.closed_contexts.get(number)
        if record is None and context is None:  # so long ago that the record has been dropped
            record = ClosedContext(own_rank, "has closed the communicator", NEVER)
        if record is not None:
            record.send_to(self.engine, endpoint, their_number, wants_counts)
        elif context is not None and context.broken is not None and context.first_break:
            _send_break_notice(context, endpoint, their_number, False)

    def ask_for_notice(self, context: Context, rank: int, with_counts: bool = False) -> None:
        """Have `rank` send its close notice when it leaves, or at once if it has left."""
        peer = context.peer(rank)
        # A rank that has sent a message here counts this one among its connected peers.
        will_be_told = peer.asked_for_notice or peer.messages_received
        if context.size <= NOTIFY_ALL_UP_TO or rank == context.rank or peer.asked_for_counts:
            return
        if with_counts or not will_be_told:
            inquiry = peer.context, context.rank, context.number, rank, with_counts
            notify(self.engine, peer.endpoint, NoticeKind.INQUIRY, *inquiry)
            peer.asked_for_notice, peer.asked_for_counts = True, with_counts

    def ask_successors(self, context: Context) -> None:
        """Ask for close notices on behalf of a wait for any rank.

        That wait fails only if all the others have left, so it is enough to know of one that has
        not. The ranks after this one are asked in batches that double, until one is still there.
        """
        gone = context.successors_gone
        while gone < context.successors_asked and _successor(context, gone) in context.departed:
            gone += 1
        context.successors_gone = gone
        if gone == context.successors_asked:
            for index in range(gone, min(2 * gone + 1, context.size - 1)):
                self.ask_for_notice(context, _successor(context, index))
                context.successors_asked = index + 1

    def mark_lost_ranks(self) -> None:
        """Treat each rank whose endpoint is lost as if it had closed every context."""
        losses = self.engine.lost_endpoints
        for context in list(self.engine.contexts.values()):
            if context.size and context.known_losses < losses:
                for rank in range(context.size):
                    if (reason := context.connect(rank)[0].lost) is not None:
                        collectives = NEVER if rank in context.departed else 0
                        _note_close(context, rank, collectives, reason, 0, (), [])
                context.known_losses = losses

    def error_of(self, operation: Send | Receive | Probe) -> PeerError | None:
        """Return the error for an operation that can no longer end because a rank has left."""
        context, rank = operation.context, operation.peer
        notice = context.departed.get(rank)
        if isinstance(operation, Send):
            return None if notice is None else _error_of_send(operation, notice)
        if operation.tag == TAG_OF_COLLECTIVES and (error := _error_of_collective(context)):
            return error
        if notice is not None:
            return PeerError(f"rank {context.rank} waits for rank {rank}, which {notice.reason}")
        all_have_left = 0 < len(context.departed) == context.size - 1
        if rank == ANY_SOURCE and all_have_left and not other_threads():
            rank, notice = next(reversed(context.departed.items()))
            return PeerError(
                f"rank {context.rank} waits for any rank, but all the others have left; the last "
                f"was rank {rank}, which {notice.reason}"
            )
        return None

    def announce_break(self, context: Context, after_peer_error: bool) -> None:
        """Tell the ranks that wait in this rank's collective that it has left that unfinished.

        They give the collective up too, and pass the first cause on, so that it reaches all ranks.
        """
        own = Absence(context.collectives, context.rank, str(context.broken))
        context.first_break = earlier_absence(context.first_break, own)
        # If the arena is at its limit, they learn of it when this rank closes the communicator.
        with contextlib.suppress(LimitError):
            for peer in map(context.peer, ranks_to_notify(context)):
                _send_break_notice(context, peer.endpoint, peer.context, after_peer_error)

    def check_collective(self, context: Context, has_timeout: bool, has_waited_long: bool) -> None:
        """Raise PeerError if this rank's collective cannot end because another rank has left.

        If that rank has left in the middle, it may already have sent all its parts. So this rank
        then gives up only after a long wait, or once a third rank has given up.
        """
        if error := _error_of_collective(context):
            raise error
        cause = context.first_break
        if has_timeout or cause is None or cause.collective > context.collectives:
            return
        if has_waited_long or context.break_has_spread:
            raise PeerError(
                f"rank {context.rank} waits in {context.call} for rank {cause.rank}, whose "
                f"communicator is broken: {cause.reason}. {AFTER_BREAK}"
            )

    def close_dropped(self, context: Context) -> None:
        """Close the context of a Comm that the program has dropped."""
        self.engine.failures.extend(close_context(context, "has dropped the communicator"))


def _successor(context: Context, index: int) -> int:
    return (context.rank + 1 + index) % context.size


def _note_close(
    context: Context,
    rank: int,
    collectives: int,
    reason: str,
    received: int,
    refused: tuple[int, ...],
    sent: CountsByRank | None,
) -> None:
    absence = Absence(collectives, rank, reason)
    context.first_departure = earlier_absence(context.first_departure, absence)
    first = context.departed.setdefault(
        rank, CloseNotice(reason, received, frozenset(refused), sent)
    )
    if first.sent is None:
        first.sent = sent
    context.engine.has_departures = True
    review_dropped_operations(context, rank)


def _send_break_notice(context: Context, endpoint: Endpoint, number: int, has_spread: bool) -> None:
    causes = context.first_break, context.first_departure
    notify(context.engine, endpoint, NoticeKind.BROKEN, number, context.rank, *causes, has_spread)


def _note_break(
    context: Context,
    first_break: tuple[int, int, str],
    first_departure: tuple[int, int, str] | None,
    has_spread: bool,
) -> None:
    if first_departure is not None:
        absence = Absence(*first_departure)
        context.first_departure = earlier_absence(context.first_departure, absence)
        context.engine.has_departures = True
    context.first_break = earlier_absence(context.first_break, Absence(*first_break))
    context.break_has_spread |= has_spread


def _error_of_send(send: Send, notice: CloseNotice) -> PeerError | None:
    if send.serial <= notice.received and send.serial not in notice.refused:
        return None  # a receive had matched it, and will finish
    return PeerError(
        f"rank {send.peer} {notice.reason} without receiving the message that rank "
        f"{send.context.rank} sent it" + (f" with tag {send.tag}" if send.tag >= 0 else "")
    )


def _error_of_collective(context: Context) -> PeerError | None:
    """A collective needs every rank, including those that send nothing to this one."""
    absent = context.first_departure
    if absent is None or absent.collective > context.collectives:
        return None
    return PeerError(
        f"rank {context.rank} waits in {context.call} for rank {absent.rank}, which {absent.reason}"
    )
