# Ends a send whose receiver stays outside mpjpy, by turning it into a buffered send.
#
# A posted receive needs its rank's engine to run. That may never happen while the rank waits in another
# library for the sender: the library may keep the GIL, or MPI's thread level may forbid the progress
# thread. So a send that has stood still for long leaves a copy of the rest in shared memory or with MPI,
# and ends. The receiver can take that copy without this rank's engine.
#
# A rank's buffered sends together stay within its buffering limit. A receiver that is at its own limit
# says so, and then its senders wait as usual.
#
# Uses: transport.pxi, engine.pxi, operations.pxi, transfers.pxi

# A send stands still for so many seconds first, and for so many more for each byte that it would copy.
cdef double BUFFER_SEND_AFTER = 0.05, BUFFER_SEND_PER_BYTE = 1e-9


cdef int buffer_stalled_sends(Engine engine, Operation operation, double idle) except -1:
    """Try to end the program's sends in `operation`, given that nothing has moved for `idle` seconds."""
    engine.lock()
    try:
        engine.buffered_sends = [send for send in engine.buffered_sends if is_under_way(send)]
    finally:
        engine.unlock()
    for part in operation.unfinished():
        if type(part) is not Send or (<Send>part).tag < 0 or (<Send>part).sync:
            continue
        engine.lock()
        try:
            if may_buffer_send(engine, <Send>part, idle):
                buffer_send(engine, <Send>part)
        except (MemoryError, Error):
            pass  # there is no memory or no MPI tag for the copy, so the send goes on waiting
        finally:
            engine.unlock()
    return 0


cdef bint is_under_way(Send send) except -1:
    return send.outstanding and send.peer not in send.context.departed


cdef inline uint64_t buffering_cost(Send send) noexcept:
    # The minimum bounds the number of messages that pile up at the receiver without credits.
    return max(send.nbytes, <uint64_t>MAX_CREDIT_COST)


cdef bint may_buffer_send(Engine engine, Send send, double idle) except -1:
    cdef Send earlier
    cdef uint64_t total = buffering_cost(send)
    cdef bint is_known_absent = False
    for earlier in engine.buffered_sends:
        total += buffering_cost(earlier)
        is_known_absent |= earlier.endpoint is send.endpoint
    if send.done or send.endpoint.is_at_limit or total > <uint64_t>BUFFER_LIMIT:
        return False
    return idle > (0 if is_known_absent else BUFFER_SEND_AFTER) + send.nbytes * BUFFER_SEND_PER_BYTE


cdef int buffer_send(Engine engine, Send send) except -1:
    """End `send` if its transfer allows that. The transfers go on, and an ACK may still come."""
    cdef Transfer transfer = send.transfer
    if transfer is not None:
        if not transfer.buffer_rest(send.endpoint):
            return 0
        advance_transfer(engine, transfer)
    if engine.transport_error is None:
        engine.buffered_sends.append(send)
        end_operation(send, None)
    return 0
