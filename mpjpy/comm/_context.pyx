"""The state of one communicator on one rank, and of the operations on it."""

cimport cython

from mpjpy.buffer._destination cimport given
from mpjpy.comm._matching cimport ANY_SOURCE, COLLECTIVE_TAG, PROC_NULL, Entry, Queue

from mpjpy.buffer import Staged
from mpjpy.comm.status import fill_status
from mpjpy.comm.threads import other_threads
from mpjpy.errors import PeerError, WrongStateError

cdef object STAGED = Staged


@cython.final
cdef class Peer:
    """Another rank of a communicator: the way there, and the traffic so far."""


@cython.final
cdef class Context:
    """Each rank numbers its own contexts, so a number that it does not know is a closed one.

    `gone` maps each rank that has closed its end to its `Farewell`.
    """

    def __init__(self, number):
        self.number, self.gone, self.abandoned = number, {}, []
        self.posted, self.unexpected = Queue(False), Queue(True)

    def attach(self, int rank, int size, connect):
        """Set the members. `connect(rank)` gives that rank's link and context number."""
        self.rank, self.size, self.connect, self.peers = rank, size, connect, [None] * size

    cpdef Peer peer(self, int rank):
        peer = self.peers[rank]
        return self.meet(rank) if peer is None else <Peer>peer

    cdef Peer meet(self, int rank):
        cdef Peer peer = Peer.__new__(Peer)
        peer.link, peer.context = self.connect(rank)
        if self.peers[rank] is None:  # another thread may have been faster
            self.peers[rank] = peer
        return self.peers[rank]


cdef class Pending(Entry):
    """Something that a rank can wait for."""

    cdef bint ready(self) except -1:
        return self.done

    cdef int review(self) except -1:
        """End with PeerError if a rank that has left makes the wait hopeless."""
        return 0

    cdef object value(self):
        """Return the result or raise the error, once ready. Runs without the engine's lock."""
        if self.error is not None:
            raise self.error


cdef object departure(Context context, int source, int tag):
    """Return the error for a wait on `source` that nothing can end any more, or else None."""
    if tag == COLLECTIVE_TAG:
        # A collective needs every rank, also those that this one does not hear from directly.
        for rank, farewell in context.gone.items():
            if farewell.collectives <= context.collectives:
                return PeerError(
                    f"rank {context.rank} waits in {context.call} for rank {rank}, "
                    f"which {farewell.reason}"
                )
    if source in context.gone:
        return PeerError(
            f"rank {context.rank} waits for rank {source}, which {context.gone[source].reason}"
        )
    if source == ANY_SOURCE and 0 < len(context.gone) == context.size - 1 and not other_threads():
        return PeerError(f"rank {context.rank} waits for any rank, but all the others have left")
    return None


@cython.final
cdef class Send(Pending):
    cdef int review(self) except -1:
        if self.done or self.peer not in self.context.gone:
            return 0
        farewell = self.context.gone[self.peer]
        if self.serial > farewell.received or self.serial in farewell.refused:
            self.done, self.error = True, PeerError(
                f"rank {self.peer} {farewell.reason} without receiving the message that rank "
                f"{self.context.rank} sent it" + (f" with tag {self.tag}" if self.tag >= 0 else "")
            )
        return 0


@cython.final
cdef class Receive(Pending):
    cdef int review(self) except -1:
        if not (self.done or self.matched) and self.context.gone:
            self.error = departure(self.context, self.peer, self.tag)
            if self.error is not None:
                self.context.posted.remove(self)
                self.done = True
        return 0

    cdef int count(self) except -1:
        """Enter the message in the statistics, once."""
        cdef Peer peer = self.context.peer(self.peer)
        peer.messages_received += self.nbytes > 0
        peer.bytes_received += self.nbytes
        self.nbytes = 0
        return 0

    cdef object value(self):
        if self.error is not None:
            raise self.error
        if self.superseded:
            raise WrongStateError("a later receive has taken this interrupted one's message")
        if self.context.abandoned and self in self.context.abandoned:
            self.context.abandoned.remove(self)
        if self.status is not None:
            fill_status(self.status, self.peer, self.tag, self.prefix)
        if self.peer == PROC_NULL:
            return given(self.out)
        self.count()
        if self.incoming is not None:
            fits = self.incoming.error is None and type(self.out) is not STAGED
            route = None if fits else (self.context.rank, self.peer, self.tag)
            # A signal can make the caller drop the value, and building it again would combine it
            # into an Indexed twice. So from here on `out` is a pair: the destination and the value.
            self.out = self.out, self.incoming.result(route)
            self.incoming = None
        return (<tuple>self.out)[1]


@cython.final
cdef class Message(Entry):
    """A message whose header has arrived before its receive."""
