"""One rank's side of the message protocol: sending, matching and closing.

Nothing here blocks, and a signal cannot leave the state half changed: the only Python code that
runs under the lock is a destination's, which keeps such an exception in `interrupt`.
"""

cimport cython
from cpython.pythread cimport PyThread_get_thread_ident
from libc.stdint cimport uint64_t
from libc.string cimport memcpy
from posix.unistd cimport usleep

from mpjpy.buffer._decode cimport receive as start_decoding
from mpjpy.buffer._encode cimport Outgoing
from mpjpy.comm._context cimport Context, Message, Peer, Pending, Receive, Send
from mpjpy.comm._flow cimport Flow
from mpjpy.comm._local cimport LocalTransport
from mpjpy.comm._packets cimport (
    ANSWER, CREDIT, FAREWELL, HAS_BODY, MESSAGE, NOTE, OVERDRAWN, PACKET_BYTES, SYNC, TICKET_BYTES,
    Packet, copy_ticket, read_packet, write_packet,
)
from mpjpy.comm._traffic cimport Traffic, settle
from mpjpy.comm._transport cimport Inbox, Link, Mode, Ticket, Transfer, Transport, now
from mpjpy.kernels._layout cimport Layout
from mpjpy.wire._headers cimport FRAME_BYTES, HOST_BIG, OBJECT_BYTES, Frame, read_frame

from collections import deque

import msgpack

from mpjpy import settings
from mpjpy.errors import PeerError, WrongStateError

cdef enum:
    OVERDRAWN_INLINE_BYTES = 256
    PREFIX_BYTES = 1 << 16  # a longer description of objects travels in the body
    TRANSFERS_PER_STEP = 16

cdef double IDLE_PATIENCE = 50e-6, BUSY_PATIENCE = 2e-3  # seconds for a congested link


cdef inline bint goes_inline(Link link, Outgoing frame, bint overdrawn) noexcept:
    if overdrawn:
        return frame.remaining <= OVERDRAWN_INLINE_BYTES
    if frame.remaining <= link.contiguous_inline:
        return True
    return frame.remaining <= link.packed_inline and not (
        frame.count == 2 and not frame.parts[1].constant
        and (<Layout>frame.parts[1].holder).contiguous
    )


@cython.final
cdef class Farewell:
    """What a rank says when it closes a context."""

    cdef readonly str reason
    cdef readonly uint64_t collectives, received
    cdef readonly frozenset refused


