# `scatter`. The root has a block for each rank.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, handshake.pxi, progress.pxi, blocks.pxi,
#       long_blocks.pxi, mpi_collectives.pxi


cdef int scatter(Call call, object parts, object root, object axis, object out) except -1:
    call.root = checked_root(root, call.size)
    call.out, call.prepared = out, prepared_out(call, out)
    if call.rank != call.root:
        clear_blocks(call, 0)
    elif axis is None:
        add_block_for_each(call, one_each(parts, call.size), -1)
    else:
        whole = selection_of(parts, "parts")
        add_block_for_each(call, whole, checked_axis(axis, whole, "axis"))
    sent = ... if call.rank != call.root else parts if axis is None else None
    return open_movement(call, scatter_blocks, "Scatter", sent, out)


cdef object scatter_blocks(Call call):
    cdef mpj_block block = only_block(call, call.root)
    cdef Continuation then = scatter_result
    if place_in_out(call, block):
        then = filled_out
    elif not block.is_whole:
        expect_block(call, block, call.prepared)
    if block.is_whole and call.long_blocks is None:
        return then(call)
    start_long_blocks(call, schedule_for(call.owner, SCATTER, call.root))
    call.then = then


cdef object scatter_result(Call call):
    call.settled = True
    return value_of(call, only_block(call, call.root), call.prepared)


cdef ArrayHeader announce_shares(Call call, list arrays):
    """Open a blocking scatter of the root's `arrays`. Return what this rank has to make room for."""
    if arrays is None:
        clear_blocks(call, 0)
    else:
        add_block_for_each(call, arrays, -1)
    open_handshake(call, &call.held.base, no_result)
    wait_for_result(call)
    cdef ArrayHeader header = header_of_block(only_block(call, call.root))
    if header is None:
        raise garbled(call.root)
    return header


cdef object take_share(Call call, object prepared):
    """End the scatter that `announce_shares` has opened."""
    call.prepared = prepared
    result = scatter_blocks(call)
    return wait_for_result(call) if call.then else result
