# The transport, which makes the endpoints and polls them for eager messages.
#
# Reading an eager queue takes nanoseconds, and a call of MPI takes far longer. So a poll always reads
# the queues, but calls MPI only for a peer that has no queue, or now and then.
#
# Uses: mpi_calls.pxi, shared_segments.pxi, eager_format.pxi, chunks.pxi, mpi_endpoint.pxi

cdef enum:
    POLLS_PER_PROBE = 512
    POLLS_PER_NAMED_PROBE = 16
    PROBES_AFTER_MESSAGE = 16  # a message by MPI is often the first of many from a full eager queue
    # Between nodes, one more MPI message costs more than overlapping the packing gains. So all that
    # fits goes in the eager message, after the transport header, the engine's header and descriptors.
    OFF_NODE_EAGER_LIMIT = EAGER_BUFFER_BYTES - 128
    OFF_NODE_MAX_CREDIT_COST = 1 << 20
    OFF_NODE_ROUTE_BYTES = 1 << 26


@cython.final
cdef class MpiTransport(Transport):
    """The transport to the ranks of one MPI communicator.

    `eager_comm`, `payload_comm` and `route_comm` are private duplicates of that communicator.
    `identities` has a row for each rank, and `tags` is the number of tags that MPI offers.
    """

    cdef MpiTransportState state
    cdef list endpoints  # by rank, each made at its first use
    cdef object identities
    cdef MpiCalls route_mpi
    cdef int tags
    cdef bint closed
    cdef unsigned polls, named_probes
    cdef int probes_due

    def __init__(
        self, eager_comm, payload_comm, route_comm, SharedSegments segments, identities, int tags,
        bint oversubscribed,
    ):
        cdef MpiTransportState state = MpiTransportState()
        state.eager_mpi, state.payload_mpi = MpiCalls(eager_comm), MpiCalls(payload_comm)
        state.fragment_bytes, state.segments = mpi_traits.fragment_bytes(), segments
        state.tag_count, state.with_eager_queue = tags // TAGS_PER_PAYLOAD, []
        self.oversubscribed = state.oversubscribed = oversubscribed
        self.state, self.identities, self.endpoints = state, identities, [None] * len(identities)
        self.route_mpi, self.tags = MpiCalls(route_comm), tags

    @property
    def routes(self):
        """How many rendezvous payloads have taken each route."""
        cdef MpiTransportState state = self.state
        return {"direct": state.by_direct_chunks, "fifo": state.by_fifo, "chunked": state.by_packed_chunks}

    @property
    def eager_balance(self):
        """The eager messages that this rank has sent by MPI, less those that it has received by MPI."""
        return <long long>(self.state.eager_sent - self.state.eager_received)

    @property
    def ranks_off_node(self):
        """The ranks on other nodes that have an endpoint."""
        return [rank for rank, each in enumerate(self.endpoints) if each and (<Endpoint>each).is_off_node]

    cpdef Endpoint endpoint(self, int rank):
        cdef MpiEndpoint endpoint = self.endpoints[rank]
        if endpoint is None:
            endpoint = MpiEndpoint.__new__(MpiEndpoint)
            endpoint.state, endpoint.rank, endpoint.busy_tags = self.state, rank, set()
            endpoint.identity = tuple(self.identities[rank].tolist())
            set_initial_credits(endpoint, len(self.endpoints))
            if self.state.segments is not None:
                endpoint.peer_segment = self.state.segments.segment_of(rank)
            if endpoint.peer_segment:
                endpoint.direct_route_bytes = self.state.segments.size // 2
            else:
                endpoint.mpi, endpoint.mpi_rank, endpoint.tags_left = &self.route_mpi.c, rank, self.tags
                endpoint.direct_route_bytes = OFF_NODE_ROUTE_BYTES
                endpoint.fragment_bytes = self.state.fragment_bytes
                endpoint.eager_limit = OFF_NODE_EAGER_LIMIT
                endpoint.is_off_node, endpoint.max_credit_cost = True, OFF_NODE_MAX_CREDIT_COST
            if self.endpoints[rank] is None:  # another thread may have made one meanwhile
                self.endpoints[rank] = endpoint
        return self.endpoints[rank]

    cpdef Endpoint find(self, identity):
        ranks = (self.identities == identity).all(axis=1).nonzero()[0]
        return self.endpoint(ranks[0]) if len(ranks) else None

    def close(self):
        """Cancel the posted receives, when no more messages can come.

        After that the transport touches neither MPI nor the shared memory.
        """
        self.closed = True
        while self.state.with_receives.first:
            (<MpiEndpoint>self.state.with_receives.first).cancel_receive()

    cdef bint poll(self, MessageHandler handler, Endpoint awaited, bint thorough) except -1:
        cdef bint moved = False
        cdef MpiEndpoint source = None
        cdef PyObject* endpoint
        cdef Py_ssize_t i
        if self.closed:
            raise WrongStateError("MPI is finalized, so this request will never complete")
        for i in range(len(self.state.with_eager_queue)):
            moved |= (<MpiEndpoint>self.state.with_eager_queue[i]).read_eager_queue(handler)
        self.polls += 1
        if type(awaited) is MpiEndpoint and (<MpiEndpoint>awaited).state is self.state:
            source = <MpiEndpoint>awaited
        if self.polls % POLLS_PER_PROBE == 0 or self.probes_due:
            self.probes_due -= self.probes_due > 0
            thorough = True
        elif moved:
            return True
        if source is not None and not source.peer_segment:
            if source.receive is None:
                source.prepost()
            if source.receive is not None and not thorough:
                return source.test_receive(handler)
        endpoint = self.state.with_receives.first
        while endpoint:
            if (<MpiEndpoint>endpoint).test_receive(handler):
                return True
            endpoint = (<MpiEndpoint>endpoint).after
        # On some networks a wildcard probe can miss a message, so the sources are probed by name too:
        # the awaited source here, and every other one in turn below.
        if source is not None and source.receive is None and (thorough or not source.incoming.base):
            if self.probe(handler, source.rank):
                return True
        if thorough or source is None and len(self.state.with_eager_queue) < len(self.endpoints) - 1:
            if self.probe(handler, ANY_RANK):
                return True
            if self.polls % POLLS_PER_NAMED_PROBE == 0:
                self.named_probes += 1
                moved |= self.probe(handler, self.named_probes % len(self.endpoints))
        return moved

    cdef bint probe(self, MessageHandler handler, int source) except -1:
        """Start to receive an eager message from `source` if MPI has one, and tell whether it has."""
        cdef int size
        source = self.state.eager_mpi.iprobe(source, FIRST_FRAGMENT_TAG, &size)
        if source < 0:
            return False
        cdef MpiEndpoint endpoint = <MpiEndpoint>self.endpoint(source)
        # Some networks report a message that the posted receive is about to take. A second receive
        # of that size would then be too small for the message after it.
        if endpoint.receive is not None:
            return endpoint.test_receive(handler)
        endpoint.post_receive(arena.take(size), False)
        self.probes_due = PROBES_AFTER_MESSAGE
        endpoint.test_receive(handler)
        return True
