# Opens the messages that have been matched: it reads each one's description, and finds the place of
# its data in `out`. For a rendezvous, it then gives the clear to send.
#
# 1. Without the lock, the receive decodes the description in the request to send, and makes a
#    cursor over `out`. An eager message has all its data there, so its receive ends here.
# 2. With the lock, it sends the ACK if the sender waits for one, and passes the cursor and the
#    rendezvous descriptor to `Endpoint.receive_payload`. That is the clear to send. The engine sends
#    no message for it: the transport reads the sender's FIFO, posts MPI receives, or sends credits.
# 3. transfers.pxi advances the payload, and ends the receive.
#
# Nothing is taken from a message before step 2. So if there is no memory for it, the receive fails
# and the message stays whole for the next receive.
#
# Uses: message_header.pxi, transport.pxi, matching.pxi, engine.pxi, operations.pxi, transfers.pxi,
#       credits.pxi, unexpected.pxi, interrupts.pxi, receive_operation.pxi


cdef int open_matched_messages(Engine engine) except -1:
    """Open the message of each receive in `to_open`. The caller does not hold the lock."""
    cdef Receive receive
    while engine.to_open.first:
        receive = <Receive>engine.to_open.first
        list_remove(receive)
        engine.opening += 1
        try:
            try:
                open_message(engine, receive)
            except Exception as error:
                interrupt = interrupt_in(error)
                if interrupt is not None:
                    raise interrupt
                end_operation(receive, engine_errors.kept_message(error))
                receive.message.receive = None
        except BaseException:
            list_add(&engine.to_open, receive, True)
            raise
        finally:
            engine.opening -= 1
    return 0


cdef int open_message(Engine engine, Receive receive) except -1:
    cdef Message message = receive.message
    cdef Cursor cursor = None
    cdef Transfer transfer = None
    if not message.flags & (HAS_DESCRIPTION | INCOMPLETE):
        receive.prefix = message.prefix
        cursor = open_into_copy(receive) if receive.redirected else receive.open(message.prefix)
        if message.buffer is not None:
            cursor.unpack_from(message.buffer.data, message.buffer.size)
    engine.lock()
    try:
        if message.flags & INCOMPLETE:
            fail_in_transfer(receive)
        elif cursor is None:  # the message is opened again when its description has arrived
            return fetch_description(engine, message)
        else:
            transfer = clear_to_send(engine, receive, message, cursor)
        receive.message = message.receive = None
        count_as_buffered(engine, message, 0)
        if transfer is None:
            end_operation(receive, None)
        else:
            receive.transfer = transfer
            start_transfer(engine, transfer, receive)
    finally:
        engine.unlock()
    return 0


cdef inline Transfer clear_to_send(Engine engine, Receive receive, Message message, Cursor cursor):
    """Release the sender. Return the transfer of the payload, or None if all the data is here."""
    if receive.redirected and receive.copy is None:  # another thread has just redirected it
        redirect(receive)
    if engine.recorder is not None and message.payload.size >= ANNOUNCED_BYTES:
        send_control(engine, message.endpoint, PAYLOAD_STARTED, message.serial)
    acknowledge(engine, message)
    if not message.flags & HAS_PAYLOAD:
        return None
    # After a timeout, MPI could not be stopped from writing to `out`.
    cdef bint allow_zero_copy = receive.out is None or not receive.has_timeout
    return message.endpoint.receive_payload(message.payload, cursor, allow_zero_copy)


def is_receiving(Engine engine, Endpoint endpoint):
    """Tell whether the data of a message from `endpoint` may still be arriving."""
    cdef PyObject* transfer = engine.transfers.first
    while transfer:
        owner = (<Transfer>transfer).owner
        if isinstance(owner, Receive) and (<Receive>owner).endpoint is endpoint or (
            type(owner) is Message and (<Message>owner).endpoint is endpoint
        ):
            return True
        transfer = (<Transfer>transfer).after
    return bool(engine.to_open.length or engine.opening)
