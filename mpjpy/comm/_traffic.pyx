"""The packets and bodies that a rank has on their way, and what ends when each is through."""

cimport cython
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mpjpy.comm._context cimport Message, Pending, Receive, Send
from mpjpy.comm._packets cimport PACKET_BYTES, Kind, Packet, write_packet
from mpjpy.comm._transport cimport Link, Ticket, Transfer
from mpjpy.kernels._cursor cimport Cursor

from collections import deque

from mpjpy.errors import PeerError


@cython.final
cdef class Traffic:
    """`events` counts all that may have ended a wait. A `silent` rank sends no control packets."""

    def __cinit__(self):
        self.moving = deque()

    cdef int control(
        self, Link link, Kind kind, uint64_t token, bytes text=b"", unsigned context=0, int source=0
    ) except -1:
        """Send a packet that is not a message."""
        if self.silent:
            return 0
        cdef char* room = link.reserve(PACKET_BYTES + len(text), True)
        write_packet(room, Packet(kind, 0, 0, context, source, 0, token))
        memcpy(room + PACKET_BYTES, <char*>text, len(text))
        transfer = link.commit()
        return 0 if transfer is None else self.begin(transfer, None)

    cdef int begin(self, Transfer transfer, owner) except -1:
        """Start `transfer` for a Send, a Receive, a Message or nobody."""
        transfer.owner = owner
        self.in_motion += 1
        self.step(transfer)
        if not transfer.done:
            while self.moving and (<Transfer>self.moving[0]).done:
                self.moving.popleft()
            self.moving.append(transfer)
        return 0

    cdef int pull(self, Receive receive, Ticket ticket) except -1:
        """Take a body straight into its destination."""
        receive.transfer = receive.link.receive_body(ticket, receive.incoming)
        return self.begin(receive.transfer, receive)

    cdef int drain(self, Link link, Ticket ticket, uint64_t size) except -1:
        """Take a body that nobody will want, so that its sender's memory is released."""
        cdef Cursor nowhere = Cursor()
        nowhere.remaining = size
        return self.begin(link.receive_body(ticket, nowhere), None)

    cdef bint step(self, Transfer transfer) except -1:
        if not transfer.advance():
            return False
        self.events += 1
        owner = transfer.owner
        if type(owner) is Receive:
            (<Receive>owner).steps += 1
        elif type(owner) is Message and (<Message>owner).claimed is not None:
            (<Message>owner).claimed.steps += 1
        if transfer.done:
            self.in_motion -= 1
            transfer.owner = None
            if transfer.failed:
                cut_off(owner)
            elif type(owner) is Send:
                if (<Send>owner).transfer is transfer:
                    (<Send>owner).transfer = None
                settle(owner)
            elif type(owner) is Receive:
                self.finish(owner)
            elif type(owner) is Message:
                (<Message>owner).transfer = None
                if (<Message>owner).claimed is not None:
                    self.unstage(owner)
        return True

    cdef bint rotate(self, Py_ssize_t most) except -1:
        """Give up to `most` transfers a turn, and tell whether any moved."""
        cdef Transfer transfer
        cdef bint moved = False
        cdef Py_ssize_t turn
        for turn in range(min(most, len(self.moving))):
            transfer = self.moving.popleft()
            try:
                moved |= not transfer.done and self.step(transfer)
            finally:
                if not transfer.done:
                    self.moving.append(transfer)
        return moved

    cdef int unstage(self, Message message) except -1:
        """Hand a body that was taken in early to the receive that has claimed it."""
        message.claimed.incoming.unpack_from(message.body.data, message.body.size)
        return self.finish(message.claimed)

    cdef int finish(self, Receive receive) except -1:
        receive.done, receive.transfer = True, None
        if receive.incoming.interrupt is not None:
            self.interrupt = receive.incoming.interrupt
        return 0

    def is_receiving(self, Link link):
        """Tell whether a body is coming in over `link`."""
        return any([
            type(owner) is Receive and (<Receive>owner).link is link
            or type(owner) is Message and (<Message>owner).link is link
            for owner in [(<Transfer>transfer).owner for transfer in list(self.moving)]
        ])


cdef int settle(Send send) except -1:
    """Count off one of the things that `send` waits for."""
    send.outstanding -= 1
    if not send.outstanding:
        send.done, send.transfer = True, None
    return 0


cdef int cut_off(owner) except -1:
    """End the operation whose body will never be complete."""
    cdef Pending pending
    if type(owner) is Message:
        (<Message>owner).body = (<Message>owner).transfer = None
        owner = (<Message>owner).claimed
    if owner is not None:
        pending = owner
        pending.done, pending.transfer = True, None
        pending.error = PeerError(
            f"rank {pending.context.rank} was in the middle of a message with rank {pending.peer}, "
            f"which {pending.link.lost}"
        )
    return 0
