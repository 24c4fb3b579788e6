# The root sends a parcel to each rank.


cdef object scatter(Call call, object parts, object root, object axis, object out):
    cdef int origin = checked_root(root, call.size), along
    cdef Post post
    cdef list outs = [None] * call.size
    outs[origin] = prepare(out)
    if call.rank != origin:
        post = new_post(call)
    elif axis is None:
        post = post_to_each(call, one_each(parts, call.size), out)
    else:
        whole = selection_of(parts, "parts")
        shape = whole.shape
        along = checked_axis(axis, shape, "axis")
        post = post_to_each(call, cut(whole, along, shares(shape[along], call.size)), out)
    agree(call, ("root=", origin), post)
    try:
        return unwrap(call, post, post.by_source(call.size), outs)[origin]
    except Error as error:
        if call.settled:
            error.payload = error.payload[origin]
        raise
