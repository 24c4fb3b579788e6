# Payloads from one rank to another, or to all.
#
# Each goes inline with the handshake as a *block*, by way of the ranks between its two ends. A short
# block has its whole frame. A long one has only an array's header, so that its receiver knows what
# fits before any data lands. long_blocks.pxi then moves the rest.
#
# A long frame without arrays is all description, which the executor would copy into one packet. So it
# goes as plain bytes, and its block has only their number.
#
# Uses: views.pxi, call_state.pxi, forms.pxi, handshake.pxi

cdef enum:
    EVERYONE = -1
    LENGTH_OF_A_FRAME = 4  # bytes, and less than any frame or header
    LONGEST_AS_BYTES = 1 << 30
    # Besides true and false, for `copies_blocks`:
    UNDECIDED = -1
    UNLESS_IN_PLACE = -2  # joining.pxi decides after the handshake

cdef Element ONE_BYTE = plain_element(1)


cdef inline void clear_blocks(Call call, size_t limit) noexcept:
    """Start anew, with blocks that are whole up to `limit` bytes."""
    call.held.size, call.block_limit = 0, min(limit, LONGEST_PACKET // 2)
    call.copies_blocks = UNDECIDED if call.is_blocking else True


cdef inline char* room_for_block(Call call, size_t size) except NULL:
    cdef char* label = mpj_blocks_room(&call.held, MPJ_LABEL_BYTES + size)
    if not label:
        raise MemoryError()
    return label + MPJ_LABEL_BYTES


cdef bint copies_blocks(Call call) except -1:
    """Tell whether long blocks must be copied, since their memory may change before they are sent."""
    if call.copies_blocks == UNDECIDED:
        call.copies_blocks = call.out is not None and overlap(call.payload, call.out)
    return call.copies_blocks > 0


cdef Layout layout_of_bytes(owner, char* data, Py_ssize_t size):
    cdef Py_ssize_t stride = 1
    return make_layout(owner, data, 1, &size, &stride, ONE_BYTE, -1, None)


cdef inline int add_long_block(Call call, int dest, data) except -1:
    if call.long_blocks is None:
        call.long_blocks = {}
    call.long_blocks[dest] = data
    return 0


cdef int add_block(Call call, payload, int dest) except -1:
    cdef size_t size
    cdef char* room
    if type(payload) is cnp.ndarray:
        if is_plain(payload) and add_view(call, payload, view_of(payload), dest):
            return 0
    stop_recording(call)
    if type(payload) is not cnp.ndarray:
        size = write_plain(
            room_for_block(call, PLAIN_FRAME_BYTES), payload, call.order, False, call.context.pickle
        )
        if 0 < size <= call.block_limit:
            mpj_add_block(&call.held, dest, size, True)
            return 0
    cdef Outgoing frame = encode(payload, call.order, False, False, call.context.pickle)
    cdef bint is_whole = frame.remaining <= call.block_limit
    if not is_whole and frame.has_objects and frame.remaining == frame.parts[0].size <= LONGEST_AS_BYTES:
        put_uint(room_for_block(call, LENGTH_OF_A_FRAME), frame.remaining, LENGTH_OF_A_FRAME, False)
        add_long_block(call, dest, layout_of_bytes(frame, <char*>frame.parts[0].constant, frame.remaining))
        mpj_add_block(&call.held, dest, LENGTH_OF_A_FRAME, False)
        return 0
    size = frame.remaining if is_whole else 0 if frame.has_objects else frame.parts[0].size
    room = room_for_block(call, size)
    if is_whole:
        frame.pack_to(room, size)
    else:
        memcpy(room, frame.parts[0].constant, size)
        if copies_blocks(call):
            frame.detach()
        add_long_block(call, dest, frame)
    mpj_add_block(&call.held, dest, size, is_whole)
    return 0


cdef inline bint add_view(Call call, owner, View view, int dest) except -1:
    """Add an array of numbers without the encoder, and tell whether that was possible."""
    if not cnp.PyTypeNum_ISNUMBER((<cnp.dtype>view.dtype).type_num):
        return False
    cdef ArrayHeader header = header_for(view, call.order, False)
    cdef bint is_whole = header.nbytes <= call.block_limit
    if not is_whole and (header.nbytes > LONGEST_PACKET // 2 or copies_blocks(call)):
        return False
    cdef size_t size = FRAME_BYTES + header.size + header.nbytes * is_whole
    cdef char* frame = room_for_block(call, size)
    write_frame(frame, Frame(header.big, False, False, header.size + header.nbytes))
    memcpy(frame + FRAME_BYTES, PyBytes_AS_STRING(header.encoded or header.to_bytes()), header.size)
    if is_whole:
        header.move(view, frame + FRAME_BYTES + header.size, False)
    else:
        add_long_block(call, dest, header.layout_of(owner, view))
    mpj_add_block(&call.held, dest, size, is_whole)
    if call.recording is not None:
        record_block(call, mpj_block(frame, size, call.rank, dest, is_whole), header, view, True)
    return True


cdef int add_block_for_each(Call call, whole, int axis) except -1:
    """Add for each rank its item of `whole`, or its share along `axis`."""
    cdef Py_ssize_t shape[MAX_AXES]
    cdef int dest = 0
    clear_blocks(call, max(2 * call.owner.inline_limit // call.size, <size_t>256))
    call.payload = whole
    if type(whole) is cnp.ndarray:
        while dest < call.size and add_view(call, whole, share_of(whole, axis, call.size, dest, shape), dest):
            dest += 1
    if dest < call.size:
        if axis >= 0:
            parts = cut(whole, axis, shares(whole.shape[axis], call.size))
        else:
            parts = rows_of(whole) if type(whole) is cnp.ndarray else whole
        for dest in range(dest, call.size):
            add_block(call, parts[dest], dest)
    return 0


cdef inline object one_each(parts, int size):
    if not is_plain(parts) and type(parts) is not list and type(parts) is not tuple:
        parts = foreign.as_sequence(parts)
    if type(parts) is cnp.ndarray and not (<cnp.ndarray>parts).ndim:
        raise foreign.not_one_each(parts)
    if len(parts) != size:
        raise ValueError(f"parts has {len(parts)} items, but there are {size} ranks")
    return parts


# After the handshake.

cdef inline mpj_block next_block(Call call, char* label) noexcept:
    """Return the first block for this rank from `label` on. With none, its `data` is NULL."""
    cdef mpj_block block
    while label < call.held.data + call.held.size:
        block = mpj_block_at(label)
        if block.dest == call.rank or block.dest == EVERYONE:
            return block
        label = block.data + block.size
    return mpj_block(NULL, 0, 0, 0, False)


cdef inline mpj_block only_block(Call call, int source) except *:
    cdef mpj_block block = next_block(call, call.held.data)
    if not block.data or block.source != source:
        raise garbled(source)
    return block


cdef mpj_block block_from(Call call, int source) noexcept:
    """With no such block for this rank, the `data` of the result is NULL."""
    cdef mpj_block block = next_block(call, call.held.data)
    while block.data and block.source != source:
        block = next_block(call, block.data + block.size)
    return block


cdef inline object decoded(Call call, mpj_block block, prepared=None):
    """Return the payload of a whole block."""
    return decode_whole(block.data, block.size, prepared, call.rank, block.source, call.context.pickle)


cdef int sort_blocks(Call call) except -1:
    """Put the block from each rank into `call.arrived`."""
    cdef mpj_block block = next_block(call, call.held.data)
    cdef int source
    for source in range(call.size):
        call.arrived[source].data = NULL
    while block.data:
        call.arrived[block.source] = block
        block = next_block(call, block.data + block.size)
    for source in range(call.size):
        if not call.arrived[source].data:
            raise garbled(source)
    return 0


cdef object values_by_source(Call call):
    cdef mpj_block block = next_block(call, call.held.data)
    cdef dict values = {}
    while block.data:
        values[block.source] = decoded(call, block)
        block = next_block(call, block.data + block.size)
    return values


cdef inline ArrayHeader header_of_block(mpj_block block):
    """Return the header of its array, or None if it is not a single array."""
    cdef ArrayHeader header = header_in(block.data, block.size)
    cdef Frame frame
    if header is not None:
        read_frame(block.data, block.size, &frame)
        if header.size + header.nbytes != frame.body or (
            block.size != FRAME_BYTES + header.size + header.nbytes * block.is_whole
        ):
            raise garbled(block.source)
    return header
