# Moves the data of long blocks after the handshake, and turns blocks into values.
#
# `call.long_blocks` has what this rank sends, by rank: a Layout, or an Outgoing frame. `call.receivers`
# has where each block goes, by source: a Layout in `out` or over room for a frame's bytes, or a Receive
# that decodes it. Either may also have a Stream, whose types the ranks have agreed on.
#
# Uses: call_state.pxi, schedules.pxi, forms.pxi, blocks.pxi


cdef inline int add_receiver(Call call, int source, receiver) except -1:
    if call.receivers is None:
        call.receivers, call.streams = {}, []
    call.receivers[source] = receiver
    return 0


cdef inline int place_block(Call call, mpj_block block, ArrayHeader header, owner, View view) except -1:
    """Unpack a short array into a `view` that its header suits, or have a long one go there."""
    if call.recording is not None:
        record_block(call, block, header, view, False)
    if block.is_whole:
        return header.move(view, block.data + FRAME_BYTES + header.size, True)
    return add_receiver(call, block.source, header.layout_of(owner, view))


cdef bint place_in_out(Call call, mpj_block block) except -1:
    """Like `place_block`, for the only block of a call. Tell whether it is an array that suits `out`."""
    cdef ArrayHeader header = header_of_block(block) if type(call.prepared) is cnp.ndarray else None
    if header is None or not header.suits(view_of(call.prepared)):
        return False
    place_block(call, block, header, call.prepared, view_of(call.prepared))
    record_outcome(call, THE_OUT)
    return True


cdef int expect_block(Call call, mpj_block block, prepared) except -1:
    """Have a long block go into the prepared `out`."""
    cdef uint64_t size
    cdef Block room
    if block.size == LENGTH_OF_A_FRAME:
        size = get_uint(block.data, LENGTH_OF_A_FRAME, False)
        if not FRAME_BYTES < size <= LONGEST_AS_BYTES:
            raise garbled(block.source)
        room = arena.take(size)
        return add_receiver(call, block.source, layout_of_bytes(room, room.data, size))
    cdef Receive receive = new_receive(call, block.source, prepared)
    receive.prefix = block.data[:block.size]
    return add_receiver(call, block.source, receive)


cdef Receive new_receive(Call call, int source, prepared):
    cdef Receive receive = Receive.__new__(Receive)
    receive.context, receive.peer, receive.tag = call.context, source, call.tag
    receive.out, receive.pickle, receive.prefix = prepared, call.context.pickle, b""
    return receive


cdef int start_long_blocks(Call call, Schedule schedule) except -1:
    cdef mpj_operand* operand = operands_for(call, schedule)
    cdef OperandName* name
    cdef int i
    for i in range(schedule.operand_count):
        name = &schedule.names[i]
        sends = name.buffer == OUTGOING
        found = call.long_blocks if sends else call.receivers
        found = None if found is None else (<dict>found).get(name.rank)
        if found is None:
            operand[i].binding = MPJ_ABSENT
        elif type(found) is Layout:
            set_layout(&operand[i], <Layout>found)
        elif type(found) is Stream:
            operand[i] = (<Stream>found).c
        elif sends:
            set_frame(call, &operand[i], found, (<Outgoing>found).has_objects)
        else:
            set_receive(call, &operand[i], found, name.buffer == RELAYED)
    if call.recording is not None:
        record_schedule(call.recording, schedule)
    call.is_long = True
    return call.start(schedule, operand)


cdef int set_frame(Call call, mpj_operand* operand, Outgoing frame, bint with_description) except -1:
    cdef Part description = frame.parts[0]
    frame.skip(description.size)
    cdef Stream stream = stream_of(frame, True)
    if with_description:
        stream.c.description, stream.c.description_size = description.constant, description.size
    call.streams = call.streams or []
    call.streams.append(stream)
    operand[0] = stream.c
    return 0


cdef int set_receive(Call call, mpj_operand* operand, Receive receive, bint is_relayed) except -1:
    """A rank that sends a block on reads it back, which `out` allows only if it is a plain array."""
    if is_relayed and type(receive.out) is not cnp.ndarray:
        receive.out = None
    if not receive.prefix and receive.peer == call.rank:
        receive.prefix = (call.long_blocks.get(call.rank) or call.long_blocks[EVERYONE]).description
    operand.binding = MPJ_UNBOUND
    operand.alternative = NULL
    return open_receive(call, operand, receive, is_relayed) if receive.prefix else 0


cdef int open_receive(Call call, mpj_operand* operand, Receive receive, bint is_relayed) except -1:
    cdef Cursor cursor = receive.open(receive.prefix)
    cdef Stream stream = stream_of(cursor, True)
    if stream.c.size != cursor.remaining:  # it is past a limit, and is dropped
        if is_relayed:
            raise receive.incoming.error
        stream = dropped_stream(cursor.remaining)
    call.streams.append(stream)
    operand[0] = stream.c
    return 0


cdef const mpj_operand* bind_operand(Call call, int step, bytes description) except NULL:
    """Open the receive of a block whose description has come only now, and keep that for relaying."""
    cdef int number = call.c.steps[step].target
    cdef mpj_operand* operand = &call.operands[number]
    cdef OperandName name = call.schedule.names[number]
    if operand.binding != MPJ_UNBOUND:
        raise garbled(call.c.steps[step].channel.peer)
    cdef Receive receive = call.receivers[name.rank]
    receive.prefix = description
    open_receive(call, operand, receive, name.buffer == RELAYED)
    operand.description, operand.description_size = description, len(description)
    return operand


cdef object filled_out(Call call):
    call.settled = True
    return call.prepared


cdef object value_of(Call call, mpj_block block, prepared):
    """Return the payload of a block, in the prepared `out`. A long one has arrived by now."""
    if block.is_whole:
        return decoded(call, block, prepared)
    cdef Layout whole
    if block.size == LENGTH_OF_A_FRAME:
        whole = call.receivers.pop(block.source)
        block.data, block.size = whole.contiguous, whole.nbytes
        return decoded(call, block, prepared)
    cdef Receive receive = call.receivers[block.source]
    if receive.out is prepared:
        return receive.value()
    cdef Outgoing frame = receive.incoming.relayed(receive.prefix)
    cdef Incoming incoming = assignment(frame, prepared)
    copy_between(frame, incoming)
    return incoming.result((call.rank, block.source, -1))


cdef int start_messages(Call call, list sends, list receives) except -1:
    """Start to send each (dest, frame), and to receive each (source, prepared out) into `receivers`."""
    cdef Schedule schedule = schedule_with(
        call.owner, tuple([dest for dest, _ in sends]), tuple([source for source, _ in receives])
    )
    cdef mpj_operand* operands = operands_for(call, schedule)
    cdef int i
    call.receivers, call.streams, call.is_long = {}, [], True
    for i, (_, frame) in enumerate(sends):
        set_frame(call, &operands[i], frame, True)
    for i, (source, prepared) in enumerate(receives):
        call.receivers[i] = new_receive(call, source, prepared)
        operands[len(sends) + i].binding, operands[len(sends) + i].alternative = MPJ_UNBOUND, NULL
    return call.start(schedule, operands)
