"""Brings the records of waits that depend on each other to one of them.

The waits form a tree, as in union-find: when two roots learn of each other, the one with the lower
priority becomes the other's child. Priorities are pseudo-random, so a tree of P waits is about
log P deep. When a wait ends, the waits below it start again from their own neighbours.
"""

from collections.abc import Hashable
from typing import NamedTuple

from mpjpy.diagnostics.deadlock.notes import DetectorNote, NoteChannel, NoteKind, WaitId
from mpjpy.diagnostics.deadlock.wait_for_graph import WaitRecord


class PackedRecord(NamedTuple):
    """A wait's record as it travels. A wait numbers the versions of its record from 1."""

    wait: WaitId
    version: int
    packed: bytes


class GatherTree:
    """One wait's place in the tree, with the newest record of each rank that it has heard of."""

    def __init__(self, channel: NoteChannel) -> None:
        self._channel = channel
        self._parent: WaitId | None = None
        self._children: set[WaitId] = set()
        self._has_lost_parent = False
        # These three are keyed by a rank's identity, since its new wait replaces its old one.
        self._neighbours: dict[Hashable, WaitId] = {}
        self._newest: dict[Hashable, PackedRecord] = {}
        self._unsent: dict[Hashable, PackedRecord] = {}
        self.records: dict[WaitId, WaitRecord] = {}
        # Since the watch last looked for a deadlock: any record, and one of a wait that has raised.
        self.has_new_records = self.has_new_report = False

    @property
    def is_root(self) -> bool:
        return self._parent is None

    def read(self, note: DetectorNote) -> None:
        if note.kind == NoteKind.JOIN:
            wait = WaitId(*note.content)
            self._channel.learn_route(wait, note.endpoint)
            self.join(wait)
        elif note.kind == NoteKind.RECORDS:
            for wait, version, packed in note.content:
                record = PackedRecord(WaitId(*wait), version, packed)
                self._channel.learn_route(record.wait, note.endpoint)
                self.add(record)
        elif note.kind == NoteKind.ADOPT and self._parent is None:
            self._parent, self._unsent = note.sender, dict(self._newest)
        elif note.kind == NoteKind.ADOPT and note.sender != self._parent:
            self.join(note.sender)  # another root was faster, so the two must meet
        elif note.kind == NoteKind.DISBAND and note.sender == self._parent:
            self._parent, self._has_lost_parent = None, True
            self.disband()

    def add_neighbour(self, wait: WaitId) -> None:
        """Remember a wait that shares an edge of the graph with this one."""
        self._neighbours[wait.identity] = wait

    def join(self, other: WaitId) -> None:
        """Merge this wait's tree with the tree of `other`."""
        own = self._channel.own
        if self._parent is not None:
            self._channel.send(self._parent, NoteKind.JOIN, other)
        elif other > own:
            self._channel.send(other, NoteKind.JOIN, own)
        elif other < own:
            self._children.add(other)
            self._channel.send(other, NoteKind.ADOPT)

    def rejoin(self) -> None:
        """If the tree above this wait has been disbanded, join its neighbours again."""
        if self._has_lost_parent:
            self._has_lost_parent = False
            for neighbour in self._neighbours.values():
                self.join(neighbour)

    def disband(self) -> None:
        while self._children:
            self._channel.send(self._children.pop(), NoteKind.DISBAND)

    def add(self, new: PackedRecord) -> None:
        """Keep a record, unless that rank has already given a newer one."""
        identity = new.wait.identity
        if known := self._newest.get(identity):
            if (known.wait.number, known.version) >= (new.wait.number, new.version):
                return
            del self.records[known.wait]
        self._newest[identity] = self._unsent[identity] = new
        self.records[new.wait] = record = WaitRecord.unpack(new.packed)
        self.has_new_records = True
        self.has_new_report |= bool(record.report)

    def send_to_parent(self) -> None:
        if self._parent is not None and self._unsent:
            self._channel.send(self._parent, NoteKind.RECORDS, list(self._unsent.values()))
            self._unsent = {}
