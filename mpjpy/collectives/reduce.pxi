# The five reductions, which differ in who gets the result; and their way for one number or array.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, forms.pxi, handshake.pxi, progress.pxi, blocks.pxi,
#       operators.pxi, operands.pxi, means.pxi, numbers.pxi, arrays.pxi, slabs.pxi, scan.pxi, in_order.pxi,
#       totals.pxi, leaves.pxi, batches.pxi, containers.pxi, payloads.pxi


cdef int allreduce(Call call, object array, object op, object _, object out) except -1:
    return open_reduction(call, array, op, EVERYONE, out)


cdef int reduce(Call call, object array, object op, object root, object out) except -1:
    cdef int dest = checked_root(root, call.size)
    return open_reduction(call, array, op, dest, out if dest == call.rank else None)


cdef int reduce_scatter(Call call, object array, object op, object _, object out) except -1:
    return open_reduction(call, array, op, EACH_A_SHARE, out)


cdef int scan(Call call, object array, object op, object _, object out) except -1:
    return open_reduction(call, array, op, EACH_A_PREFIX, out)


cdef int exscan(Call call, object array, object op, object _, object out) except -1:
    return open_reduction(call, array, op, EACH_AN_EXCLUSIVE_PREFIX, out)


cdef int open_reduction(Call call, item, name, int dest, out) except -1:
    cdef Operator op = operator_for(name, item)
    call.dest, call.root, call.out, call.tensors = dest, max(dest, -1), out, None
    if op.takes_payloads:
        return open_payloads(call, item, op, out)
    if is_container(item):
        return open_container(call, item, op, out)
    if out is not None and type(out) is not cnp.ndarray and "torch" in sys.modules:
        call.tensors, call.out = out, tensors.viewed(out)
    prepared_out(call, call.out)
    call.payload = given = operand_of(call, item)
    dtype, op = number_type(given), suited_to(given, op)
    call.op = op.name
    if dtype is not None:
        return open_number(call, number_for(given, dtype, op, call.rank))
    call.form = given
    if op.has_loop and not depends_on_order(call, op, dtype_of(given).kind):
        return open_array(call, given, op, is_scalar(item))
    return open_ordered(call, op, given, scalar_in_order if is_scalar(item) else array_in_order)


cdef object scalar_in_order(Call call):
    call.coroutine = reduce_in_order(call, call.data, True)


cdef object array_in_order(Call call):
    call.coroutine = reduce_in_order(call, call.data, False)


# Numbers

cdef inline int open_number(Call call, Number number) except -1:
    number.count = ranks_in_result(call)
    if number.op.has_loop:
        return open_handshake(call, hooks_of(call, number), number_result)
    return open_ordered(call, number.op, call.payload, array_in_order if number.is_array else scalar_in_order)


cdef object number_result(Call call):
    cdef Number number = <Number>call.data
    if number.has_clashed():
        call.coroutine = raise_disagreement(call, number.clash(call, ""))
    elif depends_on_order(call, number.op, KINDS[class_of(number.total)]):
        ordered = new_ordered(call, number.op, call.payload)
        call.coroutine = reduce_in_order(call, ordered, not number.is_array)
    elif call.dest < EVERYONE:
        call.coroutine = scan_number(call, number)
    else:
        return finished_number(call, number, number.total, number.overflows(number.total))


async def scan_number(Call call, Number number):
    cdef bint overflows = False
    value = await scanned(call, number)
    if 0 < number.dtype < FLOAT16:
        overflows = await on_any_rank(call, value is not None and number.overflows(value))
    return finished_number(call, number, value, overflows)


cdef inline object finished_number(Call call, Number number, value, bint overflows):
    call.settled = True
    if overflows:
        raise overflow_error(number.op, DTYPES[number.dtype])
    return None if gets_nothing(call) else written(call, deliver(number.finished(value, call.out), call.out))


# Arrays

cdef inline int open_array(Call call, cnp.ndarray given, Operator op, bint is_scalar) except -1:
    if cnp.PyArray_NBYTES(given) > SLAB_BYTES // FULL_SLAB_RANKS and would_need_a_copy(call, given, op):
        return open_strided_array(call, given, op)
    cdef Array array = array_for(given, op, call, True)
    array.is_scalar, array.count = is_scalar, ranks_in_result(call)
    if array.sums_integers:
        call.c.any = cnp.PyArray_ITEMSIZE(given) == 8 and is_too_large_for_doubles(given, call.size)
    else:
        call.c.any = array.may_overflow and array.bound > array.largest_safe(call.size)
    return open_handshake(call, inline_if_small(call, array, call.dest), array_result)