@cython.final
cdef class Engine(Inbox):
    """All the communication of one rank. Its cdef methods need the lock; the others take it."""

    def __init__(self, LocalTransport local):
        self.local, self.transports, self.crowded = local, [local], local.crowded
        self.traffic = Traffic()
        self.flow = Flow(self.traffic)
        self.contexts, self.late, self.notes = {}, [], deque(maxlen=1 << 16)
        self.lost, self.orphans, self.rank = [], [], local.identity[0]
        self.patience = settings.DEADLOCK_AFTER

    def add_transport(self, Transport transport, bint one_thread):
        """Poll `transport` from now on. With `one_thread`, only this thread may communicate."""
        self.transports = [*self.transports, transport]
        self.crowded |= transport.crowded
        if one_thread:
            self.only_thread = PyThread_get_thread_ident()

    def new_context(self):
        self.last_context += 1
        context = self.contexts[self.last_context] = Context(self.last_context)
        return context

    @property
    def idle(self):
        """Whether no packet or body is on its way."""
        return not self.traffic.in_motion

    cdef int lock(self) except -1:
        # The interpreter's lock makes the test and the assignment one step.
        cdef unsigned long thread = PyThread_get_thread_ident()
        if self.holder == thread:
            raise WrongStateError("mpjpy was called from a signal handler or finalizer inside it")
        if self.only_thread and thread != self.only_thread:
            raise WrongStateError(
                "only MPI's main thread may communicate, since MPI was started below the thread "
                'level "multiple"; see mpi4py.rc.thread_level'
            )
        if self.holder:
            self.contenders += 1
            while self.holder:
                with nogil:
                    usleep(1)
            self.contenders -= 1
        self.holder = thread
        return 0

    cdef void unlock(self) noexcept:
        self.holder = 0

    cdef bint progress(self, Pending awaited, bint thorough) except -1:
        """Take one step on everything, and tell whether anything moved."""
        cdef bint moved = False
        cdef Py_ssize_t i
        if awaited.transfer is not None and not awaited.transfer.done:
            moved = self.traffic.step(awaited.transfer)
            if awaited.done:
                return True
        for i in range(len(self.transports)):
            moved |= (<Transport>self.transports[i]).poll(self, awaited.link, thorough)
        if self.traffic.in_motion > (awaited.transfer is not None):
            moved |= self.traffic.rotate(TRANSFERS_PER_STEP)
        return moved

    cdef Send send(
        self, Context context, Outgoing frame, int dest, int tag, Mode mode, bint sync,
        uint64_t token,
    ):
        cdef Peer peer = context.peers[dest]
        cdef Link link = peer.link
        cdef Send send = Send.__new__(Send)
        cdef Packet packet = Packet(MESSAGE, SYNC * sync, 0, peer.context, context.rank, tag, token)
        cdef size_t prefix = frame.remaining, ticket = 0
        cdef Transfer body = None
        send.context, send.peer, send.tag, send.link = context, dest, tag, link
        send.sync, send.nbytes = sync, frame.remaining
        if link.is_congested(PACKET_BYTES + prefix):
            make_way(self, send, PACKET_BYTES + prefix)
        else:
            link.stalled = False
        while not self.flow.has_credit(link, send.nbytes):
            if not self.progress(send, True):  # no more credit has come
                packet.flags |= OVERDRAWN
                break
        if context.gone and dest in context.gone and tag >= 0:
            raise PeerError(
                f"rank {context.rank} cannot send to rank {dest}, which {context.gone[dest].reason}"
            )
        if not goes_inline(link, frame, packet.flags & OVERDRAWN):
            prefix = frame.parts[0].size
            if prefix > PREFIX_BYTES and frame.has_objects:
                prefix = FRAME_BYTES + OBJECT_BYTES
            if prefix < send.nbytes:
                frame.skip(prefix)
                body = link.send_body(frame, mode, frame.big != HOST_BIG)
                packet.flags |= HAS_BODY
                ticket = TICKET_BYTES
        cdef char* room = link.reserve(PACKET_BYTES + ticket + prefix, False)
        write_packet(room, packet)
        if body is None:
            frame.pack_to(room + PACKET_BYTES, prefix)
        else:
            copy_ticket(room + PACKET_BYTES, &body.ticket)
            memcpy(room + PACKET_BYTES + ticket, frame.parts[0].constant, prefix)
        cdef Transfer header = link.commit()
        link.sent += 1
        self.flow.spend(link, send.nbytes)
        peer.messages_sent += 1
        peer.bytes_sent += send.nbytes
        self.traffic.events += 1
        send.serial = link.sent
        if packet.flags & (SYNC | OVERDRAWN):
            link.unanswered[send.serial] = send
            send.outstanding += 1
        send.outstanding += (header is not None) + (body is not None)
        send.done = not send.outstanding
        if header is not None:
            send.transfer = header
            self.traffic.begin(header, send)
        if body is not None:
            send.transfer = body
            self.traffic.begin(body, send)
        return send

    cdef int post(self, Receive receive) except -1:
        """Match `receive` with the oldest message that fits, or let it wait for one."""
        cdef Message message = receive.context.unexpected.find(receive.peer, receive.tag)
        if message is None:
            return receive.context.posted.add(receive)
        receive.context.unexpected.remove(message)
        self.flow.release(message)
        if message.flags & (SYNC | OVERDRAWN):
            self.traffic.control(message.link, ANSWER, message.serial)
        match(self, receive, message.link, message.peer, message.tag, message.token,
              message.prefix, len(message.prefix), message.size)
        if message.body is not None:
            message.claimed, receive.transfer = receive, message.transfer
            if message.transfer is None:
                self.traffic.unstage(message)
        elif message.flags & HAS_BODY:
            self.traffic.pull(receive, message.ticket)
        return 0

    cdef bint cancel(self, Receive receive) except -1:
        if receive.matched or receive.done:
            return False
        receive.context.posted.remove(receive)
        receive.done, receive.error = True, WrongStateError("the receive was cancelled")
        self.traffic.events += 1
        return True

    cdef int deliver(self, Link link, const char* data, size_t size) except -1:
        cdef Packet packet = read_packet(data)
        data += PACKET_BYTES
        size -= PACKET_BYTES
        if packet.kind == NOTE:
            self.notes.append((link, data[:size]))
            return 0
        self.traffic.events += 1
        if packet.kind == MESSAGE:
            arrive(self, link, packet, data, size)
        elif packet.kind == CREDIT:
            link.spent -= packet.token
        elif packet.kind == ANSWER:
            settle(link.unanswered.pop(packet.token))
        elif packet.kind == FAREWELL and packet.context in self.contexts:
            farewell = Farewell()
            farewell.reason, farewell.collectives, farewell.received, refused = msgpack.unpackb(
                data[:size]
            )
            farewell.refused = frozenset(refused)
            (<Context>self.contexts[packet.context]).gone[packet.source] = farewell
            self.departures = True
        return 0

    cdef int lose(self, Link link) except -1:
        self.lost.append(link)
        self.departures = True
        return self.mark_losses()

    cdef int mark_losses(self) except -1:
        """Enter each lost rank as gone, in every context that does not know of it yet."""
        cdef Context context
        cdef Farewell farewell
        for context in list(self.contexts.values()) if self.lost else ():
            if context.size and context.losses < len(self.lost):
                for rank in range(context.size):
                    farewell = Farewell()
                    farewell.reason, farewell.refused = context.peer(rank).link.lost, frozenset()
                    if farewell.reason is not None:
                        context.gone.setdefault(rank, farewell)
                context.losses = len(self.lost)
        return 0

    def send_note(self, Link link, bytes note):
        self.lock()
        try:
            self.traffic.control(link, NOTE, 0, note)
        finally:
            self.unlock()

    def close(self, Context context, str reason):
        """Tell the other ranks, and return the (source, tag) of each message never received."""
        cdef Message message
        cdef Receive receive
        cdef Peer peer
        cdef dict refused = {}
        peers = [context.peer(rank) for rank in range(context.size) if rank != context.rank]
        self.lock()
        try:
            if context.closed:
                return []
            context.closed = True
            del self.contexts[context.number]
            for receive in context.posted.entries():
                self.cancel(receive)
                receive.error = WrongStateError("the communicator was closed before a message came")
            messages = context.unexpected.entries()
            for message in messages:
                context.unexpected.remove(message)
                self.flow.release(message)
                refused.setdefault(message.link, []).append(message.serial)
                if message.flags & HAS_BODY and message.body is None:
                    size = message.size - len(message.prefix)
                    self.traffic.drain(message.link, message.ticket, size)
            for peer in peers:
                text = [reason, context.collectives, peer.link.received, refused.get(peer.link, [])]
                self.traffic.control(
                    peer.link, FAREWELL, 0, msgpack.packb(text), peer.context, context.rank
                )
            unread = [*context.abandoned, *messages]
            return [(entry.peer, entry.tag) for entry in unread if entry.tag >= 0]
        finally:
            self.unlock()


