"""Compares the two ends of each message, and guards the buffers of pending operations.

A send's note goes out before its message. The receiver pairs the two when its receive ends. C code
may have sent that message without a note, or have received the message of an earlier note. So a
note counts only if its size and checksum are those of the data that has arrived.
"""

import itertools
import sys
from collections import OrderedDict, deque
from collections.abc import Iterator
from typing import NamedTuple

from mpi4py import MPI

from mpjpy.kernels import crc32
from mpjpy_mpi4py._calls import PICKLED, RECEIVE, MpiOperation
from mpjpy_mpi4py.checks import typed_buffers
from mpjpy_mpi4py.checks.notes import CheckNote, Notes, Place, at
from mpjpy_mpi4py.checks.typed_buffers import PICKLE, RAW, Order, TypedBuffer, amount, typed

_MOST_KEYS, _MOST_OF_A_KEY = 1 << 16, 1 << 10
_SECONDS_FOR_NOTE = 0.2  # between nodes, a note might arrive after its message
_P2P_FUNCTIONS = [
    f"MPI_{name}" for name in ("Send", "Isend", "Ssend", "Sendrecv", "Send_init", "Recv", "Irecv")
]

Key = tuple[int, int, int]
"""A message's communicator, its sender's rank in the world, and its tag."""


class SentMessage(NamedTuple):
    """A send's note. The size and the checksum are None where they are unknown."""

    communicator: int
    tag: int
    number: int
    nbytes: int | None
    element: str
    order: Order
    checksum: int | None
    is_dense: bool
    name: str
    place: Place


