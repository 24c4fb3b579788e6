# Moves the rows of several arrays to other ranks, all or nothing.
#
# 1. The handshake compares the arrays' types, and tells each rank how many rows will come from whom.
# 2. Each rank allocates its results. A rank that cannot will drop what comes.
# 3. The rows of all arrays go in one message for each rank. It needs no description, since the types agree.
# 4. All ranks learn whether any has failed, so that none takes a row as delivered that another has dropped.
#
# Uses: views.pxi, call_state.pxi, handshake.pxi, progress.pxi, blocks.pxi, long_blocks.pxi, sparse.pxi

cdef enum:
    COUNT_BYTES = 8  # a rank's note has the count of its rows, and then a byte that is 1 for big-endian


cdef list exchange_rows(Call call, list arrays, dict rows, Py_ssize_t room):
    """Send other ranks their `rows`, which are checked indexes. The call's signature must cover the types.

    Return new arrays that start with `room` rows for the caller to fill, and have the rest by sender.
    """
    cdef char note[COUNT_BYTES + 1]
    cdef dict notes = {}
    cdef bint big = HOST_BIG if call.order == AS_STORED else call.order
    cdef list types = [wire_type(dtype_of(array)) for array in arrays]
    cdef Stream stream
    note[COUNT_BYTES] = big
    for dest, indexes in rows.items():
        put_uint(note, len(indexes), COUNT_BYTES, False)
        notes[dest] = note[:COUNT_BYTES + 1]
        stream = stream_of_rows(arrays, types, 0, len(indexes), indexes, big)
        if stream.c.size > MESSAGE_LIMIT:
            check_message_size(stream.c.size)
        add_long_block(call, dest, stream)
    notes = deliver_bytes(call, notes)

    results = shortage = None
    try:
        results = expect_rows(call, arrays, types, notes, room)
    except MemoryError as error:
        shortage = error
        drop_rows(call, arrays, types, notes)
    start_with_neighbors(call)
    wait_for(call)

    call.c.any = shortage is not None
    start_inline(call, call.owner.handshake, FOLLOW_UP, NULL)
    wait_for(call)
    if not call.c.any:
        return results
    own = call.rank if shortage else call.size, str(shortage)
    rank, reason = run_coroutine(call, folded(call, own, min))
    call.settled = True
    raise LimitError(f"rank {rank} has no memory for its rows, so none have moved: {reason}") from shortage


cdef Py_ssize_t count_in(bytes note, int source) except -1:
    if len(note) != COUNT_BYTES + 1 or get_uint(note, COUNT_BYTES, False) >> 48:
        raise garbled(source)
    return clamped(get_uint(note, COUNT_BYTES, False))


cdef list expect_rows(Call call, list arrays, list types, dict notes, Py_ssize_t start):
    """Allocate the results, and have the rows of each source go there, from row `start` on."""
    cdef uint64_t total = start
    cdef Py_ssize_t count
    cdef list sources = sorted(notes)
    for source in sources:
        total += count_in(notes[source], source)
    cdef list results = [new_rows(array, clamped(total)) for array in arrays]
    for source in sources:
        count, big = count_in(notes[source], source), (<bytes>notes[source])[COUNT_BYTES] != 0
        add_receiver(call, source, stream_of_rows(results, types, start, count, None, big))
        start += count
    return results


cdef int drop_rows(Call call, list arrays, list types, dict notes) except -1:
    cdef uint64_t row_bytes = 0
    for array, element in zip(arrays, types):
        row_bytes += element.itemsize * math.prod(array.shape[1:])
    call.receivers = None
    for source, note in notes.items():
        add_receiver(call, source, dropped_stream(row_bytes * count_in(note, source)))
    return 0


cdef Stream stream_of_rows(list arrays, list types, Py_ssize_t start, Py_ssize_t count, indexes, bint big):
    """Return `count` rows of each array: those from `start` on, or else those of `indexes`."""
    cdef Py_ssize_t shape[MAX_AXES]
    cdef Cursor cursor = Cursor.__new__(Cursor)
    cdef Layout layout
    cdef View view
    cdef Py_ssize_t number
    for number, array in enumerate(arrays):
        view = part_at(array, 0, start, count, shape)
        layout = make_layout(
            array, view.data, view.ndim, view.shape, view.strides,
            (<WireType>types[number]).element(<object>view.dtype, big), -(indexes is None), indexes,
        )
        if layout.nbytes:
            cursor.add_layout(layout)
    return stream_of(cursor, False)
