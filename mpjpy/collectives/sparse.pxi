# `exchange`, in which no rank knows who will send to it.
#
# Each payload's block reaches its rank with the handshake, in log P rounds. A short payload is whole by
# then, and a long one follows in one message. Hoefler, Siebert and Lumsdaine call this problem dynamic
# sparse data exchange ("Scalable communication protocols for dynamic sparse data exchange", PPoPP 2010).
#
# Uses: call_state.pxi, schedules.pxi, handshake.pxi, progress.pxi, blocks.pxi, long_blocks.pxi

cdef enum:
    SPARE_DISTANCES = 64


cdef int exchange(Call call, object payloads, object _, object __, object ___) except -1:
    if type(payloads) is not dict:
        if not isinstance(payloads, Mapping):
            raise TypeError(f"payloads must map ranks to payloads, but is a {type(payloads).__name__}")
    cdef list items = list(payloads.items())
    clear_blocks(call, max(call.owner.inline_limit // max(len(items), 1), <size_t>256))
    for dest, payload in items:
        if not isinstance(dest, (int, np.integer)) or not (0 <= dest < call.size or dest == PROC_NULL):
            advice = constant_advice(dest, "PROC_NULL")
            raise ValueError(f"payloads names {dest!r}; expected ranks from 0 to {call.size - 1}{advice}")
        if dest != PROC_NULL:
            add_block(call, payload, dest)
    return open_handshake(call, &call.held.base, move_long_payloads)


cdef object move_long_payloads(Call call):
    cdef mpj_block block = next_block(call, call.held.data)
    cdef list sources = []
    while block.data:
        call.arrived[block.source] = block
        sources.append(block.source)
        if not block.is_whole:
            expect_block(call, block, None)
        block = next_block(call, block.data + block.size)
    sources.sort()
    call.data = sources
    if call.long_blocks is None and call.receivers is None:
        return payloads_by_source(call)
    start_with_neighbors(call)
    call.then = payloads_by_source


cdef object payloads_by_source(Call call):
    """The payload of an error has them all."""
    cdef dict values = {}
    call.settled, failure = True, None
    for source in <list>call.data:
        try:
            values[source] = value_of(call, call.arrived[<int>source], None)
        except Error as error:
            values[source] = error.payload
            failure = failure or error
    if failure is not None:
        failure.payload = values
        raise failure
    return values


cdef int start_with_neighbors(Call call) except -1:
    """Move the long blocks. One schedule serves all recent partners, whose absent steps are skipped."""
    cdef Collectives owner = call.owner
    cdef set needed = set()
    cdef int peer
    for peer in call.long_blocks or ():
        needed.add((peer + call.size - call.rank) % call.size)
    for peer in call.receivers or ():
        needed.add((call.rank + call.size - peer) % call.size)
    needed.discard(0)
    is_kept = owner.sparse is not None and len(owner.distances) <= 2 * len(needed) + SPARE_DISTANCES
    if not (is_kept and needed <= owner.distances):
        needed = needed | owner.distances if is_kept else needed
        owner.sparse, owner.distances = owner.compile(pairwise.with_neighbors(owner.topology, needed)), needed
    return start_long_blocks(call, owner.sparse)


cdef dict deliver_bytes(Call call, dict notes):
    """Take the handshake of a blocking call, with bytes for some ranks. Return those for this rank."""
    clear_blocks(call, 0)
    for dest, note in notes.items():
        memcpy(room_for_block(call, len(note)), <const char*>note, len(note))
        mpj_add_block(&call.held, dest, len(note), True)
    open_handshake(call, &call.held.base, bytes_by_source)
    return wait_for_result(call)


cdef object bytes_by_source(Call call):
    cdef mpj_block block = next_block(call, call.held.data)
    cdef dict notes = {}
    while block.data:
        notes[block.source] = block.data[:block.size]
        block = next_block(call, block.data + block.size)
    return notes