class MessageChecks:
    """`unreceived` has the notes that no receive has taken, and `receives` the pending ones."""

    def __init__(self, notes: Notes) -> None:
        self._notes, self._numbers = notes, itertools.count()
        self.unreceived: OrderedDict[Key, deque[SentMessage]] = OrderedDict()
        self.receives: dict[MpiOperation, None] = {}
        self.newest: dict[int, int] = {}
        """The number of the latest note from each rank."""
        self.has_all_notes = self._is_running = True
        notes.readers[CheckNote.MESSAGE] = self._read_note

    def stop(self) -> None:
        self._is_running = False

    def send_started(self, send: MpiOperation) -> None:
        send.buffer = buffer = typed(send.data)
        send.number, send.checksum = next(self._numbers), None
        if buffer is None:
            facts = None, PICKLE if send.data is PICKLED else RAW, None, None, False
        else:
            send.checksum = buffer.checksum(buffer.nbytes)
            facts = buffer.nbytes, buffer.element, buffer.order, send.checksum, buffer.is_dense  # type: ignore[assignment]
        note = send.on.name, send.tag, send.number, *facts, send.name, send.place
        self._notes.send((send.on.ranks[send.peer],), CheckNote.MESSAGE, note)

    def receive_started(self, receive: MpiOperation) -> None:
        receive.buffer, receive.checksum = typed(receive.data), None
        self.receives[receive] = None

    def _read_note(self, sender: int, content: tuple[object, ...]) -> None:
        note = tuple.__new__(SentMessage, content)
        self.newest[sender], key = note.number, (note.communicator, sender, note.tag)
        if (waiting := self.unreceived.get(key)) is None:
            waiting = self.unreceived[key] = deque(maxlen=_MOST_OF_A_KEY)
            if len(self.unreceived) > _MOST_KEYS:
                self.has_all_notes = not self.unreceived.popitem(last=False)
        elif len(waiting) == _MOST_OF_A_KEY:
            self.has_all_notes = False
        waiting.append(note)

    def keys_for(self, receive: MpiOperation) -> Iterator[Key]:
        """Yield the keys of the notes whose messages a receive or a probe could match."""
        name, source, tag = receive.on.name, receive.peer, receive.tag
        sender = None if source == MPI.ANY_SOURCE else receive.on.ranks[source]
        for key in [(name, sender, tag)] if sender is not None and tag >= 0 else self.unreceived:
            is_match = key[0] == name and sender in (None, key[1]) and tag in (MPI.ANY_TAG, key[2])
            if is_match and key in self.unreceived:
                yield key

    def received(self, receive: MpiOperation, status: MPI.Status, is_later: bool) -> None:
        self.receives.pop(receive, None)
        source, buffer = status.source, receive.buffer
        self._notes.read(is_thorough=buffer is None)
        # Some MPIs give Isendrecv no status.
        if receive.name.startswith("Isendrecv") or not 0 <= source < receive.on.size:
            self._drop_first(next(self.keys_for(receive), None))
            return
        key = receive.on.name, receive.on.ranks[source], status.tag
        if buffer is None:
            self._drop_first(key)
            return
        nbytes = status.count
        checksum = buffer.checksum(nbytes)
        if self._take_agreeing(key, buffer, nbytes, checksum):
            return
        self._notes.read()
        if self._take_agreeing(key, buffer, nbytes, checksum) or key not in self.unreceived:
            return
        self._notes.read_until(lambda: False, _SECONDS_FOR_NOTE * self._notes.is_off_node(key[1]))
        if self._take_agreeing(key, buffer, nbytes, checksum):
            return
        for note in list(self.unreceived.get(key, ())):
            if _is_same_data(note, buffer, nbytes, checksum):
                self._notes.fail(self._disagreement(receive, key, note))
        self._check_not_overwritten(receive, key, nbytes, is_later)

    def _take_agreeing(self, key: Key, buffer: TypedBuffer, nbytes: int, crc: int | None) -> bool:
        waiting = self.unreceived.get(key, ())
        same = nbytes, buffer.element, buffer.order, crc
        for index, note in enumerate(waiting):
            if note[3:7] == same or (
                _is_same_data(note, buffer, nbytes, crc) and _agrees(note, buffer)
            ):
                del self.unreceived[key][index]
                if not waiting:
                    del self.unreceived[key]
                return True
        return False

    def _drop_first(self, key: Key | None) -> None:
        if key is not None and key in self.unreceived:
            self.unreceived[key].popleft()
            if not self.unreceived[key]:
                del self.unreceived[key]

    def _check_not_overwritten(
        self, receive: MpiOperation, key: Key, nbytes: int, is_later: bool
    ) -> None:
        """No note has the data that the buffer now holds, though one may have its size."""
        alike = [note for note in self.unreceived.get(key, ()) if note.nbytes == nbytes]
        if not (alike and self.has_all_notes and alike[0].is_dense and receive.buffer.is_dense):
            return
        if self._notes.may_call_from_c(key[1], _P2P_FUNCTIONS):
            return
        if is_later or alike[0].name[0] == "I" or alike[0].name.endswith("_init"):
            self._notes.fail(
                "a buffer has changed while its request was pending, since the data that was "
                f"received is not what was sent:\n{self._ends(receive, key, alike[0], '', '')}"
            )

    def receive_failed(self, receive: MpiOperation, status: MPI.Status | None) -> None:
        """A wrong dtype often shows first as a truncation, or as a pickle that is not one."""
        error = sys.exception()
        is_truncated = isinstance(error, MPI.Exception) and error.error_class in (
            MPI.ERR_TRUNCATE,
            MPI.ERR_IN_STATUS,
        )
        is_pickled = receive.name.islower() and not isinstance(error, MPI.Exception)
        if error is None or not (is_truncated or is_pickled):
            return
        with self._notes.lock:
            self._notes.read()
            keys = list(self.keys_for(receive))
            if status is not None and len(keys) > 1 and status.source in range(receive.on.size):
                keys = [
                    key for key in keys if key[1:] == (receive.on.ranks[status.source], status.tag)
                ]
            if len(keys) != 1:
                return
            note, buffer = self.unreceived[keys[0]][0], receive.buffer
            is_longer = bool(buffer and note.nbytes and note.nbytes > buffer.nbytes)
            if (is_pickled and note.element not in (PICKLE, RAW)) or (
                buffer and (is_longer or note.element == PICKLE) and not _agrees(note, buffer)
            ):
                self._notes.fail(self._disagreement(receive, keys[0], note))
            if is_longer:
                sent = amount(note.nbytes, note.element)
                error.add_note(self._ends(receive, keys[0], note, f" {sent}", f" into {buffer}"))
            self._drop_first(keys[0])

    def _disagreement(self, receive: MpiOperation, key: Key, note: SentMessage) -> str:
        buffer = receive.buffer
        element = PICKLE if buffer is None else buffer.element
        if typed_buffers.elements_differ(note.element, element):
            ends = self._ends(
                receive, key, note, f" {amount(note.nbytes, note.element)}", f" {element}"
            )
            return f"the two ends of a message have different dtypes:\n{ends}"
        sent, expected = (
            f" {typed_buffers.order_text(each)}" for each in (note.order, buffer.order)
        )
        return (
            "a message arrives scrambled, because MPI copies memory as it lies:\n"
            f"{self._ends(receive, key, note, sent, expected)}\n"
            "Give both arrays one order, as with np.ascontiguousarray"
        )

    def _ends(self, receive: MpiOperation, key: Key, note: SentMessage, sent: str, got: str) -> str:
        return (
            f"  rank {key[1]} sends{sent} with tag {key[2]}, in {note.name} {at(note.place)}\n"
            f"  rank {self._notes.rank} receives{got}, in {receive.name} {at(receive.place)}"
        )

    def guard(self, operation: MpiOperation) -> None:
        """Watch the buffer of a pending operation. A collective's is the one that it sends."""
        if operation.buffer is not None:
            if operation.name == "Isendrecv_replace":
                operation.checksum = None
            operation.buffer.release(lambda _: self.was_freed(operation))

    def was_freed(self, operation: MpiOperation) -> None:
        if self._is_running:
            self._notes.fail(
                "a buffer is freed while its request is pending: that of rank "
                f"{self._notes.rank}'s {operation.name} {at(operation.place)}. Keep the request "
                "and the buffer until the request's Wait"
            )

    def check_unchanged(self, operation: MpiOperation) -> None:
        buffer = operation.buffer
        if buffer is not None:
            buffer.unguard()
            is_read = operation.kind != RECEIVE and operation.checksum is not None
            if is_read and buffer.checksum(buffer.nbytes) not in (None, operation.checksum):
                self._notes.fail(
                    f"a buffer has changed while its request was pending: that of rank "
                    f"{self._notes.rank}'s {operation.name} {at(operation.place)}. Wait for the "
                    "request first, or send a copy"
                )

    def forget(self, operation: MpiOperation) -> None:
        self.receives.pop(operation, None)
        if operation.buffer is not None:
            operation.buffer.unguard()


def _is_same_data(note: SentMessage, buffer: TypedBuffer, nbytes: int, crc: int | None) -> bool:
    if note.element == PICKLE:  # of protocol 2 or later, it starts with this byte
        return buffer.element == RAW or buffer.checksum(min(nbytes, 1)) == _CRC_OF_PICKLE_START
    return note.nbytes in (None, nbytes) and (None in (crc, note.checksum) or crc == note.checksum)


def _agrees(note: SentMessage, buffer: TypedBuffer) -> bool:
    if note.nbytes != 0 and typed_buffers.elements_differ(note.element, buffer.element):
        return False
    return not typed_buffers.is_scrambled(note.order, buffer.order)


_CRC_OF_PICKLE_START = crc32(b"\x80")
