# Finishes the requests and closes the communicators that the program has dropped.
#
# A destructor can run at any point, so it only puts them on a list. The work is done at the start
# or the end of a call, and now and then during a wait, always on one of the program's threads.
#
# Uses: engine.pxi, context.pxi, operations.pxi, interrupts.pxi, receive_operation.pxi,
#       departures.pxi, resuming.pxi


cdef int run_deferred_work(Engine engine) except -1:
    cdef Operation operation
    cdef Context context
    if engine.forks != forks:
        return 0
    engine.has_deferred_work = False
    try:
        run_callbacks(engine)
        if engine.collector_notes:
            engine.collector.serve()
        while engine.dropped_operations.first:
            operation = <Operation>engine.dropped_operations.first
            list_remove(operation)
            finish_dropped(operation)
        while engine.dropped_contexts.first:
            context = <Context>engine.dropped_contexts.first
            engine.departures.close_dropped(context)
            list_remove(context)
    except BaseException:
        engine.has_deferred_work = True
        raise
    return 0


cdef int finish_dropped(Operation operation) except -1:
    cdef Context context = operation.context
    if not operation.done:
        # A dropped receive without `out` has no effect, so it is no error if its message never comes.
        if type(operation) is not Receive or (<Receive>operation).out is not None:
            try:
                request_close_notices(operation)
                fail_if_peer_left(operation)
            except BaseException:
                if not operation.in_list:
                    finish_dropped_later(context.engine, operation)
                raise
    elif not (context.interrupted and is_resumable(operation)):
        try:
            operation.value()
        except BaseException as error:
            interrupt = interrupt_in(error)
            if interrupt is not None:
                finish_dropped_later(context.engine, operation)
                raise interrupt
            if needs_reporting(operation, error):
                error.add_note(engine_errors.ENDED_DROPPED_REQUEST)
                (context.engine.failures if context.closed else context.failures).append(error)
        operation.destination = None
    return 0


cdef inline bint needs_reporting(Operation operation, error) except -1:
    """After a timeout or an interrupt, the program already knows that the operation may not complete."""
    if operation.tag < COLLECTIVE_TAG and operation.context.closed and error is operation.error:
        return False  # a step that `close` has ended is reported as one that was never waited for
    return not (operation.was_cut_short and isinstance(error, (PeerError, WrongStateError, MemoryError)))


cdef int raise_failures(Context context) except -1:
    """Raise the errors of the requests on `context` that the program has dropped."""
    if context.engine.has_deferred_work:
        run_deferred_work(context.engine)
    if context.failures:
        error = engine_errors.first_of(context.failures)
        context.failures = []
        raise error
    return 0
