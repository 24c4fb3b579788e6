# Starts a send, by one of two protocols. If it raises, nothing was sent.
#
# Eager: a short frame is packed behind the header, and that is all. arrivals.pxi receives it.
#
# Rendezvous: the request to send has the header, the frame's description (its dtypes and shapes), and
# a descriptor that tells the receiver where to get the payload (the rest of the frame). arrivals.pxi
# matches the request, rendezvous.pxi gives the clear to send, and transfers.pxi moves the payload.
#
# Uses: message_header.pxi, payload_cursors.pxi, transport.pxi, engine.pxi, context.pxi,
#       operations.pxi, transfers.pxi, credits.pxi, progress.pxi

cdef enum:
    EAGER_LIMIT_WITHOUT_CREDIT = 256
    LONGEST_PREFIX = 1 << 16  # a longer description goes as a second payload, not in the request to send

# Seconds to wait for a congested endpoint, if nothing arrives meanwhile and if something does.
cdef double IDLE_CONGESTION_WAIT = 50e-6, BUSY_CONGESTION_WAIT = 2e-3


cdef Send start_send(
    Context context, Outgoing frame, int dest, int tag, SendMode mode, bint sync, RequestBase request=None,
):
    """Send `frame`, and bind the operation to `request` if there is one."""
    cdef Send send = Send.__new__(Send)
    context.check_usable()
    send.context, send.peer, send.tag, send.sync = context, dest, tag, sync
    if dest == NO_RANK:
        send.done = True
    else:
        post_send(send, frame, mode)
    if request is not None:
        bind_request(request, send)
    return send


cdef int post_send(Send send, Outgoing frame, SendMode mode) except -1:
    cdef Context context = send.context
    cdef Engine engine = context.engine
    cdef Peer peer = peer_of(context, send.peer)
    cdef Endpoint endpoint = peer.endpoint
    cdef MessageHeader header = MessageHeader(
        DATA, SYNC * send.sync, 0, peer.context, context.rank, send.tag, context.number
    )
    if send.tag >= 0 and (endpoint.lost is not None or context.departed and send.peer in context.departed):
        reason = endpoint.lost or context.departed[send.peer].reason
        raise engine_errors.cannot_send(context.rank, send.peer, reason)
    send.nbytes, send.endpoint = frame.remaining, endpoint
    engine.lock()
    try:
        if endpoint.is_congested(HEADER_BYTES + send.nbytes):
            wait_for_room(engine, endpoint, HEADER_BYTES + send.nbytes)
        else:
            endpoint.stalled = False
        while not has_credit(endpoint, send.nbytes):
            if not progress_locked(engine, endpoint, None, True, 1):  # no more credits have come
                header.flags |= NO_CREDIT
                break
        # `outstanding` starts at 1, so that a transfer that ends at once cannot end the send before the
        # others have started. Afterwards that 1 stands for the ACK, or is subtracted if none is due.
        send.serial, send.outstanding, send.done = endpoint.sent + 1, 1, False
        if is_eager(endpoint, frame, header.flags & NO_CREDIT):
            send_eager(engine, send, header, frame)
        else:
            send_request_to_send(engine, send, header, frame, mode)
        count_sent(engine, peer, send.tag, send.nbytes)
        if header.flags & (SYNC | NO_CREDIT):
            endpoint.awaiting_ack[send.serial] = send
        else:
            send.outstanding -= 1
            send.done |= not send.outstanding
    finally:
        engine.unlock()
    return 0


cdef inline bint is_eager(Endpoint endpoint, Outgoing frame, bint lacks_credit) noexcept:
    cdef size_t limit = EAGER_LIMIT_WITHOUT_CREDIT if lacks_credit else endpoint.eager_limit
    return frame.always_eager or frame.remaining <= limit


cdef inline int send_eager(Engine engine, Send send, MessageHeader header, Outgoing frame) except -1:
    cdef char* room = send.endpoint.reserve(HEADER_BYTES + send.nbytes, False)
    write_header(room, header)
    frame.pack_for_other_core(room + HEADER_BYTES, send.nbytes, &send.endpoint.eager_stores)
    return start_transfer_for(engine, send, commit_message(engine, send))


