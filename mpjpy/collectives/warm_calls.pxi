# A blocking collective whose form forms.pxi has recorded: it checks nothing again, and builds nothing.
#
# Its packets are those of any other call. So if a peer is late, or sends something else than last time,
# the call runs its opener after all, and goes on from where it is.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, forms.pxi, handshake.pxi, blocks.pxi


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline WarmCall find_warm(Collectives owner, Form* form):
    warm = owner.warm_calls[form.digest >> 64 - FORM_BITS]
    if warm is None or (<WarmCall>warm).form.digest != form.digest:
        return None
    return None if memcmp(
        (<WarmCall>warm).form.words, form.words, form.length * sizeof(size_t)
    ) else <WarmCall>warm


cdef inline bint may_run_warm(Collectives owner) noexcept:
    """Tell whether nothing is under way or due that a call would have to look at."""
    return (
        owner.idle_call is not None and owner.blocking is None and not owner.tasks
        and has_nothing_due(owner.context)
    )


cdef inline bint start_warm(Call call, WarmCall warm, first, out) except -1:
    """Start the handshake, and tell whether the addresses of the arrays have allowed that."""
    cdef CachedBlock* block
    cdef char* room
    cdef int i
    if first is not out and address_of(first) - address_of(out) + warm.reach < 2 * warm.reach and (
        arrays_overlap(first, out)
    ):
        return False
    call.held.size, call.c.any, call.c.inline_data = 0, False, &call.held.base
    if warm.reduction.element:
        call.vector.values, call.vector.size = (<cnp.ndarray>first).data, warm.inline_size
        call.vector.totals, call.vector.reduction = room_for_block(call, call.vector.size), &warm.reduction
        call.c.inline_data = &call.vector.base
        if warm.largest_safe and bound(
            warm.reduction.type, call.vector.values, warm.input_size
        ) > warm.largest_safe:
            return False
    for i in range(warm.sent):
        block = &warm.blocks[i]
        room = room_for_block(call, block.size)
        memcpy(room, block.description, block.description_size)
        if block.is_whole:
            move_data(block, room, address_of(first) - warm.input_base, False)
        mpj_add_block(&call.held, block.rank, block.size, block.is_whole)
    call.c.number, call.c.signature, call.is_long = call.owner.started + 1, warm.signature, False
    call.start(call.owner.handshake, NULL)
    call.owner.started += 1
    return True


cdef inline void move_data(CachedBlock* block, char* frame, uintptr_t shift, bint unpacks) noexcept:
    cdef char* data = frame + block.description_size
    cdef size_t size = block.size - block.description_size
    cdef char* memory = (<Layout>block.layout).contiguous
    if memory:
        memory = <char*>(<uintptr_t>memory + shift)
        memcpy(memory if unpacks else data, data if unpacks else memory, size)
    elif unpacks:
        (<Layout>block.layout).unpack_from(data, 0, size, shift)
    else:
        (<Layout>block.layout).pack_to(data, 0, size, shift)


cdef inline bint has_come_as_recorded(Call call, WarmCall warm) noexcept:
    """Compare this rank's blocks with the recorded ones, and put them into `call.arrived`."""
    cdef CachedBlock* expected = warm.blocks + warm.sent
    cdef int index, found = 0, count = warm.count - warm.sent
    if call.c.signature == DISAGREED or call.c.any:
        return False
    cdef mpj_block block = next_block(call, call.held.data)
    for index in range(count):
        call.arrived[index].data = NULL
    while count and block.data:
        index = block.source if count > 1 else 0
        if call.arrived[index].data or not is_block(&expected[index], block):
            return False
        call.arrived[index] = block
        found += 1
        block = next_block(call, block.data + block.size)
    return found == count


cdef inline bint is_block(CachedBlock* expected, mpj_block block) noexcept:
    return (
        block.source == expected.rank and block.size == expected.size and block.is_whole == expected.is_whole
        and not memcmp(block.data, expected.description, expected.description_size)
    )


cdef inline object warm_result(Call call, WarmCall warm, first, out):
    """Unpack what the handshake has brought. If the result has long blocks, they are yet to come."""
    cdef int i
    if warm.outcome == A_TOTAL:
        out = new_like(first) if out is None else out
        memmove((<cnp.ndarray>out).data, call.vector.values, call.vector.size)
        return out
    if warm.outcome == A_SHARE:
        out = new_like(warm.share) if out is None else out
        memcpy((<cnp.ndarray>out).data, call.vector.values + warm.share_offset, cnp.PyArray_NBYTES(out))
        return out
    if warm.outcome == A_PREFIX:
        return new_like(first) if out is None else out
    for i in range(warm.count - warm.sent):
        if call.arrived[i].is_whole:
            move_data(
                &warm.blocks[warm.sent + i], call.arrived[i].data, address_of(out) - warm.out_base, True
            )
    return None if warm.outcome == NOTHING else first if warm.outcome == THE_INPUT else out


cdef bint run_warm_schedule(Call call, WarmCall warm, first, out) except -1:
    """Start to move the long blocks or to scan, and tell whether that has ended within a short spin."""
    call.payload, call.prepared, call.is_long = first, out, not warm.reduction.element
    if warm.reduction.element:
        call.c.reduction = warm.reduction
    call.bases[1], call.bases[2] = address_of(first), address_of(out)
    call.start(warm.schedule, warm.operands)
    if not call.spin():
        return False
    call.payload = call.prepared = None
    return True


cdef int open_after_all(Call call, Opener opener, first, second, third, out) except -1:
    """Give a warm call all that `opener` would have, and keep its handshake as far as that has come."""
    cdef mpj_blocks held = call.held
    cdef bint is_any = call.c.any
    call.is_resumed, call.held.data, call.held.capacity = True, NULL, 0
    try:
        return opener(call, first, second, third, out)
    finally:
        free(call.held.data)
        call.is_resumed, call.held, call.c.any = False, held, is_any
