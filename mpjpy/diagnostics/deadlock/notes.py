"""The control messages that the ranks' detectors send each other, which the engine calls notes."""

from collections.abc import Hashable, Iterator
from enum import IntEnum
from typing import Any, NamedTuple

import msgpack

from mpjpy.engine import Endpoint, Engine, send_detector_note


class WaitId(NamedTuple):
    """The name of one long wait of one rank. The `priority` decides its place in gathering.py."""

    priority: int
    identity: Hashable
    """The name of the rank, which is the same in every communicator."""
    number: int


class NoteKind(IntEnum):
    """The kinds of note. The comments give what each says, and its content in brackets."""

    # queries.py
    QUERY = 0  # "Do you wait too?" [the contexts in which I also want your message counts]
    END_QUERY = 1  # "My wait has ended."
    ANSWER = 2  # "I wait too." [the communicators in which I wait for any rank]
    # gathering.py
    JOIN = 3  # "This wait belongs in your tree." [the wait]
    ADOPT = 4  # "I am your parent."
    DISBAND = 5  # "I am no longer your parent."
    RECORDS = 6  # [records of waits]
    # watch.py
    RAISE = 7  # "Your wait is deadlocked." [the report's paragraphs]
    WARN = 8  # "Print this, and go on waiting." [the text]


class DetectorNote(NamedTuple):
    """A note that has arrived through `endpoint`."""

    endpoint: Endpoint
    sender: WaitId
    kind: NoteKind
    content: Any


class NoteChannel:
    """The channel through which the wait `own` sends and receives its notes."""

    def __init__(self, engine: Engine, own: WaitId) -> None:
        self.engine, self.own = engine, own
        self._routes: dict[Hashable, Endpoint] = {}

    def send_to_peer(
        self, endpoint: Endpoint, to: WaitId | None, kind: NoteKind, content: object = None
    ) -> None:
        """Send a note in order with that peer's messages. With `to` None, any wait reads it."""
        send_detector_note(self.engine, endpoint, msgpack.packb((to, self.own, kind, content)))

    def send(self, to: WaitId, kind: NoteKind, content: object = None) -> None:
        """Send a note to a wait of any rank."""
        if endpoint := self._endpoint_towards(to.identity):
            self.send_to_peer(endpoint, to, kind, content)

    def receive(self) -> Iterator[DetectorNote]:
        """Yield the notes for this wait. Forward those for other ranks, and drop stale ones."""
        while self.engine.detector_notes:
            endpoint, packed = self.engine.detector_notes.popleft()
            address, origin, kind, content = msgpack.unpackb(packed, use_list=False)
            to, sender = self.own if address is None else WaitId(*address), WaitId(*origin)
            self.learn_route(sender, endpoint)
            if to == self.own:
                yield DetectorNote(endpoint, sender, NoteKind(kind), content)
            elif to.identity != self.own.identity and (
                onward := self._endpoint_towards(to.identity)
            ):
                send_detector_note(self.engine, onward, packed)

    def learn_route(self, wait: WaitId, endpoint: Endpoint) -> None:
        """Remember who first told of `wait`, in case no transport of this rank reaches its rank."""
        self._routes.setdefault(wait.identity, endpoint)

    def _endpoint_towards(self, identity: Hashable) -> Endpoint | None:
        direct = (transport.find(identity) for transport in self.engine.transports)
        return next(filter(None, direct), self._routes.get(identity))
