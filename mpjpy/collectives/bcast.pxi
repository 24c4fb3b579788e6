# `bcast`. A short payload goes inline with the handshake, and a long one then goes down a tree.
#
# Uses: call_state.pxi, schedules.pxi, forms.pxi, progress.pxi, blocks.pxi, long_blocks.pxi,
#       mpi_collectives.pxi


cdef int bcast(Call call, object payload, object root, object _, object out) except -1:
    call.root = checked_root(root, call.size)
    call.prepared = prepared_out(call, out)
    if call.rank == call.root and out is not payload and (
        isinstance(payload, INDEXED) if out is None else not call.is_blocking
    ):
        payload = assign(payload, None, call.context.pickle)
    clear_blocks(call, call.owner.inline_limit)
    call.payload, call.out = payload, None
    if call.rank == call.root:
        add_block(call, payload, EVERYONE)
    call.out = out
    if call.rank != call.root:
        return open_movement(call, spread_block, "Bcast", ..., out)
    return open_movement(call, spread_block, "Bcast", payload if out is None or out is payload else None, ...)


cdef object spread_block(Call call):
    cdef mpj_block block = only_block(call, call.root)
    cdef Continuation then = broadcast_result
    if call.rank == call.root:
        record_outcome(call, THE_INPUT if call.out is None or call.out is call.payload else UNKNOWN)
    elif place_in_out(call, block):
        then = filled_out
    elif not block.is_whole:
        expect_block(call, block, call.prepared)
    if block.is_whole:
        return then(call)
    start_long_blocks(call, schedule_for(call.owner, BCAST, call.root))
    call.then = then


cdef object broadcast_result(Call call):
    call.settled = True
    if call.rank == call.root:
        return deliver(call.payload, call.out, call.context.pickle)
    return value_of(call, only_block(call, call.root), call.prepared)
