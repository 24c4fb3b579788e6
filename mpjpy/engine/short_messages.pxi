# The fast paths of a blocking send and a blocking receive of a short message.
#
# In the usual case the endpoint takes such a message at once, or brings it within microseconds. Making an
# operation for it would take longer than all the rest. In every other case these functions change nothing,
# and the caller goes on to sending.pxi or receiving.pxi.
#
# Uses: message_header.pxi, transport.pxi, matching.pxi, engine.pxi, context.pxi, operations.pxi,
#       credits.pxi, receive_operation.pxi, arrivals.pxi, sending.pxi, blocking.pxi

cdef extern from "Python.h":
    bint signal_handler_has_raised "PyErr_CheckSignals"()

cdef enum:
    PEEKS = 1000  # a few microseconds, in which nothing else advances


cdef bint send_short(
    Context context, const char* frame, size_t size, int dest, int tag, double timeout
) except -1:
    """Send the program's packed `frame` eagerly, and tell whether that was possible."""
    cdef Engine engine = context.engine
    cdef Send send = None
    if engine.has_deferred_work or context.failures or engine.recorder is not None:
        return False
    if dest == NO_RANK or context.departed:
        return False
    context.check_usable()
    cdef Peer peer = peer_of(context, dest)
    cdef Endpoint endpoint = peer.endpoint
    engine.lock()
    try:
        if endpoint.lost is not None or size > endpoint.eager_limit or not has_credit(endpoint, size) or (
            endpoint.is_congested(HEADER_BYTES + size)
        ):
            return False
        endpoint.stalled = False
        room = endpoint.reserve(HEADER_BYTES + size, False)
        write_header(room, MessageHeader(DATA, 0, 0, peer.context, context.rank, tag, context.number))
        memcpy(room + HEADER_BYTES, frame, size)
        transfer = endpoint.commit()
        count_sent(engine, peer, tag, size)
        if transfer is not None:
            send = ended_send(context, endpoint, size, dest, tag)
            send.done = False
            start_transfer_for(engine, send, transfer)
    finally:
        engine.unlock()
    if send is not None:
        complete_call(send, None, timeout)
    elif not end_short_call(engine):
        try:
            raise_handlers_error()
        except BaseException as error:
            cut_short(error, ended_send(context, endpoint, size, dest, tag), None)
            raise
    return True


cdef Send ended_send(Context context, Endpoint endpoint, size_t size, int dest, int tag):
    cdef Send send = Send.__new__(Send)
    send.context, send.peer, send.tag, send.done = context, dest, tag, True
    send.endpoint, send.serial, send.nbytes = endpoint, endpoint.sent, size
    return send


cdef object receive_short(Context context, int source, int tag, object out):
    """Take the next message from `source` into the prepared `out`, or return NEEDS_FULL_DECODER."""
    cdef Engine engine = context.engine
    cdef const char* data = NULL
    cdef size_t size
    cdef MessageHeader header
    cdef int _
    if source < 0 or context.interrupted or engine.recorder is not None:
        return NEEDS_FULL_DECODER
    context.check_usable()
    cdef Peer peer = peer_of(context, source)
    cdef Endpoint endpoint = peer.endpoint
    if not endpoint.can_peek or (
        type(out) is cnp.ndarray and <size_t>cnp.PyArray_NBYTES(out) > endpoint.eager_limit
    ):
        return NEEDS_FULL_DECODER
    engine.lock()
    try:
        # The progress thread may just have ended a dropped receive, whose message came before this one.
        if has_work(engine) or engine.opening or engine.has_deferred_work or context.failures or (
            engine.transport_error is not None or find_message(context.unexpected, source, tag) is not None
        ):
            return NEEDS_FULL_DECODER
        for _ in range(1 if engine.oversubscribed else PEEKS):
            data = endpoint.peek(&size)
            if data:
                break
        else:
            return NEEDS_FULL_DECODER
        header, size = read_header(data), size - HEADER_BYTES
        if header.kind != DATA or header.flags or header.context != context.number or (
            not matches(source, tag, header.source, header.tag)
        ):
            return NEEDS_FULL_DECODER
        value = decode_fast(data + HEADER_BYTES, size, out)
        if value is NEEDS_FULL_DECODER:
            return value
        endpoint.consume(HEADER_BYTES + size)
        endpoint.received += 1
        peer.messages_received += 1
        peer.bytes_received += size
        engine.events += 1
        count_credits(engine, endpoint, size)
    finally:
        engine.unlock()
    if not end_short_call(engine):
        try:
            raise_handlers_error()
        except BaseException as error:
            receive = ended_receive(context, endpoint, header, out, value)
            cut_short(error, receive, receive)
            raise
    return value


cdef Receive ended_receive(Context context, Endpoint endpoint, MessageHeader header, out, value):
    cdef Receive receive = Receive.__new__(Receive)
    receive.context, receive.out, receive.pickle, receive.result = context, out, context.pickle, value
    set_envelope(receive, endpoint, header.source, header.tag, 0)
    receive.done = receive.has_result = True
    return receive


cdef inline bint end_short_call(Engine engine) noexcept:
    """Run the signal handlers. If one raises, return False and leave its exception set.

    Otherwise Python would run them as the call returns, and their error would have no `request`. The
    caller enters its `try` only after a failure, because entering one takes time.
    """
    engine.waits_ended += 1
    if engine.transfers.first:
        wake_progress_thread(engine)
    return not signal_handler_has_raised()


cdef int raise_handlers_error() except -1:
    return -1
