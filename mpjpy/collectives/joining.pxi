# Makes one result of a block from each rank: a list, or a concatenation.
#
# Blocks land in `out` directly only if all are known to fit, so a mismatch leaves it untouched.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, forms.pxi, blocks.pxi, long_blocks.pxi

cdef enum:
    EACH_ITS_OWN = -2  # the `dest` of an alltoall


cdef object join_blocks(Call call):
    sort_blocks(call)
    cdef bint overlaps = call.long_blocks is not None and call.copies_blocks == UNLESS_IN_PLACE
    cdef bint stays = overlaps and lies_in_place(call, call.payload, call.out)
    if overlaps and not stays:
        copy_own_part(call)
    if fill_at_once(call, call.out, call.axis):
        if stays:
            del call.receivers[call.rank]
        record_outcome(call, THE_OUT)
        if start_long_moves(call):
            call.prepared, call.then = call.out, filled_out
        return call.out
    if stays:
        copy_own_part(call)
    stop_recording(call)
    if call.out is None and call.axis < 0 and not expect_blocks(call, None):
        return values_of(call, None)
    call.coroutine = listed(call) if call.axis < 0 else joined(call)


cdef bint lies_in_place(Call call, cnp.ndarray part, cnp.ndarray out) except -1:
    """Tell whether this rank's part already is where it belongs in `out`, as with MPI_IN_PLACE."""
    cdef Py_ssize_t shape[MAX_AXES]
    cdef int axis = call.axis, source
    cdef Py_ssize_t start = call.rank if axis < 0 else 0, length = 1 if axis < 0 else part.shape[axis]
    cdef ArrayHeader header
    for source in range(0 if axis < 0 else call.rank):
        header = header_of_block(call.arrived[source])
        if header is None or header.ndim <= axis:
            return False
        start += header.extents[axis]
    return out.ndim > max(axis, 0) and 0 <= start <= out.shape[max(axis, 0)] - length and (
        is_same_view(part_at(out, axis, start, length, shape), view_of(part))
    )


cdef int copy_own_part(Call call) except -1:
    """Have this rank's long block sent from a copy, since other blocks may land on it."""
    block = call.long_blocks[call.dest]
    if type(block) is Outgoing:
        return (<Outgoing>block).detach()
    copy = cnp.PyArray_NewCopy(call.payload, cnp.NPY_KEEPORDER)
    call.long_blocks[call.dest] = header_of_block(call.arrived[call.rank]).layout_of(copy, view_of(copy))
    return 0


cdef bint start_long_moves(Call call) except -1:
    """Start the schedule for the long blocks, and tell whether this rank has any to move."""
    if call.long_blocks is None and call.receivers is None:
        return False
    cdef Algorithm algorithm = ALLGATHER if call.dest == EVERYONE else ALLTOALL if call.dest < 0 else GATHER
    start_long_blocks(call, schedule_for(call.owner, algorithm, call.dest))
    return True


cdef bint expect_blocks(Call call, outs) except -1:
    """Have each long block go into its prepared `out`. Tell whether this rank has any to move."""
    cdef int source
    for source in range(call.size):
        if not call.arrived[source].is_whole:
            expect_block(call, call.arrived[source], None if outs is None else outs[source])
    return call.long_blocks is not None or call.receivers is not None


cdef list values_of(Call call, outs):
    """Return the value from each rank, once all have arrived. The payload of an error has them all."""
    cdef list values = [None] * call.size
    cdef int source
    call.settled, failure = True, None
    for source in range(call.size):
        try:
            values[source] = value_of(call, call.arrived[source], None if outs is None else outs[source])
        except Error as error:
            values[source] = error.payload
            failure = failure or error
    if failure is not None:
        failure.payload = values
        raise failure
    return values


async def received(Call call, outs):
    """Move the long blocks, and return the value from each rank, in its prepared `out`."""
    if expect_blocks(call, outs):
        start_long_moves(call)
        await call
    return values_of(call, outs)


cdef list headers_of(Call call):
    """Return the header of each block's array, or None for one that is not a single array."""
    cdef mpj_block block
    return [header_of_block(block) for block in call.arrived[:call.size]]


cdef bint fill_at_once(Call call, out, int axis) except -1:
    """Tell whether the blocks are arrays that fill the rows of `out`, or its `axis`, exactly.

    If so, unpack the short ones, and have the long ones go there.
    """
    cdef Py_ssize_t shape[MAX_AXES]
    cdef Py_ssize_t start, length = 1
    cdef ArrayHeader header = None
    cdef mpj_block* block
    cdef int source, writes
    if type(out) is not cnp.ndarray or (<cnp.ndarray>out).ndim <= max(axis, 0):
        return False
    for writes in range(2):
        start = 0
        for source in range(call.size):
            block = &call.arrived[source]
            if header is None or not has_same_header(block, call.arrived + (source or call.size) - 1, header):
                header = header_of_block(block[0])
            if header is None or header.ndim <= axis:
                return False
            if axis >= 0:
                length = header.extents[axis]
            view = part_at(out, axis, start, length, shape)
            if writes:
                place_block(call, block[0], header, out, view)
            elif not header.suits(view):
                return False
            start += length
        if start != (<cnp.ndarray>out).shape[max(axis, 0)]:
            return False
    return True


