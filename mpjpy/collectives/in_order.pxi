# Reductions by a function of the program's, which one rank after another applies.
#
# 1. A rank combines its value with that of each of its sources, and sends the outcome to its dest.
#    rank_order.py names those. A short value of a rank without sources goes inline with the handshake.
# 2. In a second handshake all learn whether the function has raised anywhere. The last rank's result
#    goes with that as a block, to those who get it.
#
# The function runs only once for each pair of values, so all ranks get the same result whatever it does.
#
# Uses: call_state.pxi, schedules.pxi, forms.pxi, handshake.pxi, blocks.pxi, long_blocks.pxi,
#       operators.pxi, operands.pxi

cdef enum:
    SENDER_FAILED = 1  # the code of a message from a rank on whose way the function has raised


@cython.final
@cython.internal
cdef class OrderedReduction:
    """This rank's part of such a reduction. `paths` is None, or names the leaves that `value` lists.

    `frame` is the value as the call's opener has encoded it, if it is too long for the handshake.
    """

    cdef Operator op
    cdef object value, failure
    cdef Outgoing frame
    cdef list paths
    cdef tuple sources
    cdef int dest, last
    cdef bint has_sent, has_failed

    cdef int fail(self, error, bint is_of_result) except -1:
        if is_of_result and self.op.takes_payloads:
            error.add_note("That payload is what op returned.")
        self.has_failed, self.failure = True, error
        return 0


cdef OrderedReduction new_ordered(Call call, Operator op, value):
    cdef OrderedReduction ordered = OrderedReduction.__new__(OrderedReduction)
    cdef bint is_tree = op.is_mpi4pys and call.dest >= EACH_A_SHARE
    ordered.op, ordered.value, ordered.last = op, value, 0 if is_tree else call.size - 1
    ordered.sources, ordered.dest = (rank_order.binomial_tree if is_tree else rank_order.chain)(
        call.rank, call.size
    )
    stop_recording(call)
    call.held.size = 0
    return ordered


cdef int open_ordered(Call call, Operator op, given, Continuation then) except -1:
    """Start the handshake, and keep the OrderedReduction as the call's `data`."""
    cdef OrderedReduction ordered = new_ordered(call, op, given)
    cdef bint sends_now = not ordered.sources and ordered.dest >= 0
    call.data = ordered
    if sends_now:
        ordered.frame = add_if_short(call, given, ordered.dest)
        ordered.has_sent = ordered.frame is None
        if op.takes_payloads and call.dest == EACH_A_PREFIX:
            ordered.value = own_payload(call, ordered.frame)
    elif op.takes_payloads:
        ordered.value = copied(call, given)
    return open_handshake(call, &call.held.base, then)


async def result_in_order(Call call, OrderedReduction ordered):
    """Return this rank's result, or None."""
    cdef mpj_block block
    cdef Outgoing frame
    cdef int source, dest = EVERYONE if call.dest == EACH_A_SHARE else call.dest
    cdef bint is_sent = dest >= EVERYONE and dest != ordered.last
    theirs = None
    for source in ordered.sources:
        block = block_from(call, source)
        if not block.data:
            start_messages(call, [], [(source, None)])
            await call
            ordered.has_failed |= call.c.progress[0].code == SENDER_FAILED
        try:
            theirs = decoded(call, block) if block.data else (<Receive>call.receivers[0]).value()
            if not ordered.has_failed:
                pair = (theirs, ordered.value) if source < call.rank else (ordered.value, theirs)
                ordered.value = applied(call, ordered, pair[0], pair[1])
        except Exception as error:
            ordered.fail(error, False)
    if ordered.dest >= 0 and not ordered.has_sent:
        start_messages(call, [(ordered.dest, frame_to_pass_on(call, ordered))], [])
        call.c.code = SENDER_FAILED * ordered.has_failed
        await call
        call.c.code = 0

    frame = offer_result(call, ordered, dest, is_sent)
    call.c.any = ordered.failure is not None
    start_inline(call, call.owner.handshake, FOLLOW_UP, &call.held.base)
    await call
    if call.c.any:
        await raise_failure(call, ordered)
    if is_sent and (dest == EVERYONE or dest == call.rank):
        block = only_block(call, ordered.last)
        if call.rank != ordered.last and not block.is_whole:
            expect_block(call, block, None)
    if call.long_blocks is not None or call.receivers is not None:
        start_long_blocks(call, schedule_for(
            call.owner, BCAST if dest == EVERYONE else GATHER, ordered.last if dest == EVERYONE else dest
        ))
        await call
    call.settled = True
    if gets_nothing(call):
        return None
    if not is_sent:
        return theirs if dest == EACH_AN_EXCLUSIVE_PREFIX else ordered.value
    if call.rank != ordered.last:
        return value_of(call, only_block(call, ordered.last), None)
    return own_payload(call, frame) if ordered.op.takes_payloads else ordered.value


