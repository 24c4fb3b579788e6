# Reduces a long array with the executor, one slab after another.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, forms.pxi, blocks.pxi, operands.pxi, arrays.pxi

cdef enum:
    SLAB_BYTES = 1 << 23  # reduced at a time, which bounds the memory
    FULL_SLAB_RANKS = 16  # with fewer a slab is shorter, and stays in the cache while it is reduced


cdef struct Stretch:
    Py_ssize_t start, stop


cdef inline Py_ssize_t slab_length(Call call, Array array) noexcept:
    return SLAB_BYTES // FULL_SLAB_RANKS * min(call.size, FULL_SLAB_RANKS) // array.reduction.element


cdef Stretch share_of_elements(Call call, cnp.ndarray array, int rank) noexcept:
    """Return the elements that `rank` gets from a `reduce_scatter`; all of them if it is below 0."""
    cdef Py_ssize_t count = cnp.PyArray_SIZE(array), rows
    if rank < 0 or not count:
        return Stretch(0, count)
    rows = array.shape[0]
    return Stretch(
        share_start(rows, call.size, rank) * (count // rows),
        share_start(rows, call.size, rank + 1) * (count // rows),
    )


async def reduced_in_slabs(Call call, Array array, int dest, cnp.ndarray result):
    """Return this rank's part of the result, or None. `result` is room for it, and may be the input."""
    cdef cnp.ndarray value = array.value, target
    cdef Py_ssize_t count = cnp.PyArray_SIZE(value), start = 0, length = slab_length(call, array)
    cdef Schedule schedule = schedule_for(call.owner, algorithm_for(dest), dest)
    cdef list temporaries = [None, None]
    cdef mpj_operand* operands
    if dest == EACH_A_SHARE:  # the fewer slabs, the more data is finished on the rank that gets it
        length = SLAB_BYTES // array.reduction.element
    if gets_nothing(call):
        result = None
    elif result is None:
        result = new_like(own_share(call, value) if dest == EACH_A_SHARE else value)
    if call.size == 1 and result is not None:
        cnp.PyArray_CopyInto(result, value)
        return result
    target = result
    if result is not None and array.is_converted:
        target = scratch(BYTE_DTYPE, cnp.PyArray_SIZE(result) * array.reduction.element + 1)
    call.c.reduction, call.is_long = array.reduction, array.wire_bytes() >= LONG_SCHEDULE
    call.bases[1], call.bases[2] = <uintptr_t>array.wire_data() if count else 0, address_of(target)
    while start < count:
        operands = operands_for(call, schedule)
        place_slab(call, schedule, operands, array, Stretch(start, min(start + length, count)), temporaries)
        call.start(schedule, operands)
        await call
        start += length
    call.c.reduction.element = 1
    if target is not result:
        convert(result, target.data, True)
    return result


cdef inline Algorithm algorithm_for(int dest) noexcept:
    if dest >= EVERYONE:
        return ALLREDUCE if dest == EVERYONE else REDUCE
    return REDUCE_SCATTER if dest == EACH_A_SHARE else SCAN if dest == EACH_A_PREFIX else EXSCAN


cdef int place_slab(
    Call call, Schedule schedule, mpj_operand* operands, Array array, Stretch slab, list temporaries
) except -1:
    """Turn each operand's name into memory, as buffers.py defines it.

    The input is relative to the run's base 1, and the result to base 2.
    """
    cdef Py_ssize_t element = array.reduction.element, first
    cdef uint64_t length = slab.stop - slab.start
    cdef OperandName name
    cdef Stretch part, share
    cdef uintptr_t start
    cdef int i, base
    for i in range(schedule.operand_count):
        name = schedule.names[i]
        share = share_of_elements(call, array.value, name.rank)
        part.start = max(slab.start + <Py_ssize_t>(length * name.low // name.parts), share.start)
        part.stop = min(slab.start + <Py_ssize_t>(length * name.high // name.parts), share.stop)
        if part.start >= part.stop:
            operands[i].binding = MPJ_ABSENT
            continue
        if name.buffer == INPUT:
            base, start, first = 1, 0, 0
        elif name.buffer == RESULT:
            base, start, first = 2, 0, share.start
        else:
            if temporaries[name.buffer - RESULT - 1] is None:
                temporaries[name.buffer - RESULT - 1] = arena.take(length * element)
            base, first = 0, slab.start
            start = <uintptr_t>(<Block>temporaries[name.buffer - RESULT - 1]).data
        start += (part.start - first) * element
        set_bytes(&operands[i], <char*>start, (part.stop - part.start) * element)
        operands[i].only.base = base
    return 0
