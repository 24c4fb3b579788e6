# Each rank sends a parcel to the root, or to all.


cdef object gather(Call call, object part, object root, object axis, object out):
    call.root = checked_root(root, call.size)
    return collect(call, part, call.root, axis, out if call.rank == call.root else None)


cdef object allgather(Call call, object part, object _, object axis, object out):
    return collect(call, part, EVERYONE, axis, out)


cdef object collect(Call call, part, int dest, axis, out):
    cdef Post post = open_post(call, call.seating.riding)
    prepared = None
    if axis is None:
        prepared = prepare(out)
    else:
        check_joined_out(out)
        call.form = part = selection_of(part, "part")
        call.axis = checked_axis(axis, part, "axis")
    post.add(part, dest)
    post.protect(part, out)
    post.is_for_all = dest == EVERYONE
    post.go_round(call, dest == EVERYONE or dest == call.rank)
    if dest != EVERYONE and dest != call.rank:
        send_large(call, post, dest)
        finish_round(call)
        return None
    return listed(call, post, out, prepared) if axis is None else joined(call, post, call.axis, out)
