# Each rank sends a parcel to the root, or to all.


cdef object gather(Call call, object part, object root, object axis, object out):
    cdef int dest = checked_root(root, call.size)
    return collect(call, ("root=", dest), part, dest, axis, out if call.rank == dest else None)


cdef object allgather(Call call, object part, object _, object axis, object out):
    return collect(call, (), part, EVERYONE, axis, out)


cdef object collect(Call call, tuple signature, part, int dest, axis, out):
    cdef Post post = new_post(call)
    cdef int along = 0
    prepared = None
    if axis is None:
        prepared = prepare(out)
    else:
        check_joined_out(out)
        part = selection_of(part, "part")
        shape = part.shape
        along = checked_axis(axis, shape, "axis")
        signature += ("axis=", along, joinable(part.dtype), with_length(shape, along, "n"))
    cdef Outgoing frame = encode(part, call.order)
    cdef bint at_risk = frame.remaining > RIDING_BYTES and out is not None and overlap(part, out)
    post.add(frame, dest, RIDING_BYTES, at_risk)
    agree(call, signature, post)
    if dest != EVERYONE and dest != call.rank:
        if post.large is not None:
            call.send(dest, frame, STREAM, call.stamp)
            finish_round(call)
        return None
    return listed(call, post, out, prepared) if axis is None else joined(call, post, along, out)
