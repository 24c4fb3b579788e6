# The root sends a parcel to each rank.


cdef object scatter(Call call, object parts, object root, object axis, object out):
    cdef Post post
    call.root = checked_root(root, call.size)
    prepared = prepare(out)
    if call.rank != call.root:
        post = open_post(call, 0)
    elif axis is None:
        post = post_to_each(call, one_each(parts, call.size), -1, out)
    else:
        whole = selection_of(parts, "parts")
        post = post_to_each(call, whole, checked_axis(axis, whole, "axis"), out)
    post.go_round(call)
    cdef Parcel parcel = post.arrived[call.root]
    if parcel.whole and post.large is None:
        call.settled = True
        return decode(parcel.data, parcel.size, prepared, call.rank, call.root)
    try:
        return unwrap(call, post, [prepared] * call.size)[call.root]
    except Error as error:
        if call.settled:
            error.payload = error.payload[call.root]
        raise