cdef inline bint has_same_header(mpj_block* block, mpj_block* other, ArrayHeader header) noexcept:
    """`header` is that of `other`."""
    return block.size == other.size and block.is_whole == other.is_whole and (
        not memcmp(block.data, other.data, FRAME_BYTES + header.size)
    )


cdef bint all_fit(list headers, outs) except -1:
    cdef Py_ssize_t i
    if type(outs) is not list and type(outs) is not tuple or len(outs) != len(headers):
        return False
    for i in range(len(headers)):
        if headers[i] is None or not fits(headers[i], outs[i]):
            return False
    return True


cdef inline bint adds_parts(outs) except -1:
    for out in outs:
        if type(out) is not cnp.ndarray and foreign.has_sums(out):
            return True
    return False


async def listed(Call call):
    """Return the list of what each rank sent; or `out`, if that is an array with a row for each."""
    out, prepared = call.out, call.prepared
    if out is None:
        return await received(call, None)
    stacked = out if type(out) is cnp.ndarray else None if type(out) is list else foreign.stacked(out)
    cdef bint is_array = type(stacked) is cnp.ndarray and (<cnp.ndarray>stacked).ndim
    items = rows_of(stacked) if is_array else out if stacked is None else stacked
    if stacked is not None:
        prepared = items if is_array else prepare(items)
    # What is relayed is read back from `out`, so its items must not overwrite each other.
    if all_fit(headers_of(call), prepared) and not adds_parts(items) and not (
        call.dest == EVERYONE and stacked is None and call.size > 2 and share_memory(tuple(prepared))
    ):
        values = await received(call, prepared)
    else:
        values = await received(call, None)
        if is_array and (<cnp.ndarray>stacked).ndim == 1:
            values = [np.asarray(one) if isinstance(one, np.ScalarType) else one for one in values]
        values = assign(values, items, call.context.pickle)
    if stacked is None:
        return values
    return foreign.stored(stacked, out) if stacked is not out else out


async def joined(Call call):
    """Return what each rank sent, as `np.concatenate` joins it."""
    cdef int axis = call.axis
    out = call.out
    cdef list headers = headers_of(call), lengths = []
    cdef ArrayHeader header, first = headers[0]
    cdef Py_ssize_t total = 0
    check_joinable(headers, call.rank, axis)
    for header in headers:
        if header is None or first is None or (
            header.wire_type.digest != first.wire_type.digest
        ):  # texts of several widths, or structs with strings or data
            whole = concatenated(await received(call, None), axis)
            is_structs = whole.dtype.hasobject and whole.dtype.names is not None
            return deliver(whole.view(Records) if is_structs else whole, out, call.context.pickle)
        lengths.append(header.extents[axis])
        total += header.extents[axis]
    target = out if out is None or type(out) is cnp.ndarray else foreign.host_target(out)
    if target is not None and has_length(target, first.ndim, axis, total):
        parts = cut(target, axis, lengths)
        parts = parts if type(target) is cnp.ndarray else prepare(parts)
        if all_fit(headers, parts):
            await received(call, parts)
            return out
    whole = np.empty(with_length(first.shape, axis, total), first.wire_type.dtype)
    if not fill_at_once(call, whole, axis):
        raise garbled(call.rank)
    if start_long_moves(call):
        await call
    call.settled = True
    return deliver(whole, out)


cdef int check_joinable(list headers, int rank, int axis) except -1:
    """The signatures have agreed on the other extents, so only a faulty rank has others."""
    cdef ArrayHeader header, own = headers[rank]
    cdef int source, i
    for source in range(0 if own is None else len(headers)):
        header = headers[source]
        if header is None:
            continue
        if header.ndim != own.ndim:
            raise garbled(source)
        for i in range(own.ndim):
            if i != axis and header.extents[i] != own.extents[i]:
                raise garbled(source)
    return 0


cdef object concatenated(list parts, int axis):
    try:
        return np.concatenate(parts, axis)
    except (TypeError, ValueError) as error:
        raise CollectiveMismatchError(f"the ranks' parts do not join: {error}") from None


cdef inline bint has_length(target, int ndim, int axis, Py_ssize_t length) except -1:
    if type(target) is cnp.ndarray:
        return (<cnp.ndarray>target).ndim == ndim and (<cnp.ndarray>target).shape[axis] == length
    return len(target.shape) == ndim and target.shape[axis] == length


cdef inline int check_joined_out(Call call) except -1:
    if call.prepared is not call.out:
        foreign.host_target(call.out)
    return 0
