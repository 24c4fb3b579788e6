# The total of one array after its handshake, and whether its integers have wrapped.
#
# Uses: views.pxi, call_state.pxi, handshake.pxi, blocks.pxi, operands.pxi, arrays.pxi, slabs.pxi


cdef inline mpj_inline* inline_if_small(Call call, Array array, int dest) except? NULL:
    """Return the inline data of the handshake for a lone array, if it has any."""
    cdef size_t size = array.wire_bytes()
    call.data = array
    if dest < EACH_A_SHARE or size > call.owner.inline_limit:
        return NULL
    call.held.size = 0
    if call.is_resumed:  # the handshake goes on with the call's own vector
        array.is_inline = True
        return NULL
    array.go_inline(room_for_block(call, size))
    return &array.vector.base


cdef inline object own_inline_total(Call call, Array array, int dest, out):
    """Return this rank's part of a result that the handshake has brought; or None."""
    if gets_nothing(call):
        return None
    if dest == EACH_A_SHARE:
        return cnp.PyArray_NewCopy(own_share(call, array.inline_total()), cnp.NPY_CORDER)
    return array.inline_total_in(out if array.can_fill(out, array.value) else new_like(array.value))


async def reduced(Call call, Array array, int dest, out):
    """Return this rank's part of the result, in the dtype of the array's value; or None."""
    if array.is_inline:
        return own_inline_total(call, array, dest, out)
    if not array.can_fill(out, own_share(call, array.value) if dest == EACH_A_SHARE else array.value):
        out = array.value if array.is_private and dest != EACH_A_SHARE and not array.is_in_doubt else None
    return await reduced_in_slabs(call, array, dest, out)


async def wrapped_in(Call call, Array array, int dest, cnp.ndarray value):
    """Tell for each of this rank's results whether it has wrapped, and is far from its estimate."""
    cdef Array floats = array_for(estimates(array.value), array.op, call)
    start_inline(call, call.owner.handshake, FOLLOW_UP, inline_if_small(call, floats, dest))
    await call
    estimate = await reduced(call, floats, dest, None)
    return np.False_ if estimate is None else has_wrapped(value, estimate)
