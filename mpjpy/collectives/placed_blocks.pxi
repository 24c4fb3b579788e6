# A gather and a scatter between views of the call's input and its `out`, such as the blocks of a grid.
#
# The caller's opener sets the root, and makes the views. Such calls are recorded like any others.
#
# Uses: call_state.pxi, forms.pxi, handshake.pxi, progress.pxi, blocks.pxi, long_blocks.pxi,
#       joining.pxi, scatter.pxi, gather.pxi


cdef int gather_views(Call call, part, list views) except -1:
    """Only the root has `views`, one for each rank. The call's result means nothing."""
    call.out, call.prepared, call.dest, call.payload = views, prepared_out(call, views), call.root, part
    clear_blocks(call, call.owner.inline_limit)
    add_block(call, part, call.root)
    return open_handshake(call, &call.held.base, send_to_root if views is None else fill_views)


cdef object fill_views(Call call):
    cdef int source
    sort_blocks(call)
    cdef list headers = headers_of(call)
    if not all_fit(headers, call.prepared):
        return join_blocks(call)
    for source, view in enumerate(call.out):
        place_block(call, call.arrived[source], headers[source], view, view_of(view))
    record_outcome(call, THE_OUT)
    if start_long_moves(call):
        call.then = no_result


cdef int scatter_views(Call call, list views, out, Continuation then) except -1:
    """Only the root has `views`. `then` chooses a place for the `share_header`, and calls `take_share`."""
    call.out, call.prepared = out, prepared_out(call, out)
    if views is None:
        clear_blocks(call, 0)
    else:
        add_block_for_each(call, views, -1)
    return open_handshake(call, &call.held.base, then)


cdef ArrayHeader share_header(Call call):
    cdef ArrayHeader header = header_of_block(only_block(call, call.root))
    if header is None:
        raise garbled(call.root)
    return header


cdef object take_share(Call call, prepared):
    call.prepared = prepared
    return scatter_blocks(call)