cdef int send_request_to_send(
    Engine engine, Send send, MessageHeader header, Outgoing frame, SendMode mode
) except -1:
    cdef Endpoint endpoint = send.endpoint
    cdef Part description = frame.parts[0]
    cdef size_t prefix_bytes = description.size, descriptor_bytes = 0, credit
    cdef Transfer request_to_send, long_description = None, payload = None
    cdef char* room
    owner = <object>description.holder
    frame.skip(description.size)
    try:
        if prefix_bytes > LONGEST_PREFIX and frame.has_objects:
            prefix_bytes = FRAME_BYTES + OBJECT_BYTES
            rest = cursor_over(
                owner, <char*>description.constant + prefix_bytes, description.size - prefix_bytes
            )
            long_description = endpoint.send_payload(rest, ZERO_COPY, False, 0)
            long_description.descriptor.size = description.size - prefix_bytes
            header.flags |= HAS_DESCRIPTION
            descriptor_bytes += DESCRIPTOR_BYTES
        if frame.remaining:
            credit = 0 if header.flags & NO_CREDIT else endpoint.max_credit_cost
            payload = endpoint.send_payload(frame, mode, frame.big != HOST_BIG, credit)
            payload.descriptor.size = send.nbytes - description.size
            header.flags |= HAS_PAYLOAD
            descriptor_bytes += DESCRIPTOR_BYTES
        room = endpoint.reserve(HEADER_BYTES + descriptor_bytes + prefix_bytes, False)
        write_header(room, header)
        room += HEADER_BYTES
        if long_description is not None:
            copy_descriptor(room, &long_description.descriptor)
        if payload is not None:
            copy_descriptor(room + descriptor_bytes - DESCRIPTOR_BYTES, &payload.descriptor)
        memcpy(room + descriptor_bytes, description.constant, prefix_bytes)
        request_to_send = commit_message(engine, send)
    except BaseException:
        if long_description is not None:
            long_description.cancel_send()
        if payload is not None:
            payload.cancel_send()
        raise
    start_transfer_for(engine, send, request_to_send)
    start_transfer_for(engine, send, long_description)
    send.transfer = None  # only the payload's transfer reads the program's memory
    return start_transfer_for(engine, send, payload)


cdef inline Transfer commit_message(Engine engine, Send send):
    if engine.recorder is not None and send.tag >= 0:
        engine.recorder.note_send(send.endpoint, send.serial, send.nbytes)
    return send.endpoint.commit()


cdef inline int start_transfer_for(Engine engine, Send send, Transfer transfer) except -1:
    if transfer is None:
        return 0
    send.transfer = transfer
    send.outstanding += 1
    return start_transfer(engine, transfer, send)


cdef inline void count_sent(Engine engine, Peer peer, int tag, uint64_t nbytes) noexcept:
    peer.endpoint.sent += 1
    peer.endpoint.credits_used += credit_cost(peer.endpoint, nbytes)
    engine.events += 1
    if tag >= 0:  # a channel counts whole messages, whatever their route
        peer.messages_sent += 1
        peer.bytes_sent += nbytes


cdef int wait_for_room(Engine engine, Endpoint endpoint, size_t size) except -1:
    """Wait a moment for a congested endpoint, unless it is `stalled`: the last such wait did not help.

    The peer may be waiting for this rank in the same way, so this rank keeps receiving meanwhile.
    """
    cdef double start = now(), limit
    while endpoint.is_congested(size):
        limit = 0 if endpoint.stalled or engine.oversubscribed else IDLE_CONGESTION_WAIT
        if progress_locked(engine, endpoint, None, True, 1):
            limit = BUSY_CONGESTION_WAIT
        if now() - start >= limit:
            endpoint.stalled = True
            break
    return 0


cdef int keep_payload(Send send, error) except -1:
    """Copy the data that `send` has yet to read, because its call is about to raise `error`."""
    cdef Engine engine = send.context.engine
    try:
        engine.lock()
        try:
            if send.transfer is not None:
                send.transfer.keep_copy()
        finally:
            engine.unlock()
    except MemoryError:
        error.add_note(engine_errors.PAYLOAD_IN_USE)
    return 0
