"""Tells the deadlock detector what a rank that is blocked in mpi4py waits for.

MPI cannot be asked about a blocked call, so this is worked out from the notes:

- A receive needs its source, unless that rank has announced a message which it can match.
- A send needs its receiver, if that rank holds its note and has no receive for it.
- A collective needs each member that has not started it, since any collective may synchronize.
- A rank at the end of its program needs each rank that still waits for it.

For the second and third, a rank sends its `PeerState` before it tells another that it waits too.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Sequence
from types import FrameType
from typing import Any, NamedTuple

from mpi4py import MPI

from mpjpy import DeadlockError
from mpjpy.diagnostics.deadlock import Detector, OutsideWait
from mpjpy.engine import Endpoint
from mpjpy_mpi4py import communicators
from mpjpy_mpi4py._calls import COLLECTIVE, PROBE, RECEIVE, SEND, MpiOperation
from mpjpy_mpi4py.checks.collectives import CollectiveChecks
from mpjpy_mpi4py.checks.messages import Key, MessageChecks
from mpjpy_mpi4py.checks.notes import CheckNote, Notes, at

_MOST_LISTED, _MOST_UNMATCHED = 3, 400

BlockedCall = tuple[str, FrameType | None, Sequence[MpiOperation], bool]
"""Its name, its frame, its parts, and whether any one of them ends it. The end has no frame."""


class PeerState(NamedTuple):
    """What a rank that waits tells another about the two."""

    newest: int
    """The number of the latest note of a send that it has got from the other."""
    unmatched: Sequence[int]
    """The numbers of those for which it has no receive."""
    collectives: Sequence[tuple[int, int, Any]]
    """For each communicator: its name, the count of collectives started, and the one not ended."""


class Waits:
    """`current` has each thread's blocked call, or None."""

    def __init__(
        self, notes: Notes, messages: MessageChecks, collectives: CollectiveChecks
    ) -> None:
        self.notes, self.messages, self.collectives = notes, messages, collectives
        self.current: dict[int, BlockedCall | None] = {}
        self.states: dict[int, PeerState] = {}
        self._seen: tuple[BlockedCall | None, float] = None, 0
        self._watch: Any = None
        notes.readers[CheckNote.STATE] = lambda rank, *state: self.states.update(
            {rank: PeerState(*state)}
        )
        assert isinstance(notes.engine.detector, Detector)
        self._detector = notes.engine.detector
        self._detector.call_before_answers(self._send_state)

    def has_main_thread(self) -> bool:
        """Tell whether the main thread is in a call that is watched here."""
        return self.current.get(threading.main_thread().ident or 0) is not None

    def step(self) -> bool:
        """On the watcher thread: watch a call that has long been blocked. Tell whether one has."""
        calls = {ident: call for ident, call in self.current.copy().items() if call is not None}
        (seen, since), after = self._seen, self.notes.engine.deadlock_after
        ident = next((ident for ident, call in calls.items() if call is seen), None)
        if ident is None or seen is None:
            if self._watch is not None:
                self._watch.close()
            self._watch, self._seen = None, (next(iter(calls.values()), None), time.monotonic())
        elif self._watch is not None:
            try:
                self._watch.step(is_quiet=True)
            except DeadlockError as error:
                self.notes.fail(f"deadlock: {error}")
        elif 0 < after < time.monotonic() - since:
            threads = [each for each in threading.enumerate() if each.ident == ident]
            if threads:
                self._watch = self._detector.watch_outside(_Wait(self, seen, threads[0]))
        return self._watch is not None

    def matches(self) -> tuple[set[MpiOperation], dict[int, set[int]]]:
        """Return the pending receives that have a message, and each rank's notes that have none.

        A receive with a wildcard is taken to match all that it could, since MPI may choose.
        """
        taken: dict[Key, int] = defaultdict(int)
        matched, covered = set(), set()
        for receive in self.messages.receives:
            keys = [
                key
                for key in self.messages.keys_for(receive)
                if taken[key] < len(self.messages.unreceived[key])
            ]
            if keys:
                matched.add(receive)
            if len(keys) == 1:
                taken[keys[0]] += 1
            else:
                covered.update(keys)
        unmatched: dict[int, set[int]] = defaultdict(set)
        for key, notes in self.messages.unreceived.items():
            if key not in covered:
                unmatched[key[1]].update(note.number for note in list(notes)[taken[key] :])
        return matched, unmatched

    def _send_state(self, endpoint: Endpoint) -> None:
        if (rank := self.notes.rank_at(endpoint)) is None:
            return
        with self.notes.lock:
            self.notes.read()
            unmatched = sorted(self.matches()[1][rank])[-_MOST_UNMATCHED:]
            shared = [on for on in communicators.living.copy().values() if rank in on.ranks]
            counts = [
                (on.name, on.collectives, self.collectives.latest.get(on.name))
                for on in shared[-_MOST_UNMATCHED // 4 :]
            ]
            newest = self.messages.newest.get(rank, -1)
            self.notes.send([rank], CheckNote.STATE, newest, unmatched, counts)


class _Wait(OutsideWait):
    """A call of mpi4py's that has long been blocked."""

    def __init__(self, waits: Waits, call: BlockedCall, thread: threading.Thread) -> None:
        self._waits, self._call, self.thread = waits, call, thread
        self._name, frame, self._parts, self._needs_any = call
        self._place = "" if frame is None else f", {at((frame.f_code.co_filename, frame.f_lineno))}"

    def needs(self, askers: Sequence[Endpoint]) -> list[list[Endpoint]]:
        if not self._name:
            return [[asker] for asker in askers]
        notes = self._waits.notes
        with notes.lock:
            notes.read()
            of_parts = [needs for _, needs in self._blocked()]
            if self._waits.current.get(self.thread.ident or 0) is not self._call:
                return []
        if not self._needs_any:
            needs = [need for needs in of_parts for need in needs]
        elif len(of_parts) == len(self._parts) > 0:
            needs = [[rank for needs in of_parts for need in needs for rank in need]]
        else:
            needs = []
        return [[notes.endpoint(rank) for rank in need] for need in needs]

    def _blocked(self) -> list[tuple[MpiOperation, list[list[int]]]]:
        """Return the parts that need other ranks, with their needs as ranks in the world."""
        matched = self._waits.matches()[0]
        found = [(part, self._needs_of(part, matched)) for part in self._parts if not part.is_done]
        blocked = [(part, needs) for part, needs in found if needs]
        # The send of a Sendrecv may be over, although nobody has received it.
        has_receive = any(part.kind == RECEIVE for part, _ in blocked)
        if has_receive and self._name.lower().startswith("sendrecv"):
            return [(part, needs) for part, needs in blocked if part.kind == RECEIVE]
        if self._name.lower() == "waitall":  # whose requests are polled one by one
            first = next((part for part in self._parts if not part.is_done), None)
            return [(p, needs) for p, needs in blocked if p is first or p.kind == RECEIVE]
        return blocked

    def _needs_of(self, part: MpiOperation, matched: set[MpiOperation]) -> list[list[int]]:
        on, states, messages = part.on, self._waits.states, self._waits.messages
        if part.kind == SEND:
            state = states.get(receiver := on.ranks[part.peer])
            is_taken = state and state.newest >= part.number and part.number not in state.unmatched
            return [] if is_taken else [[receiver]]
        if part.kind == COLLECTIVE:
            others = [rank for rank in on.ranks if rank != self._waits.notes.rank]
            return [[rank] for rank in others if not self._has_started(states.get(rank), part)]
        has_message = any(messages.keys_for(part)) if part.kind == PROBE else part in matched
        if has_message or not messages.has_all_notes:
            return []
        return [on.ranks if part.peer == MPI.ANY_SOURCE else [on.ranks[part.peer]]]

    def _has_started(self, state: PeerState | None, part: MpiOperation) -> bool:
        if state is None:
            return False
        own = self._waits.collectives.latest.get(part.on.name)
        for name, count, theirs in state.collectives:
            if name == part.on.name:
                differs = own and theirs and own[0] == theirs[0] == part.number and own != theirs
                return count > part.number and not differs
        return False

    def describe(self) -> tuple[list[str], str]:
        if not self._name:
            return ["has reached the end of its program"], ""
        with self._waits.notes.lock:
            parts = [part for part, _ in self._blocked()][:_MOST_LISTED]
            hints = [hint for part in parts for hint in self._hints(part)][:_MOST_LISTED]
        if [part.name for part in parts] in ([], [self._name]):
            return [
                f"waits in {self._name}{''.join(map(_partner_text, parts))}",
                *hints,
            ], self._place
        listed = [f"for {part.name}{_partner_text(part)}, {at(part.place)}" for part in parts]
        return [f"waits in {self._name}", *listed, *hints], self._place

    def _hints(self, part: MpiOperation) -> list[str]:
        if part.kind == SEND and part.name in ("Send", "send"):
            return ["MPI buffers only short messages: receive first, or use Isend or Sendrecv"]
        source = part.on.ranks[part.peer] if part.peer >= 0 else None
        return [
            f"rank {sender} sent tag {tag}{' on another communicator' * (name != part.on.name)} "
            f"{at(notes[0].place)}, which does not match"
            for (name, sender, tag), notes in self._waits.messages.unreceived.items()
            if part.kind in (RECEIVE, PROBE) and (source in (None, sender) or tag == part.tag)
        ]


def _partner_text(part: MpiOperation) -> str:
    if part.kind == COLLECTIVE:
        return ""
    peer = "any rank" if part.peer == MPI.ANY_SOURCE else f"rank {part.on.ranks[part.peer]}"
    tag = "" if part.tag == MPI.ANY_TAG else f" with tag {part.tag}"
    return f" {'to' if part.kind == SEND else 'from'} {peer}{tag}"