cdef object array_result(Call call):
    cdef Array array = <Array>call.data
    cdef bint is_scalar = array.is_scalar
    if array.sums_integers and call.c.any:
        call.data = array = array_for(call.payload, array.op, call)
        array.is_scalar, array.count = is_scalar, ranks_in_result(call)
    elif call.c.inline_data == &call.vector.base:
        array.vector = call.vector
    array.is_in_doubt = array.may_overflow and call.c.any
    if call.recording is not None and not array.is_in_doubt:
        record_reduction(call, array)
    if array.is_inline and not array.is_in_doubt:
        return finished_array(call, array, own_inline_total(call, array, call.dest, call.out))
    call.coroutine = reduce_array(call, array)


cdef int record_reduction(Call call, Array array) except -1:
    """Keep a short reduction for later calls if the executor's total is its result."""
    cdef WarmCall warm = <WarmCall>call.recording
    cdef cnp.ndarray part = own_share(call, array.value) if call.dest == EACH_A_SHARE else array.value
    cdef list temporaries = [None, None]
    if array.value is not call.payload or array.reduction.function or array.op.averages or (
        warm.input_size > call.owner.inline_limit
        or call.out is not None and not array.can_fill(call.out, part)
    ):
        return 0
    warm.reduction = array.reduction
    warm.largest_safe = array.largest_safe(call.size) if array.may_overflow else 0
    if call.dest < EACH_A_SHARE:
        warm.use_schedule(schedule_for(call.owner, algorithm_for(call.dest), call.dest))
        place_slab(call, warm.schedule, warm.operands, array, share_of_elements(call, part, -1), temporaries)
        warm.keeps.append(temporaries)
        record_outcome(call, NOTHING if gets_nothing(call) else A_PREFIX)
        return 0
    warm.inline_size = warm.input_size
    if call.dest == EACH_A_SHARE:
        warm.share = new_like(part)
        warm.share_offset = share_of_elements(call, array.value, call.rank).start * array.reduction.element
    record_outcome(call, NOTHING if gets_nothing(call) else A_TOTAL if warm.share is None else A_SHARE)
    return 0


async def reduce_array(Call call, Array array):
    total = await reduced(call, array, call.dest, call.out)
    if array.is_in_doubt:
        wrapped = await wrapped_in(call, array, call.dest, total)
        if await on_any_rank(call, wrapped.any()):
            call.settled = True
            raise overflow_error(array.op, array.dtype)
    return finished_array(call, array, total)


cdef inline object finished_array(Call call, Array array, total):
    call.settled = True
    return None if total is None else written(call, array.result(total, call.out))


cdef bint would_need_a_copy(Call call, cnp.ndarray given, Operator op) except -1:
    """Tell whether a long array or its `out` is strided or swapped, and may be packed slab by slab."""
    out = call.out
    if call.dest == EACH_A_SHARE or op.located or op.logical or kind_of(dtype_of(given)) not in b"iufc":
        return False
    if op.averages and kind_of(dtype_of(given)) in b"iu":
        return False
    if out is None:
        return not cnp.PyArray_ISCARRAY_RO(given)
    return is_like(out, given) and not (cnp.PyArray_ISCARRAY_RO(given) and cnp.PyArray_ISCARRAY(out))


cdef int open_strided_array(Call call, cnp.ndarray given, Operator op) except -1:
    """The other ranks cannot tell this from a contiguous array, since its slabs are the same."""
    cdef Leaf leaf = Leaf.__new__(Leaf)
    cdef list batches = []
    leaf.given = given
    join_batch(batches, leaf, op, call)
    (<Batch>batches[0]).get_ready(False)
    call.data = batches[0]
    return open_handshake(call, NULL, strided_result)


cdef object strided_result(Call call):
    cdef Batch batch = <Batch>call.data
    cdef Array array
    if not (batch.array.may_overflow and call.c.any):
        call.coroutine = stream_array(call, batch, batch.leaves[0])
        return None
    array = array_for(call.payload, batch.array.op, call)
    array.count, array.is_in_doubt = batch.array.count, True
    call.coroutine = reduce_array(call, array)


async def stream_array(Call call, Batch batch, Leaf leaf):
    cdef Cursor target = Cursor.__new__(Cursor)
    if not gets_nothing(call):
        leaf.value = np.empty(leaf.given.shape, batch.dtype) if call.out is None else call.out
        protect_inputs([leaf])
        add_native(target, leaf.value)
    await stream_batch(batch, target)
    call.settled = True
    return written(call, leaf.value)
