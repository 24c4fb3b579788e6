# Credit-based flow control, which bounds the memory that a rank holds for unexpected messages.
#
# A sender spends credits, counted in bytes, on each message. The receiver returns them as long as it
# is below its buffering limit. A sender that has no credits left sends only a request to send, with
# the flag NO_CREDIT, and waits for an ACK. Among many ranks each sender starts with few credits, and
# one that keeps sending is raised to the full amount, until the raises add up to the limit.
#
# The caller holds the lock.
#
# Uses: message_header.pxi, transport.pxi, matching.pxi, engine.pxi, transfers.pxi

cdef enum:
    MESSAGE_OVERHEAD = 640  # the bytes that the engine needs to keep track of an unexpected message
    MESSAGES_BEFORE_RAISE = 16


cdef inline Py_ssize_t credit_cost(Endpoint endpoint, uint64_t size) noexcept:
    return MESSAGE_OVERHEAD + min(size, <uint64_t>endpoint.max_credit_cost)


cdef bint has_credit(Endpoint endpoint, uint64_t size) noexcept:
    return endpoint.credits_used + credit_cost(endpoint, size) <= endpoint.credit_limit


cdef inline int count_credits(Engine engine, Endpoint endpoint, uint64_t size) except -1:
    """Count the credits that an arriving message has cost, and return them once there are many."""
    endpoint.credits_to_return += credit_cost(endpoint, size)
    if endpoint.credits_to_return < endpoint.credits_granted // 4:
        return 0
    cdef Py_ssize_t more = FULL_CREDITS - endpoint.credits_granted
    if endpoint.received >= MESSAGES_BEFORE_RAISE and more <= BUFFER_LIMIT - engine.raised_credits:
        engine.raised_credits += more
        endpoint.credits_granted += more
        endpoint.credits_to_return += more
    return return_credits(engine, endpoint)


cdef int return_credits(Engine engine, Endpoint endpoint) except -1:
    """Return all credits that are due, including those of `endpoint`, unless memory is near the limit."""
    cdef bint has_room = engine.buffered_bytes + FULL_CREDITS <= BUFFER_LIMIT
    try:
        if endpoint is not None and endpoint not in engine.credits_due:
            if not has_room:
                send_control(engine, endpoint, AT_LIMIT, 0)
            engine.credits_due.add(endpoint)
        while engine.credits_due and has_room:
            endpoint = engine.credits_due.pop()
            send_control(engine, endpoint, CREDIT, endpoint.credits_to_return)
            endpoint.credits_to_return = 0
    except MemoryError:
        # The arena is at the program's limit. The caller has already taken a message, so it must not
        # fail. The next message from `endpoint` makes these credits due again.
        pass
    return 0


cdef inline int count_as_buffered(Engine engine, Message message, Py_ssize_t size) except -1:
    """Set the bytes that `message` counts towards the buffering limit; 0 once it has been taken."""
    engine.buffered_bytes += size - message.buffered_bytes
    message.buffered_bytes = size
    return return_credits(engine, None) if not size and engine.credits_due else 0


cdef inline int acknowledge(Engine engine, Message message) except -1:
    """Send the ACK for `message`, if its sender waits for one."""
    if message.flags & (SYNC | NO_CREDIT):
        send_control(engine, message.endpoint, ACK, message.serial)
        message.flags &= ~(SYNC | NO_CREDIT)
    return 0
