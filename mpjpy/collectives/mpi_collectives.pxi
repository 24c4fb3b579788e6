# Hands a blocking collective on long dense arrays to MPI's own, if mpi_collectives.py says so.
#
# 1. A rank whose arrays suit MPI makes a proposal, and says so in the handshake.
# 2. If any rank has, all vote in a second handshake, with the signatures of their proposals.
# 3. If those are equal, MPI's collective follows. It cannot be cancelled, and would wait for ever for a
#    rank that is missing. So a rank that has voted for it makes the call, and only then raises the
#    exception of a signal handler. No bytecode runs in between, since Python would run the handlers there.
#
# Uses: views.pxi, call_state.pxi, forms.pxi, handshake.pxi, progress.pxi

cdef Py_ssize_t LEAST_BYTES_FOR_MPI = mpi_collectives.LEAST_BYTES


cdef inline int open_movement(Call call, Continuation then, str method, sent, target) except -1:
    """Open the handshake of a collective that only moves blocks. `...` stands for no array."""
    if call.owner.private is not None and call.is_blocking:
        call.otherwise, then = then, after_proposals
        if is_long_array(sent) or is_long_array(target):
            call.data = proposal_for(call, method, sent, target)
            call.c.any = call.data is not None
    return open_handshake(call, &call.held.base, then)


cdef inline bint is_long_array(value) noexcept:
    return type(value) is cnp.ndarray and cnp.PyArray_NBYTES(value) >= LEAST_BYTES_FOR_MPI


cdef tuple proposal_for(Call call, str method, sent, target):
    """MPI's call has no timeout, may spin on a shared core, and refuses arrays that overlap."""
    cdef list forms = [], arguments = []
    if call.deadline >= 0 or call.axis >= 0 or call.context.engine.oversubscribed:
        return None
    for array in sent, target:
        if array is not ... and not (
            type(array) is cnp.ndarray and cnp.PyArray_IS_C_CONTIGUOUS(array)
            and <size_t>cnp.PyArray_NBYTES(array) <= LONGEST_PACKET // 2 and not has_metadata(dtype_of(array))
        ):
            return None
        forms.append(None if array is ... else (dtype_of(array), array.shape))
        if array is not ... or method != "Bcast":
            arguments.append(None if array is ... else (array, call.owner.private.byte))
    found = call.owner.find_tuning(method, *forms)
    if found is None or found[1].is_decided and not found[1].uses_mpi:
        return None
    if sent is not ... and target is not ... and arrays_overlap(sent, target):
        return None
    return (*found, method, arguments + [call.root] * (call.root >= 0))


cdef object after_proposals(Call call):
    if not call.c.any:
        return call.otherwise(call)
    stop_recording(call)
    private, interrupts = call.owner.private, []
    signature, tuning, method, arguments = call.data or (DISAGREED, None, None, None)
    cdef bint uses_mpi = tuning is not None and tuning.uses_mpi
    make = private.maker(call.context.connect(0)[1]) if uses_mpi and private.mpi is None else None
    cdef bint has_agreed = vote(call, signature, interrupts)
    if has_agreed and make is not None:
        make_communicator(call, private, make, interrupts)
    cdef double start = now()
    if has_agreed and uses_mpi and private.mpi:
        getattr(private.mpi, method)(*arguments)
        result = call.payload if call.out is None and method == "Bcast" else call.out
    elif not interrupts:
        call.then = call.otherwise
        result = call.result if proceed(call) else wait_for_result(call)
    call.settled = False
    if interrupts:
        raise interrupts[0]
    if has_agreed and not tuning.is_decided and tuning.add_call(now() - start):
        tuning.decide(*run_coroutine(call, folded(call, tuning.seconds, mpi_collectives.slowest)))
    call.settled = True
    return result


cdef bint vote(Call call, uint64_t signature, list interrupts) except -1:
    """Tell whether all ranks have this signature. Unless it is DISAGREED, no signal ends the wait."""
    start_inline(call, call.owner.handshake, signature, NULL)
    while not call.done:
        try:
            wait_for(call)
        except BaseException as error:
            if signature == DISAGREED or call.error is not None or interrupt_in(error) is None:
                raise
            interrupts.append(error)
    signature, call.c.signature = call.c.signature, FOLLOW_UP
    return signature != DISAGREED


cdef int make_communicator(Call call, private, make, list interrupts) except -1:
    """If MPI has no more communicators for any rank, all keep to our schedules from now on."""
    try:
        private.mpi = make()
    except RuntimeError:  # mpi4py's exception is one
        private.mpi = False
    if not vote(call, FOLLOW_UP if private.mpi else DISAGREED, interrupts):
        private.free()
        call.owner.private = None
    return 0
