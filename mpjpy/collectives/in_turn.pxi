# Reductions by a function of the program's, which one rank after another applies.
#
# Uses: call_state.pxi, handshake.pxi, long_blocks.pxi, bcast.pxi, operators.pxi, operands.pxi

cdef enum:
    GIVER_FAILED = 1  # the code of a message from a rank on whose way the function has raised


async def values_in_turn(Call call, apply, given):
    """Return this rank's result, from left to right, since the function may not be associative."""
    before, value = await combine_and_pass_on(call, apply, given, rank_order.chain(call.rank, call.size))
    if call.dest >= EACH_A_SHARE:
        return await broadcast(call, value, call.size - 1)
    return before if call.dest == EACH_AN_EXCLUSIVE_PREFIX else value


async def combine_and_pass_on(Call call, apply, value, tuple peers):
    """Combine `value` with that of each source in rank order, and send it to the dest, if there is one.

    Return what came last, and what was sent. An error is raised on all ranks, once none waits.
    """
    cdef bint has_failed = False
    theirs = failure = None
    for source in peers[0]:
        start_messages(call, [], [(source, None)])
        await call
        has_failed |= call.c.progress[0].code == GIVER_FAILED
        try:
            theirs = (<Receive>call.receivers[0]).value()
            if not has_failed:
                value = apply(theirs, value) if source < call.rank else apply(value, theirs)
        except Exception as error:
            has_failed, failure = True, error
    for dest in peers[1]:
        frame = encode(None if has_failed else value, call.order, False, False, call.context.pickle)
        start_messages(call, [(dest, frame)], [])
        call.c.code = GIVER_FAILED * has_failed
        await call
        call.c.code = 0
    if await on_any_rank(call, failure is not None):
        accounts = await explain(call, call.name + f", whose op raised {failure!r}" * (failure is not None))
        raise failure or signatures.disagreement(accounts)
    return theirs, value


async def reduce_in_turn(Call call, Operator op, given, bint is_scalar):
    """Apply a ufunc to one number or array of each rank."""
    out = call.out
    value = await values_in_turn(call, partial(functions.applied, op.function), given)
    call.settled = True
    if gets_nothing(call):
        return None
    if call.dest == EACH_A_SHARE:
        value = own_share(call, value)
    return functions.in_form_of(given, is_scalar, value, out)
