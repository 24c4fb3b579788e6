# Messages that have no receive.
#
# The payload of an unexpected rendezvous normally stays with its sender. But a rank that has waited
# idly for a while buffers such payloads, up to its limit, so that ranks which all send before they
# receive still complete. A message for a closed context is received and thrown away, which
# releases its sender.
#
# The caller holds the lock.
#
# Uses: message_header.pxi, payload_cursors.pxi, transport.pxi, matching.pxi, engine.pxi,
#       context.pxi, transfers.pxi, credits.pxi

cdef enum:
    BUFFERING_CANDIDATES = 64  # so that a message that does not fit does not hold up the later ones
    HUGE_PAGE = 1 << 21
    REPORTED_LATE_MESSAGES = 1000


cdef uint64_t size_when_buffered(Message message) noexcept:
    """Return the memory that `message` takes once its payload is in a block of the arena."""
    cdef uint64_t payload = message.payload.size, unit = 1
    while unit < min(payload, <uint64_t>HUGE_PAGE):
        unit *= 2
    return MESSAGE_OVERHEAD + message.size - payload + (payload + unit - 1) // unit * unit


cdef int add_unexpected(Context context, Message message) except -1:
    """Queue a message that has arrived before its receive."""
    add_message(context.unexpected, message)
    count_as_buffered(context.engine, message, credit_cost(message.endpoint, message.size))
    if message.flags & (HAS_DESCRIPTION | HAS_PAYLOAD | NO_CREDIT) and (
        size_when_buffered(message) <= <uint64_t>BUFFER_LIMIT
    ):
        list_add(&context.engine.to_buffer, message)
    return 0


cdef bint buffer_unexpected(Engine engine) except -1:
    """Start to buffer as many messages as the limit and the memory allow. Tell whether there was any."""
    cdef Message message
    cdef PyObject* following = engine.to_buffer.first
    cdef Py_ssize_t size, needed, looked = 0
    cdef bint moved = False
    while following and looked < BUFFERING_CANDIDATES:
        message = <Message>following
        following, looked = message.after, looked + 1
        size = size_when_buffered(message)
        needed = size - message.buffered_bytes
        if message.flags & NO_CREDIT and message.size <= message.endpoint.max_credit_cost:
            needed += FULL_CREDITS  # its sender could go on for ever, so leave room for the others
        if engine.buffered_bytes + needed > BUFFER_LIMIT:
            continue
        try:
            fetch_description(engine, message)
            if not fetch_payload(engine, message):
                continue
            if not message.flags & SYNC:
                acknowledge(engine, message)
        except MemoryError:
            continue
        list_remove(message)
        count_as_buffered(engine, message, size)
        engine.events += 1
        moved = True
    return moved


cdef bint fetch_payload(Engine engine, Message message) except -1:
    """Start to receive the payload, if there is one, into the arena. Tell whether there was room."""
    if not message.flags & HAS_PAYLOAD:
        return True
    cdef Block block = arena.try_take(clamped(message.payload.size))
    if block is None:
        return False
    cdef Transfer transfer = receive_bytes(message.endpoint, message.payload, block, block.data)
    message.buffer = block
    message.flags &= ~HAS_PAYLOAD
    message.open_transfers += 1
    start_transfer(engine, transfer, message)
    return True


cdef int fetch_description(Engine engine, Message message) except -1:
    """Start to receive the rest of the description, if the request to send could not hold it."""
    if not message.flags & HAS_DESCRIPTION:
        return 0
    cdef Py_ssize_t known = len(message.prefix)
    cdef bytes longer = PyBytes_FromStringAndSize(NULL, clamped(known + message.description.size))
    memcpy(PyBytes_AS_STRING(longer), PyBytes_AS_STRING(message.prefix), known)
    cdef Transfer transfer = receive_bytes(
        message.endpoint, message.description, longer, PyBytes_AS_STRING(longer) + known
    )
    message.longer_prefix = longer
    message.flags &= ~HAS_DESCRIPTION
    message.open_transfers += 1
    return start_transfer(engine, transfer, message)


cdef Transfer receive_bytes(Endpoint endpoint, RendezvousDescriptor descriptor, owner, char* data):
    return endpoint.receive_payload(descriptor, cursor_over(owner, data, descriptor.size), True)


cdef int discard(Engine engine, Message message) except -1:
    """Give up a message that has arrived for a closed context, and note it for the report at exit."""
    if message.tag >= 0 and len(engine.late_messages) < REPORTED_LATE_MESSAGES:
        engine.late_messages.append((message.peer, message.tag))
    list_add(&engine.discarded, message)
    return 0


cdef int drain_discarded(Engine engine, Message message) except -1:
    """Start to receive the payloads of a discarded message, so that its sender can free them."""
    if message.flags & HAS_DESCRIPTION:
        drain_payload(engine, message.endpoint, message.description)
        message.flags &= ~HAS_DESCRIPTION
    if message.flags & HAS_PAYLOAD:
        drain_payload(engine, message.endpoint, message.payload)
        message.flags &= ~HAS_PAYLOAD
    list_remove(message)
    return count_as_buffered(engine, message, 0)


cdef int drain_payload(Engine engine, Endpoint endpoint, RendezvousDescriptor descriptor) except -1:
    cdef Cursor nowhere = Cursor.__new__(Cursor)
    nowhere.remaining = descriptor.size
    return start_transfer(engine, endpoint.receive_payload(descriptor, nowhere, True), None)