async def raise_failure(Call call, OrderedReduction ordered):
    failure, ordered.failure = ordered.failure, None
    accounts = await explain(call, call.name + f", whose op raised {failure!r}" * (failure is not None))
    raise failure or signatures.disagreement(accounts)


cdef object applied(Call call, OrderedReduction ordered, lower, higher):
    cdef Operator op = ordered.op
    if ordered.paths is not None:
        return functions.applied_to_each(op.function, ordered.paths, lower, higher)
    if not op.takes_payloads:
        return functions.applied(op.function, lower, higher)
    # The program's function may change its arguments, and `lower` is the result of an exscan.
    cdef bint keeps_lower = call.dest == EACH_AN_EXCLUSIVE_PREFIX and not op.is_mpi4pys
    result = op.function(copied(call, lower) if keeps_lower else lower, higher)
    if is_numpys(result) or is_numpys(lower) or is_numpys(higher):
        result = functions.in_type_of_operands(result, lower, higher)
    return without_tensor(result)


cdef inline bint is_numpys(value) noexcept:
    return type(value) is cnp.ndarray or isinstance(value, cnp.generic)


cdef inline object without_tensor(payload):
    if "torch" in sys.modules and tensors.is_tensor(payload):
        return tensors.view_of(payload, "the array to reduce")
    return payload


cdef Outgoing frame_to_pass_on(Call call, OrderedReduction ordered):
    if not ordered.has_failed:
        try:
            return encoded(call, ordered.value) if ordered.frame is None else ordered.frame
        except Exception as error:
            ordered.fail(error, True)
    return encoded(call, None)


cdef Outgoing offer_result(Call call, OrderedReduction ordered, int dest, bint is_sent):
    """Make the result a block if it goes to other ranks, and return its frame if that is long.

    A result that stays here becomes what another rank would receive, unless mpi4py would return it as it is.
    """
    cdef Outgoing frame = None
    start_blocks(call)
    call.receivers = None
    if ordered.has_failed or not (call.rank == ordered.last if dest >= EVERYONE else dest == EACH_A_PREFIX):
        return None
    try:
        if is_sent:
            add_block(call, ordered.value, dest)
            if call.long_blocks is not None and dest == EVERYONE and ordered.op.takes_payloads:
                frame = long_frame(call, ordered.value, dest).duplicate()
        elif ordered.sources and ordered.op.takes_payloads and not ordered.op.is_mpi4pys:
            ordered.value = copied(call, ordered.value)
    except Exception as error:
        ordered.fail(error, True)
        start_blocks(call)
    return frame


# This rank's one block, which is also its means to copy a payload.

cdef inline void start_blocks(Call call) noexcept:
    clear_blocks(call, call.owner.inline_limit)
    call.long_blocks, call.copies_blocks = None, not (call.is_blocking or call.begun)


cdef inline Outgoing encoded(Call call, payload):
    return encode(payload, call.order, False, False, call.context.pickle)


cdef Outgoing long_frame(Call call, payload, int dest):
    found = call.long_blocks[dest]
    found = (<Layout>found).owner if type(found) is Layout else found
    return found if type(found) is Outgoing else encoded(call, payload)


cdef Outgoing add_if_short(Call call, payload, int dest):
    """Make `payload` the only block and return None, or else return its frame."""
    start_blocks(call)
    add_block(call, payload, dest)
    if call.long_blocks is None:
        return None
    cdef Outgoing frame = long_frame(call, payload, dest)
    start_blocks(call)
    return frame


cdef object own_payload(Call call, Outgoing frame):
    """Return the payload of `frame`, or else of the first block, as another rank would receive it."""
    if frame is None:
        return decoded(call, mpj_block_at(call.held.data))
    frame = frame.duplicate()
    cdef Incoming incoming = assignment(frame, None)
    copy_between(frame, incoming)
    return incoming.result()


cdef object copied(Call call, payload):
    payload = own_payload(call, add_if_short(call, payload, call.rank))
    call.held.size = 0
    return payload


# One number or array of each rank, and a ufunc.

async def reduce_in_order(Call call, OrderedReduction ordered, bint is_scalar):
    given, out = call.payload, call.out
    value = await result_in_order(call, ordered)
    if gets_nothing(call):
        return None
    if call.dest == EACH_A_SHARE:
        value = own_share(call, value)
    elif value is not given and out is None and not is_scalar and type(value) is cnp.ndarray and (
        cnp.PyArray_ISCARRAY(value)
    ):
        return value
    return written(call, functions.in_form_of(given, is_scalar, value, out))