cdef int make_way(Engine self, Send send, size_t size) except -1:
    """Give a congested link a moment, unless the last one was in vain.

    Its peer may be held up in the same way, so this rank takes in all that has come.
    """
    cdef double start = now(), patience
    while send.link.is_congested(size):
        patience = 0 if send.link.stalled or self.crowded else IDLE_PATIENCE
        if self.progress(send, True):
            patience = BUSY_PATIENCE
        if now() - start >= patience:
            send.link.stalled = True
            break
    return 0


cdef int arrive(Engine self, Link link, Packet packet, const char* data, size_t size) except -1:
    cdef Context context = self.contexts.get(packet.context)
    cdef Receive receive
    cdef Message message
    cdef Ticket ticket
    cdef Frame frame
    cdef uint64_t total = size
    link.received += 1
    if packet.flags & HAS_BODY:
        copy_ticket(&ticket, data)
        data += TICKET_BYTES
        size -= TICKET_BYTES
        read_frame(data, size, &frame)
        total = FRAME_BYTES + frame.body
    receive = None if context is None else context.posted.find(packet.source, packet.tag)
    if receive is not None:
        context.posted.remove(receive)
        if packet.flags & (SYNC | OVERDRAWN):
            self.traffic.control(link, ANSWER, link.received)
        match(self, receive, link, packet.source, packet.tag, packet.token, data, size, total)
        if packet.flags & HAS_BODY:
            self.traffic.pull(receive, ticket)
    elif context is not None:
        message = Message.__new__(Message)
        message.peer, message.tag, message.token = packet.source, packet.tag, packet.token
        message.link, message.serial, message.flags = link, link.received, packet.flags
        message.prefix, message.size, message.ticket = data[:size], total, ticket
        context.unexpected.add(message)
        self.flow.hold(message)
    else:
        if packet.tag >= 0 and len(self.late) < 1000:
            self.late.append((packet.source, packet.tag))
        if packet.flags & HAS_BODY:
            self.traffic.drain(link, ticket, total - size)
    return self.flow.owe(link, total)


cdef int match(
    Engine self, Receive receive, Link link, int source, int tag, uint64_t token,
    const char* prefix, size_t size, uint64_t total,
) except -1:
    receive.matched, receive.link, receive.token = True, link, token
    receive.peer, receive.tag, receive.nbytes = source, tag, total
    if receive.status is not None or size < total:
        receive.prefix = prefix[:size]
    receive.incoming = start_decoding(prefix, size, receive.out)
    self.traffic.events += 1
    return self.traffic.finish(receive) if size == total else 0
