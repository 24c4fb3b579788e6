# Reductions whose op is a function of whole payloads, which may differ in type and shape.
#
# Uses: call_state.pxi, handshake.pxi, bcast.pxi, operators.pxi, operands.pxi, in_turn.pxi, trees.pxi,
#       containers.pxi


cdef int open_payloads(Call call, given, Operator op, out) except -1:
    tree_for_out(call, out, out)  # a bad `out` is refused before any rank computes
    call.payload = functions.copied(given, call.context.pickle), op
    call.more = f"op={op.name} on whole payloads"
    return open_handshake(call, NULL, payloads_result)


cdef object payloads_result(Call call):
    call.coroutine = reduce_payloads(call, *call.payload, call.out)


async def reduce_payloads(Call call, value, Operator op, out):
    cdef bint pickle = call.context.pickle
    apply = partial(functions.applied_to_payloads, op.function, pickle, call.dest == EACH_AN_EXCLUSIVE_PREFIX)
    if op.is_mpi4pys and call.dest >= EACH_A_SHARE:
        _, value = await combine_and_pass_on(
            call, apply, value, rank_order.binomial_tree(call.rank, call.size)
        )
        value = await broadcast(call, value, 0)
    else:
        value = await values_in_turn(call, apply, value)
    call.settled = True
    if gets_nothing(call):
        return None
    if call.dest == EACH_A_SHARE:
        value = functions.share_of(value, call.rank, call.size)
    if out is None:
        return value
    cdef Tree tree = tree_for_out(call, value, out)
    if tree is None:
        value = deliver(functions.for_an_array(value), tensors.viewed(out), pickle)
        return tensors.written(value, out)
    check_out(tree)
    return stored(tree)


cdef Tree tree_for_out(Call call, result, out):
    """Pair the leaves of `result` with their places in `out`. Return None unless both are containers."""
    if is_container(result) and is_container(out):
        return tree_of(call, result, None, out)
    prepare(tensors.viewed(out))
    return None
