# `alltoall` and `redistribute`. Each rank has a block for each.
#
# Uses: views.pxi, call_state.pxi, handshake.pxi, progress.pxi, blocks.pxi, mpi_collectives.pxi, joining.pxi


cdef int alltoall(Call call, object parts, object _, object __, object out) except -1:
    call.out, call.prepared, call.dest = out, prepared_out(call, out), EACH_ITS_OWN
    add_block_for_each(call, one_each(parts, call.size), -1)
    return open_movement(call, join_blocks, "Alltoall", parts, out)


cdef int redistribute(Call call, object array, object split_axis, object concat_axis, object out) except -1:
    call.form = selection_of(array, "array")
    call.split_axis = checked_axis(split_axis, call.form, "split_axis")
    call.axis = checked_axis(concat_axis, call.form, "concat_axis")
    if call.split_axis == call.axis:
        raise ValueError(f"split_axis and concat_axis must differ, but both are {call.axis}")
    call.out, call.prepared, call.dest = out, prepared_out(call, out), EACH_ITS_OWN
    check_joined_out(call)
    add_block_for_each(call, call.form, call.split_axis)
    return open_handshake(call, &call.held.base, join_blocks)
