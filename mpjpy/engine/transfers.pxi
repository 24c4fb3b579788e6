# Advances the transfers that are under way, and completes what each belongs to. This is the last
# phase of a rendezvous, on both sides. Control messages start here too.
#
# The caller holds the lock, except for `lock_and_send_control` and the functions after it.
#
# Uses: message_header.pxi, finalizers.pxi, transport.pxi, matching.pxi, engine.pxi, operations.pxi


cdef int start_transfer(Engine engine, Transfer transfer, owner) except -1:
    """Give `transfer` its first turn. `owner` is a Send, a Receive, a Message being buffered, or None."""
    transfer.owner = owner
    list_add(&engine.transfers, transfer)
    advance_transfer(engine, transfer)
    return 0


cdef bint advance_transfer(Engine engine, Transfer transfer) except -1:
    """Give `transfer` a turn, and tell whether it moved."""
    if engine.transport_error is not None:
        return False
    cdef Cursor cursor = transfer.cursor
    try:
        if not transfer.advance():
            return False
    except Exception as error:
        engine.transport_error = error
        return False
    engine.events += 1
    owner = transfer.owner
    cdef Operation operation = (<Message>owner).receive if type(owner) is Message else <Operation>owner
    if operation is not None:
        operation.progress_count += 1
    if not transfer.done:
        return True
    if cursor is not None and type(owner) is Send:
        free_after_unlock(cursor)
    transfer.owner = transfer.cursor = None
    list_remove(transfer)
    if operation is not None and operation.transfer is transfer:
        operation.transfer = transfer.successor
    if transfer.successor is not None:
        successor, transfer.successor = transfer.successor, None
        start_transfer(engine, successor, owner)
    elif type(owner) is Message:
        finish_message_transfer(engine, <Message>owner, transfer)
    elif transfer.failed and operation is not None:
        fail_in_transfer(operation)
    elif type(owner) is Send:
        decrement_outstanding(<Send>owner)
    elif operation is not None:
        end_operation(operation, None)
    return True


cdef bint advance_transfers(Engine engine, Py_ssize_t most) except -1:
    """Give up to `most` transfers a turn, round robin, and tell whether any moved."""
    cdef Transfer transfer
    cdef bint moved = False
    most = min(most, engine.transfers.length)
    while most and engine.transfers.first:
        transfer = <Transfer>engine.transfers.first
        list_add(&engine.transfers, transfer)
        moved |= advance_transfer(engine, transfer)
        most -= 1
    return moved


cdef void finish_message_transfer(Engine engine, Message message, Transfer transfer) noexcept:
    """Count the long description of `message`, or its buffered payload, as received."""
    message.open_transfers -= 1
    if transfer.failed:
        message.flags |= INCOMPLETE
    if not message.open_transfers:
        if message.longer_prefix is not None and not message.flags & INCOMPLETE:
            message.prefix, message.longer_prefix = message.longer_prefix, None
        if message.receive is not None:
            list_add(&engine.to_open, message.receive)


cdef int fail_in_transfer(Operation operation) except -1:
    # This text is not in engine_errors.py, because no Python code may run under the lock.
    end_operation(operation, PeerError(
        f"rank {operation.context.rank} was in the middle of a message with rank {operation.peer}, "
        f"which {operation.endpoint.lost}"
    ))
    return 0


cdef int send_control(
    Engine engine, Endpoint endpoint, MessageKind kind, uint64_t argument, bytes data=b""
) except -1:
    if engine.silent:
        return 0
    cdef char* room = endpoint.reserve(HEADER_BYTES + len(data), True)
    write_header(room, MessageHeader(kind, 0, 0, 0, 0, 0, argument))
    memcpy(room + HEADER_BYTES, <char*>data, len(data))
    transfer = endpoint.commit()
    engine.controls_sent += 1
    return 0 if transfer is None else start_transfer(engine, transfer, None)


cdef int poll_transfer(Engine engine, Transfer transfer) except -1:
    """Advance a transfer that belongs to no operation, until it is done."""
    engine.lock()
    try:
        start_transfer(engine, transfer, None)
    finally:
        engine.unlock()
    wake_progress_thread(engine)
    return 0


cdef int lock_and_send_control(Engine engine, Endpoint endpoint, MessageKind kind, bytes data) except -1:
    engine.lock()
    try:
        return send_control(engine, endpoint, kind, 0, data)
    finally:
        engine.unlock()


def send_notice(Engine engine, Endpoint endpoint, bytes notice):
    """Send a control message that the other rank passes to `Departures.receive_notice`."""
    lock_and_send_control(engine, endpoint, NOTICE, notice)


def send_detector_note(Engine engine, Endpoint endpoint, bytes note):
    """Add to the other rank's `detector_notes`. The note stays in order with the messages."""
    lock_and_send_control(engine, endpoint, DETECTOR_NOTE, note)


def send_collector_note(Engine engine, Endpoint endpoint, bytes note):
    """Add to the other rank's `collector_notes`."""
    lock_and_send_control(engine, endpoint, COLLECTOR_NOTE, note)


def send_checker_note(Engine engine, Endpoint endpoint, bytes note):
    """Add to the other rank's `checker_notes`. The note stays in order with the detector's."""
    lock_and_send_control(engine, endpoint, CHECKER_NOTE, note)
