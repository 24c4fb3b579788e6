# The state of one communicator on one rank. _engine.pxd explains each field.
#
# Uses: transport.pxi, matching.pxi, engine.pxi


@cython.final
cdef class Peer:
    """A rank of a communicator: its endpoint, its own number for the context, and the traffic so far."""


@cython.final
@cython.internal
cdef class TaskQueues:
    """A set of weak references. Python's WeakSet would take a tenth of the time of a `dup`."""

    cdef set references

    def __cinit__(self):
        self.references = set()

    def add(self, queue):
        self.references.add(ref(queue, (<object>self.references).discard))

    def __iter__(self):
        queues = [reference() for reference in self.references.copy()]
        return iter([queue for queue in queues if queue is not None])


@cython.final
cdef class Context(ListNode):
    """One communicator's matching queues and peers.

    Each rank numbers its own contexts and never reuses a number. So a message with an unknown number
    is for a context that has been closed.
    """

    def __init__(self, Engine engine not None):
        engine.last_context += 1
        self.engine, self.number = engine, engine.last_context
        self.posted, self.unexpected = MatchQueue(), MatchQueue()
        self.interrupted, self.failures, self.dropped_steps = [], [], {}
        self.connected_peers, self.departed = {}, {}
        self.wanting_counts, self.failed_probes = set(), set()
        self.task_queues = TaskQueues()
        engine.contexts[self.number] = self

    def attach(self, int rank, int size, connect):
        """Set the members. `connect(rank)` gives that rank's endpoint and context number."""
        self.peers = [None] * size
        self.rank, self.size, self.connect = rank, size, connect
        if self.engine.lost_endpoints:
            call_later(self.engine, self.engine.departures.mark_lost_ranks, ())

    cpdef Peer peer(self, int rank):
        """Return the Peer of `rank`, and connect to it the first time."""
        cdef Peer peer = <Peer>self.peers[rank]
        if peer is None:
            peer = Peer.__new__(Peer)
            peer.endpoint, peer.context = self.connect(rank)
            self.connected_peers[rank] = peer.endpoint
            if self.peers[rank] is None:  # another thread may have been faster
                self.peers[rank] = peer
            peer = self.peers[rank]
        return peer

    cdef int check_usable(self) except -1:
        if self.engine.forks != forks or self.engine.only_thread:
            check_caller(self.engine, PyThread_get_thread_ident())
        if self.closed or self.broken is not None:
            raise engine_errors.unusable(self.closed, self.broken)
        return 0

    cdef void defer_close(self) noexcept:
        """Have the context closed at the end of the next wait. A destructor may call this."""
        if self.number in self.engine.contexts:
            list_add(&self.engine.dropped_contexts, self)
            self.engine.has_deferred_work = True


cdef inline Peer peer_of(Context context, int rank):
    peer = context.peers[rank]
    return context.peer(rank) if peer is None else <Peer>peer


cdef inline Context find_context(Engine engine, uint32_t number):
    """Return this rank's context of that number, or None if it is closed."""
    if engine.recent_context is None or engine.recent_context.number != number:
        engine.recent_context = engine.contexts.get(number)
    return None if engine.recent_context is None or engine.recent_context.closed else engine.recent_context
