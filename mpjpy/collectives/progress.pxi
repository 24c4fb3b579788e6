# Takes a collective call from one schedule to the next, and ends it.
#
# A call's *opener* checks its arguments and starts the handshake. When a schedule has ended, the call
# goes on in its continuation `then`. That returns the result, or starts another schedule and sets the
# next continuation. Longer logic sets a `coroutine` instead, which awaits the call for each schedule
# that it starts. A blocking call waits between these steps. A non-blocking one takes them whenever the
# engine advances it.
#
# An exception before the ranks have compared their calls is reported to the others, and leaves the
# communicator usable. So does one after the call is `settled`. Any other leaves messages under way,
# and breaks it.
#
# Uses: call_state.pxi, handshake.pxi

cdef extern from "Python.h":
    int PYGEN_NEXT
    int PyIter_Send(object generator, object value, PyObject** result) except -1

cdef enum:
    KEPT_BLOCK_BYTES = 1 << 20


cdef inline bint proceed(Call call) except -1:
    """Go on after a schedule. Return True if the call has its result, or False for another schedule."""
    cdef Continuation then = call.then
    cdef PyObject* sent
    if then:
        call.then = NULL
        if call.c.signature == DISAGREED:
            call.coroutine = (call.explainer or raise_disagreement)(call)
        else:
            call.result = then(call)
    if call.coroutine is None:
        return not call.then
    cdef bint has_ended = PyIter_Send(call.coroutine, None, &sent) != PYGEN_NEXT
    call.result = <object>sent
    Py_DECREF(call.result)
    if has_ended:
        call.coroutine = None
    return has_ended


cdef inline int wait_for(Call call) except -1:
    if not call.wait(FOREVER if call.deadline < 0 else max(call.deadline - now(), 0)):
        raise TimeoutError(f"{call.name} timed out after {call.timeout:g} s") from (
            timed_out(call, call.timeout, None)
        )
    if call.error is not None:
        raise call.error
    return 0


cdef inline object wait_for_result(Call call):
    """Run a blocking call to its result, from the schedule that it has started."""
    while True:
        wait_for(call)
        if proceed(call):
            result, call.result = call.result, None
            return result


cdef object run_coroutine(Call call, coroutine):
    """Return the result of `coroutine`, for a blocking call."""
    call.coroutine, call.then = coroutine, NULL
    return call.result if proceed(call) else wait_for_result(call)


cdef int finish_call(Call call, error) except -1:
    """End a blocking call, which is about to raise `error` unless that is None."""
    try:
        if not call.begun and isinstance(error, Exception):
            run_coroutine(call, tell_of_failure(call, error))
    finally:
        call.owner.blocking = None
        conclude(call, error)
    if error is None:
        call.owner.idle_call = call
        if call.context.failures or call.context.engine.has_deferred_work:
            raise_failures(call.context)
    call.result = None
    return 0


cdef inline int conclude(Call call, error) except -1:
    """Count the call as ended or break the communicator, and let go of the program's objects."""
    cdef Context context = call.context
    cdef list waiting = call.queue.tasks
    if error is not None:
        break_off(call, error)
    context.collectives += error is None or call.settled
    context.call = (<Call>waiting[0]).name if waiting else call.owner.blocking
    call.op = call.form = call.more = call.payload = call.out = call.prepared = call.data = None
    call.recording = call.warm = None
    if call.streams is not None or call.long_blocks is not None or call.explainer is not None:
        call.streams = call.long_blocks = call.receivers = call.explainer = None
    if call.held.capacity > KEPT_BLOCK_BYTES:
        free(call.held.data)
        call.held.data, call.held.capacity = NULL, 0
    return 0


cdef int break_off(Call call, error) except -1:
    cdef Context context = call.context
    try:
        if not call.settled and context.broken is None and not context.closed:
            break_context(
                context, f"its {call.name} ended with {type(error).__name__}", isinstance(error, PeerError)
            )
    finally:
        call.withdraw()
        call.coroutine, call.then = None, NULL
    for other in () if call.settled else list(call.queue.tasks):
        (<Call>other).withdraw()
        (<Call>other).end(unusable(context.closed, context.broken))
    return 0


cdef object prepared_out(Call call, out):
    """Check `out`, also against the pending requests. A non-blocking call then becomes one of those."""
    if out is None:
        return None
    prepared = prepare(out)
    check_destination(call.context.engine, 0, prepared)
    if not call.is_blocking:
        call.pending_outs.append(prepared)
    return prepared


cpdef int checked_root(root, int size) except -1:
    cdef int overflow
    root = root if type(root) is int else PyNumber_Index(root)
    if not 0 <= PyLong_AsLongLongAndOverflow(root, &overflow) < size:
        raise ValueError(f"root must be a rank from 0 to {size - 1}, not {root}")
    return root
