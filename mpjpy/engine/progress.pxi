# The progress engine: polls the transports, dispatches what has arrived, and advances the transfers.
#
# Uses: message_header.pxi, transport.pxi, matching.pxi, engine.pxi, operations.pxi, tasks.pxi,
#       transfers.pxi, unexpected.pxi, arrivals.pxi, rendezvous.pxi, departures.pxi

cdef enum:
    TRANSFERS_PER_STEP = 16
    MOST_POLLS = 1024


@cython.final
cdef class Dispatcher(MessageHandler):
    """The handler that passes each message on according to its kind. It runs under the lock."""

    cdef Engine engine

    def __init__(self, Engine engine not None):
        self.engine = engine

    cdef int deliver(self, Endpoint endpoint, const char* data, size_t size) except -1:
        cdef MessageHeader header = read_header(data)
        data += HEADER_BYTES
        size -= HEADER_BYTES
        if header.kind == DATA:
            message_arrived(self.engine, endpoint, header, data, size)
        elif header.kind == CREDIT:
            endpoint.credits_used -= header.argument
            endpoint.is_at_limit = False
        elif header.kind == AT_LIMIT:
            endpoint.is_at_limit = True
        elif header.kind == ACK:
            decrement_outstanding(endpoint.awaiting_ack.pop(header.argument))
        elif header.kind == NOTICE:
            return call_later(self.engine, self.engine.departures.receive_notice, (endpoint, data[:size]))
        else:
            return self.pass_to_diagnostics(endpoint, header, data[:size])
        self.engine.events += 1
        return 0

    cdef int pass_to_diagnostics(self, Endpoint endpoint, MessageHeader header, bytes note) except -1:
        if header.kind == PAYLOAD_STARTED:
            endpoint.last_started = header.argument
        elif header.kind == COLLECTOR_NOTE:
            self.engine.collector_notes.append((endpoint, note))
            self.engine.has_deferred_work = True
        elif header.kind == CHECKER_NOTE:
            self.engine.checker_notes.append(note)
        else:
            self.engine.detector_notes.append((endpoint, note))
        return 0

    cdef int endpoint_lost(self, Endpoint endpoint) except -1:
        self.engine.lost_endpoints += 1
        return call_later(self.engine, self.engine.departures.mark_lost_ranks, ())


cdef bint progress_locked(
    Engine engine, Endpoint endpoint, Transfer transfer, bint thorough, int turns=TRANSFERS_PER_STEP
) except -1:
    """The part of a step that needs the lock, which the caller holds. Tell whether anything moved.

    `endpoint` and `transfer` are what the caller waits for, or None. Up to `turns` other transfers
    advance too.
    """
    cdef bint moved = False
    if transfer is not None and not transfer.done:
        moved = advance_transfer(engine, transfer)
        if transfer.done:
            return True
    if engine.transport_error is not None:
        raise engine.transport_error
    cdef bint polled = False
    try:
        for transport in engine.transports:
            moved |= (<Transport>transport).poll(engine.dispatcher, endpoint, thorough)
        polled = True
    finally:  # `except` would save the thread's exception state in every turn of a wait
        if not polled:
            keep_transport_error(engine, sys.exception())
    if engine.discarded.first:
        drain_discarded(engine, <Message>engine.discarded.first)
        moved = True
    if engine.transfers.length > (transfer is not None):
        moved |= advance_transfers(engine, turns)
    return moved


cdef void keep_transport_error(Engine engine, error) noexcept:
    """Keep an error of MPI's for all later steps. After any other, the transport may be polled again."""
    if isinstance(error, Exception) and not isinstance(error, (MemoryError, Error)):
        engine.transport_error = error


cdef bint progress_step(Engine engine, Operation awaited, bint thorough, bint may_buffer) except -1:
    """Advance everything once, and tell whether anything moved.

    A step that is not `thorough` polls only what is cheap to poll. With `may_buffer`, a step in
    which nothing else moves starts to buffer unexpected messages.
    """
    cdef bint moved
    engine.lock()
    try:
        moved = progress_locked(engine, awaited.endpoint, awaited.transfer, thorough)
        if may_buffer and not moved and engine.to_buffer.first and not awaited.done:
            moved = buffer_unexpected(engine)
    finally:
        engine.unlock()
    if engine.to_open.first:
        open_matched_messages(engine)
        moved = True
    if engine.task_queues.first:
        moved |= advance_tasks(engine)
    if engine.callbacks:
        run_callbacks(engine)
        moved = True
    if thorough and not moved and engine.has_departures:
        fail_if_peer_left(awaited)
    return moved


cdef Operation NO_OPERATION = Operation.__new__(Operation)


def poll_transports(Engine engine, bint thorough):
    """Take in what has arrived. Unlike a wait, this never yields the core or raises a request's error."""
    cdef int _
    for _ in range(MOST_POLLS):
        if not progress_step(engine, NO_OPERATION, thorough, False):
            break
