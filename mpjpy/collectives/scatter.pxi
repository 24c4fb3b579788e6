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
    agree(call, post)
    return take_share(call, prepared)


cdef ArrayHeader announce_shares(Call call, list arrays):
    """Open a scatter of the root's `arrays`, and return what this rank has to make room for."""
    cdef Post post = open_post(call, 0) if arrays is None else post_to_each(call, arrays, -1, None)
    agree(call, post)
    cdef ArrayHeader header = header_of_parcel(post.only_parcel())
    if header is None:
        raise garbled(call.root)
    return header


cdef object take_share(Call call, object prepared):
    """End a scatter whose opening rounds are over."""
    cdef Post post = <Post>call.post_office
    cdef Parcel parcel = post.only_parcel()
    cdef int step
    taker = None
    for step in range(1, 1 if post.large is None else call.size):
        send_large(call, post, (call.rank + step) % call.size)
        pace(call, 0)
    if not parcel.whole and call.rank == call.root:
        taker = poured(post.frame_for(call.rank), prepared)
    elif not parcel.whole:
        taker = expect(call, call.root, prepared)
    finish_round(call)
    call.settled = True
    return opened(call, parcel, taker, prepared)
