# Reductions whose op is a function of whole payloads, which may differ in type and shape.
#
# Uses: call_state.pxi, operators.pxi, operands.pxi, in_order.pxi, trees.pxi, containers.pxi


cdef int open_payloads(Call call, given, Operator op, out) except -1:
    if out is not None:
        tree_for_out(call, out, out)  # a bad `out` is refused before any rank computes
    call.more = f"op={op.name} on whole payloads"
    return open_ordered(call, op, without_tensor(given), payloads_result)


cdef object payloads_result(Call call):
    if call.out is None and call.dest != EACH_A_SHARE:
        call.coroutine = result_in_order(call, call.data)
    else:
        call.coroutine = reduce_payloads(call, call.data, call.out)


async def reduce_payloads(Call call, OrderedReduction ordered, out):
    value = await result_in_order(call, ordered)
    if gets_nothing(call):
        return None
    if call.dest == EACH_A_SHARE:
        value = functions.share_of(value, call.rank, call.size)
    if out is None:
        return value
    cdef Tree tree = tree_for_out(call, value, out)
    if tree is None:
        value = deliver(functions.for_an_array(value), tensors.viewed(out), call.context.pickle)
        return tensors.written(value, out)
    check_out(tree)
    return stored(tree)


cdef Tree tree_for_out(Call call, result, out):
    """Pair the leaves of `result` with their places in `out`. Return None unless both are containers."""
    if is_container(result) and is_container(out):
        return tree_of(call, result, None, out)
    prepare(tensors.viewed(out))
    return None
