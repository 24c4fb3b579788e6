# `scatter`. The root has a block for each rank.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, progress.pxi, blocks.pxi,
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
