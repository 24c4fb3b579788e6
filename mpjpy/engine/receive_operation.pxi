# The state of one receive, and how its message becomes the value that the program gets.
#
# After a timeout or an interrupt, the program may use `out` for something else. So a receive that
# already has a message is then `redirected`: its data goes to a private `copy`, and reaches `out`
# only when the program asks for the message again.
#
# Uses: payload_cursors.pxi, matching.pxi, engine.pxi, context.pxi, operations.pxi, unexpected.pxi,
#       interrupts.pxi


cdef class Receive(Operation):
    """A receive operation. A channel's receive overrides `unpack_eager` and `open`.

    matched      it has a message, whose source, tag, size and serial number it has copied
    message      that message, until rendezvous.pxi has opened it
    prefix       the start of the frame: at least its description, and all of an eager message
    incoming     the cursor that unpacks the message into `out`, and then decodes the result
    out_cursor   for a redirected receive, the places in `out` where `copy` belongs, or None
    superseded   it was interrupted, and a later receive has taken its message
    """

    kind = "recv"

    cdef bint unpack_eager(self, const char* frame, size_t size) except -1:
        """Set `result` from a whole frame if that needs no Python code, and tell whether it did."""
        if self.status is not None:
            self.prefix = frame[:size]
        result = decode_fast(frame, size, self.out)
        if result is not NEEDS_FULL_DECODER:
            self.result = result
        return result is not NEEDS_FULL_DECODER

    cdef Cursor open(self, bytes prefix):
        """Unpack the start of the frame, and return the cursor for the rest. It may be called again."""
        cdef Incoming incoming = start_decoding(prefix, len(prefix), self.out, self.pickle)
        if incoming.error is not None:
            raise_interrupt_behind(incoming, incoming.error)
        self.incoming = incoming
        return incoming

    cdef object value(self):
        if self.error is not None:
            if self.message is not None:
                put_message_back(self)
            raise self.error
        if self.superseded:
            raise WrongStateError("a later receive has taken this interrupted one's message")
        if self.status is not None:
            fill_status(self.status, self.peer, self.tag, self.prefix)
        if self.peer == NO_RANK:
            return given(self.out)
        count_received(self)
        if self.redirected:
            store_copy(self)
        try:
            if not self.has_result:
                self.result = decoded_result(self)
                self.has_result = True
        finally:
            if self.context.interrupted and self in self.context.interrupted:
                self.context.interrupted.remove(self)
        return self.result

    def unfinished(self):
        return [] if self.done and self.matched else [self]


cdef object fill_status(status, int source, int tag, bytes prefix):
    """Describe the frame that starts with `prefix`; None stands for no message."""
    cdef Frame frame = Frame(False, False, False, 0)
    cdef ArrayHeader header = None
    if prefix is not None:
        read_frame(prefix, len(prefix), &frame)
        try:
            header = header_in(prefix, len(prefix))
        except (UnsupportedTypeError, LimitError):  # the receive raises it
            pass
    status.source, status.tag = source, tag
    status.byteorder = None if prefix is None else "big" if frame.big else "little"
    if header is None:
        status.nbytes, status.shape, status.dtype = frame.body, None, None
    else:
        status.nbytes, status.shape, status.dtype = header.nbytes, header.shape, header.wire_type.dtype
    return status


cdef object decoded_result(Receive receive):
    try:
        return receive.incoming.result((receive.context.rank, receive.peer, receive.tag))
    except Exception as error:
        if error is not receive.incoming.error:
            raise_interrupt_behind(receive.incoming, error)
        raise


cdef inline int count_received(Receive receive) except -1:
    """Add the message to the statistics. A second call adds nothing."""
    cdef Peer peer = peer_of(receive.context, receive.peer)
    if receive.context.engine.recorder is not None and receive.nbytes:
        receive.context.engine.recorder.note_receive(receive.endpoint, receive.serial, receive.nbytes)
    peer.messages_received += receive.nbytes > 0
    peer.bytes_received += receive.nbytes
    receive.nbytes = 0
    return 0


cdef bytes prefix_of(Receive receive):
    """Return the start of the frame. `unpack_eager` keeps none, so it is made from the result."""
    return dumps(receive.result) if receive.prefix is None else receive.prefix


cdef int put_message_back(Receive receive) except -1:
    """Queue the message that `receive` could not open as unexpected again.

    This happens only when the program learns of the error. Any earlier, a receive that was meant for
    the next message could take this one.
    """
    cdef Engine engine = receive.context.engine
    engine.lock()
    try:
        if receive.context.closed:
            discard(engine, receive.message)
        else:
            add_message(receive.context.unexpected, receive.message)
        receive.message = None
    finally:
        engine.unlock()
    return 0


cdef int redirect(Receive receive) except -1:
    """Copy what has arrived in `out` to a private block, and let the rest go there. Needs the lock."""
    cdef Incoming incoming = receive.incoming
    cdef Cursor out_cursor
    cdef Block block
    if incoming is not None:
        if incoming.error is not None:  # its data does not fit `out`, and already goes to new memory
            return 0
        out_cursor, missing = whole_of(incoming), incoming.remaining
        block = arena.take(clamped(out_cursor.remaining))
        copy = cursor_over(block, block.data, block.size)
        rewind(incoming, out_cursor.remaining)
        try:
            incoming.replace_by_copy(block, block.data)
        finally:
            rewind(incoming, missing)
        receive.out_cursor, receive.copy = out_cursor, copy
    receive.redirected = True
    return 0


cdef Cursor open_into_copy(Receive receive):
    """Like `Receive.open`, for a receive that was redirected before it had opened its message."""
    cdef Block block = arena.take(clamped(receive.message.size - len(receive.prefix)))
    receive.incoming = receive.out_cursor = None
    receive.copy = cursor_over(block, block.data, block.size)
    return receive.copy


cdef int store_copy(Receive receive) except -1:
    """Write the message of a redirected receive to its `out`."""
    cdef Cursor out_cursor = receive.out_cursor
    if out_cursor is None:
        out_cursor = receive.open(receive.prefix)
        receive.has_result = False
    if receive.copy is not None:
        rewind(receive.copy, out_cursor.remaining)
        copy_between(receive.copy, out_cursor)
    if receive.out_cursor is not None:
        receive.incoming.clear()
        receive.incoming.share_parts(out_cursor, None)
    receive.redirected, receive.out_cursor, receive.copy = False, None, None
    return 0
