# A small payload rides in the opening rounds. A large one then goes down a tree.


cdef object bcast(Call call, object payload, object root, object _, object out):
    call.root = checked_root(root, call.size)
    value = spread(call, payload, call.root, out)
    if call.rank == call.root and out is None and isinstance(payload, INDEXED):
        return assign(payload, None, call.context.pickle)
    return value


cdef object spread(Call call, payload, int root, out):
    cdef Post post = open_post(call, call.seating.riding)
    prepared, taker = prepare(out), None
    if call.rank == root:
        post.add(payload, EVERYONE)
    agree(call, post)
    cdef Parcel parcel = post.only_parcel()
    if not parcel.whole:
        taker = spread_large(call, [root], post.frame_for(EVERYONE), [prepared], False)[0]
    call.settled = True
    if call.rank == root:
        return deliver(payload, out, call.context.pickle)
    return opened(call, parcel, taker, prepared)
