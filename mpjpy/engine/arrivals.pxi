# Matches messages with receives. `message_arrived` handles a message that comes second, and
# `post_receive` a receive that comes second.
#
# An eager array whose dtype and shape have been seen before is unpacked at once, under the lock,
# and that ends the receive. Any other message is only matched here, because finding its place in
# `out` can run Python code. Its receive joins the engine's `to_open`, and rendezvous.pxi continues.
#
# Uses: message_header.pxi, transport.pxi, matching.pxi, engine.pxi, context.pxi, operations.pxi,
#       credits.pxi, unexpected.pxi, receive_operation.pxi


cdef int message_arrived(
    Engine engine, Endpoint endpoint, MessageHeader header, const char* data, size_t size
) except -1:
    """Take an eager message or a request to send. The caller holds the lock."""
    cdef Context context = find_context(engine, header.context)
    cdef Receive receive = None
    if context is not None:
        if not context.size or context.peers[header.source] is None:
            context.connected_peers[header.source] = endpoint
        if context.posted.length:
            receive = <Receive>find_receive(context.posted, header.source, header.tag)
    if receive is not None and not header.flags and receive.unpack_eager(data, size):
        endpoint.received += 1
        receive.serial = endpoint.received
        unpost(receive)
        set_envelope(receive, endpoint, header.source, header.tag, size)
        end_with_result(receive)
        return count_credits(engine, endpoint, size)
    cdef Message message = read_message(endpoint, header, data, size)
    if context is None:
        discard(engine, message)
        if header.tag >= 0:
            call_later(
                engine, engine.departures.answer_late_message,
                (endpoint, header.context, header.source, header.argument),
            )
    else:
        context.unexpected.last_number += 1
        message.number = context.unexpected.last_number
        if receive is None:
            add_unexpected(context, message)
        else:
            unpost(receive)
            match_message(engine, receive, message)
    endpoint.received += 1
    return count_credits(engine, endpoint, message.size)


cdef int post_receive(Receive receive) except -1:
    """Match `receive` with the oldest unexpected message that fits, or queue it. Takes the lock."""
    cdef Context context = receive.context
    cdef Engine engine = context.engine
    receive.pickle = context.pickle
    if receive.peer >= 0:
        receive.endpoint = peer_of(context, receive.peer).endpoint
    engine.lock()
    cdef Message message = find_message(context.unexpected, receive.peer, receive.tag)
    try:
        if message is None:
            add_receive(context.posted, receive)
            engine.posted_receives += 1
        elif not (message.flags or message.payload.size or message.description.size) and (
            receive.unpack_eager(PyBytes_AS_STRING(message.prefix), message.size)
        ):
            remove_message(context.unexpected, message)
            copy_envelope(receive, message)
            end_with_result(receive)
            count_as_buffered(engine, message, 0)
        else:
            remove_message(context.unexpected, message)
            match_message(engine, receive, message)
    finally:
        engine.unlock()
    return 0


cdef inline void unpost(Receive receive) noexcept:
    remove_receive(receive.context.posted, receive)
    receive.context.engine.posted_receives -= 1


cdef bint cancel_receive(Receive receive, object error) except -1:
    """End `receive` with `error` unless it is matched, and tell whether it has that error."""
    cdef Engine engine = receive.context.engine
    if not receive.done:
        engine.lock()
        if not (receive.done or receive.matched):
            unpost(receive)
            end_operation(receive, error)
        engine.unlock()
    return receive.error is error


cdef Message read_message(Endpoint endpoint, MessageHeader header, const char* data, size_t size):
    cdef Message message = Message.__new__(Message)
    cdef const char* end = data + size
    message.peer, message.tag = header.source, header.tag
    message.endpoint, message.serial, message.flags = endpoint, endpoint.received + 1, header.flags
    if header.flags & HAS_DESCRIPTION:
        copy_descriptor(&message.description, data)
        data += DESCRIPTOR_BYTES
    if header.flags & HAS_PAYLOAD:
        copy_descriptor(&message.payload, data)
        data += DESCRIPTOR_BYTES
    message.prefix = PyBytes_FromStringAndSize(data, end - data)
    message.size = (end - data) + message.description.size + message.payload.size
    return message


cdef inline void set_envelope(
    Receive receive, Endpoint endpoint, int source, int tag, uint64_t size
) noexcept:
    receive.matched, receive.endpoint = True, endpoint
    receive.peer, receive.tag, receive.nbytes = source, tag, size


cdef inline void copy_envelope(Receive receive, Message message) noexcept:
    set_envelope(receive, message.endpoint, message.peer, message.tag, message.size)
    receive.serial = message.serial


cdef inline void end_with_result(Receive receive) noexcept:
    receive.has_result = True
    end_operation(receive, None)


cdef void match_message(Engine engine, Receive receive, Message message) noexcept:
    """Pair the two. A message that is being buffered is opened when its transfers have ended."""
    copy_envelope(receive, message)
    list_remove(message)
    receive.message, receive.prefix, message.receive = message, message.prefix, receive
    engine.events += 1
    if not message.open_transfers:
        list_add(&engine.to_open, receive)
