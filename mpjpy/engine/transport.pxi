# The interface that a transport implements. A transport delivers short messages in order, and moves
# rendezvous payloads. It knows nothing of tags, matching or flow control.
#
# The engine calls every method with its lock held, so none may block or run Python code. Memory
# that grows with the data is allocated in `reserve`, `send_payload`, `receive_payload` or `poll`.
# If one of these four raises MemoryError, it must have changed nothing.
#
# Uses: payload_cursors.pxi

cdef enum:
    MAX_CREDIT_COST = 1 << 18  # on most endpoints, the most bytes of credit that one message costs
    LEAST_CREDITS = 1 << 14

cdef Py_ssize_t BUFFER_LIMIT = min(settings.MAX_BUFFERED, sys.maxsize // 2)
cdef Py_ssize_t FULL_CREDITS = min(4 << 20, BUFFER_LIMIT // 4)  # bytes for one sender


cdef class ListNode:
    """A member of at most one LinkedList."""


cdef list list_members(LinkedList* members):
    cdef list found = []
    cdef PyObject* member = members.first
    while member:
        found.append(<ListNode>member)
        member = (<ListNode>member).after
    return found


cdef class Transfer(ListNode):
    """One end of a transport's movement of data, which is sent from `cursor` or received into it.

    If its endpoint is lost, it is both `failed` and `done`. While it `is_zero_copy`, MPI reads or
    writes the cursor's memory directly. If it `needs_polling`, its data moves only during calls of
    `advance`, including calls that report no progress. If it is done and has a `successor`, that transfer
    moves the rest of the data. Only the engine uses `owner`.
    """

    cdef bint advance(self) except -1:
        """Do what can be done now, set `done` at the end, and tell whether anything moved."""
        raise NotImplementedError

    cdef void cancel_send(self) noexcept:
        """Undo `send_payload`, because the request to send was never sent."""

    cdef int keep_copy(self) except -1:
        """Copy the data that a send has yet to read, so that the program may change the original."""
        return 0 if self.is_zero_copy or self.cursor is None else detach(self.cursor)

    cdef bint buffer_rest(self, Endpoint endpoint) except -1:
        """Prepare a send to leave all its data with the transport in the next `advance`, or return False.

        After that the receiver needs neither the program's memory nor this rank's engine.
        """
        return False


cdef class Endpoint(ListNode):
    """The connection to one other rank. Messages arrive reliably and in order.

    A transport sets the following, and the engine keeps the other fields.

    identity         names the rank at the other end
    eager_limit      the longest frame that is sent eagerly
    max_credit_cost  the most bytes of credit that one message costs
    wakes_receiver   whether everything that arrives wakes this rank from sleep
    is_off_node      whether the other rank is on another node, so that a reply takes longer
    can_peek         whether `peek` finds the messages, or most of them
    lost             None, or why the connection has ended

    A plan or a collective may bypass the engine on a direct route, if the transport sets these too.

    direct_route_bytes  the most memory for all direct routes of this rank together
    mpi, mpi_rank       NULL, or MPI's calls on a communicator for such routes, and the peer there
    tags_left           one more than the highest tag that no route to the peer has had yet
    fragment_bytes      the longest message that MPI sends by its eager protocol
    """

    def __cinit__(self):
        self.awaiting_ack = {}
        self.credit_limit = self.credits_granted = FULL_CREDITS
        self.eager_limit = 8192
        self.max_credit_cost = MAX_CREDIT_COST

    cdef bint is_congested(self, size_t size) noexcept:
        """Tell whether a message would take a slower route now than after the peer has caught up."""
        return False

    cdef char* reserve(self, size_t size, bint control) except NULL:
        """Return room for the next message. No eager queue is set up for a mere `control` message."""
        raise NotImplementedError

    cdef Transfer commit(self):
        """Send the reserved message. Return None, or a Transfer that the caller must advance at once."""
        raise NotImplementedError

    cdef const char* peek(self, size_t* size) noexcept:
        """Return the message that `poll` would deliver next and set its `size`, or return NULL."""
        return NULL

    cdef void consume(self, size_t size) noexcept:
        """Drop the message that `peek` has just returned."""

    cdef Transfer send_payload(self, Cursor cursor, SendMode mode, bint swapped, size_t credit):
        """Allocate all that sending the rest of `cursor` needs, and set the transfer's descriptor.

        Unless `mode` is pipelined, everything is packed by the end of the first `advance`.
        `swapped` says that a receiver with this rank's byte order will have to swap the bytes.
        Up to `credit` bytes may reach the receiver before it asks for them.
        """
        raise NotImplementedError

    cdef Transfer receive_payload(self, RendezvousDescriptor descriptor, Cursor cursor, bint allow_zero_copy):
        """Allocate all that receiving a payload needs. This is the rendezvous's clear to send.

        Whenever the transfer is not zero-copy, the engine may point `cursor` at other memory.
        """
        raise NotImplementedError

    cdef Block share_memory(self, Py_ssize_t size, uint64_t* place):
        """Return memory that the other rank can read and write, or None. It finds that by `place`."""

    cdef object find_memory(self, uint64_t place, uint64_t size, char** address):
        """Find memory that the other rank has shared. Return its owner, or None if there is none such."""

    cdef void wake_peer(self) noexcept:
        """Tell a peer that sleeps until it is woken, as a thread does, that a direct route has changed."""


cdef void set_initial_credits(Endpoint endpoint, Py_ssize_t ranks) noexcept:
    """Give an endpoint its share of the buffering limit, on a transport that has so many `ranks`."""
    cdef Py_ssize_t share = max(BUFFER_LIMIT // max(ranks, 1), <Py_ssize_t>LEAST_CREDITS)
    endpoint.credit_limit = endpoint.credits_granted = min(FULL_CREDITS, share)


cdef class MessageHandler:
    """The object to which a transport passes what it has received."""

    cdef int deliver(self, Endpoint endpoint, const char* data, size_t size) except -1:
        """Take one message. If this raises, the message was not taken, and must be delivered again."""
        raise NotImplementedError

    cdef int endpoint_lost(self, Endpoint endpoint) except -1:
        """Learn that nothing more will arrive from `endpoint`."""
        raise NotImplementedError


cdef class Transport:
    """A set of endpoints that are polled together.

    If it is `oversubscribed`, its ranks share cores, so a rank that spins only delays the others.
    """

    cdef bint poll(self, MessageHandler handler, Endpoint awaited, bint thorough) except -1:
        """Deliver a few messages, and tell whether there were any.

        Unless `thorough`, it may skip the endpoints that are slow to poll, except for `awaited`.
        """
        raise NotImplementedError

    cpdef Endpoint find(self, identity):
        """Return the endpoint of the rank with that identity, or None if this transport has none."""
        raise NotImplementedError
