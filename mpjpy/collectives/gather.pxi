# `gather` and `allgather`. Each rank has one block, for the root or for all.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, forms.pxi, handshake.pxi, progress.pxi, blocks.pxi,
#       long_blocks.pxi, mpi_collectives.pxi, joining.pxi


cdef int gather(Call call, object part, object root, object axis, object out) except -1:
    call.root = checked_root(root, call.size)
    return collect(call, part, call.root, axis, out if call.rank == call.root else None)


cdef int allgather(Call call, object part, object _, object axis, object out) except -1:
    return collect(call, part, EVERYONE, axis, out)


cdef inline int collect(Call call, part, int dest, axis, out) except -1:
    call.out, call.prepared, call.dest = out, prepared_out(call, out), dest
    if axis is not None:
        check_joined_out(call)
        call.form = part = selection_of(part, "part")
        call.axis = checked_axis(axis, part, "axis")
    clear_blocks(call, call.owner.inline_limit)
    call.payload = part
    if call.is_blocking and type(part) is cnp.ndarray and type(out) is cnp.ndarray and (
        cnp.PyTypeNum_ISNUMBER(cnp.PyArray_TYPE(part)) and arrays_overlap(part, out)
    ):
        call.copies_blocks = UNLESS_IN_PLACE
        stop_recording(call)
    add_block(call, part, dest)
    if dest not in (EVERYONE, call.rank):
        return open_movement(call, send_to_root, "Gather", part, ...)
    return open_movement(call, join_blocks, "Allgather" if dest == EVERYONE else "Gather", part, out)


cdef object send_to_root(Call call):
    record_outcome(call, NOTHING)
    if call.long_blocks is not None:
        start_long_blocks(call, schedule_for(call.owner, GATHER, call.root))
        call.then = no_result
