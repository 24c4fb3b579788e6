# The second half of a point-to-point call: `complete_call` waits for the operation that the call has
# started, and returns its value. No message is lost or changed, whatever cuts the call short.
#
# After a timeout or an interrupt, a send continues from a copy, and an unmatched receive is
# cancelled. A matched receive continues into a private copy, as resuming.pxi describes. The
# exception's `.request` stands for whatever continues.
#
# Uses: engine.pxi, context.pxi, operations.pxi, interrupts.pxi, receive_operation.pxi,
#       arrivals.pxi, progress.pxi, sending.pxi, resuming.pxi, deferred_work.pxi, waiting.pxi,
#       receiving.pxi, requests.pxi

# Seconds for which the data of a matched receive may stand still, however short its timeout is.
cdef double STALLED_RECEIVE = 10


cdef object complete_call(Operation operation, Operation receive, double timeout):
    """Wait for a blocking call, and return its value. `receive` is its receiving part, or None."""
    cdef Context context = operation.context
    if timeout >= 0 and type(receive) is Receive:
        (<Receive>receive).has_timeout = True
    try:
        if not (wait(context.engine, operation, timeout) or finish_if_matched(operation, receive, timeout)):
            raise timed_out(operation, timeout, None)
        raise_failures(context)
    except BaseException as error:
        cut_short(error, operation, receive)
        raise
    try:
        value = operation.value()
    except BaseException as error:
        interrupt = interrupt_in(error)
        if interrupt is not None:
            cut_short(interrupt, operation, receive)
            raise interrupt
        if isinstance(error, MemoryError) and holds_message(receive):
            cut_short(error, operation, receive)
        raise
    try:
        PyErr_CheckSignals()  # otherwise Python would as the call returns, and lose the value
    except BaseException as error:
        cut_short(error, operation, receive)
        raise
    return value


@cython.final
@cython.internal
cdef class Sendrecv(OperationGroup):
    """A receive and a send, in that order, that end together."""

    cdef object value(self):
        cdef Operation receive = self.members[0], send = self.members[1]
        try:
            value = receive.value()
        except Error as error:
            raise error if send.error is None else engine_errors.first_of([error, send.error])
        if send.error is not None:
            send.error.payload = value
            raise send.error
        return value


cdef object complete_sendrecv(
    Context context, Operation send, int source, int tag, object out, object status, double timeout
):
    """Start the receive of a sendrecv, wait for both, and return the value. An ended `send` may be None."""
    if send is None:
        send = Send.__new__(Send)
        send.context, send.peer, send.done = context, NO_RANK, True
    cdef Operation receive, member
    cdef Sendrecv sendrecv = Sendrecv.__new__(Sendrecv)
    try:
        receive = start_receive(send.context, source, tag, out, status)
    except BaseException as error:
        cut_short(error, send, None)
        raise
    sendrecv.context, sendrecv.peer, sendrecv.members = send.context, NO_RANK, [receive, send]
    for member in sendrecv.members:
        if not member.done:
            member.parent = sendrecv
            sendrecv.outstanding += 1
    sendrecv.done = not sendrecv.outstanding
    return complete_call(sendrecv, receive, timeout)


cdef object return_request(Request request, object communicator, Operation receive):
    """End a non-blocking call. `receive` is the operation of its request if that is a receive, or None."""
    if not request.operation.done:
        request.operation.communicator = communicator
    try:
        PyErr_CheckSignals()  # otherwise Python would as the call returns, and drop the request
    except BaseException as error:
        operation = request.operation
        unbind_request(request, RETURNED)
        cut_short(error, operation, receive)
        raise
    return request


cdef bint finish_if_matched(Operation operation, Operation receive, double timeout) except -1:
    """After a timeout, cancel `receive`, or wait for it while its data moves. Tell whether all has ended."""
    cdef Engine engine = operation.context.engine
    cdef uint64_t count
    if receive is None or cancel_if_unmatched(receive):
        return False
    while not receive.ready():
        count = receive.progress_count
        if not wait(engine, receive, max(timeout, STALLED_RECEIVE)) and count == receive.progress_count:
            break
    return test_operation(engine, operation)


cdef bint cancel_if_unmatched(Operation receive) except -1:
    return type(receive) is Receive and cancel_receive(receive, WrongStateError("it was withdrawn"))


cdef int cut_short(error, Operation operation, Operation receive) except -1:
    """Keep what a call has begun before it raises `error`, for `error.request` or the next receive."""
    cdef bint is_kept = receive is not None and not cancel_if_unmatched(receive) and keep_for_later(receive)
    cdef Operation send = operation if type(operation) is Send else None
    if type(operation) is Sendrecv:
        send = (<Sendrecv>operation).members[1]
    if send is not None:
        keep_payload(send, error)
    if receive is not None and receive.error is not None:  # so only the send continues
        operation = send
    error.request = None if operation is None else request_for(operation)
    if is_kept and not stop_writing_to_out(first_receive(receive)):
        error.add_note(engine_errors.OUT_IN_USE)
    return 0


cdef bint stop_writing_to_out(Receive receive) except -1:
    """Redirect a matched receive to a private copy, and tell whether that was possible."""
    if receive.out is None or receive.redirected:
        return True
    try:
        if receive.has_result and receive.incoming is None:
            receive.prefix = prefix_of(receive)
        return redirect_after_zero_copy(receive)
    except MemoryError:
        return False


cdef bint redirect_after_zero_copy(Receive receive) except -1:
    """Redirect `receive` once MPI no longer writes to `out`. Return False if that transfer stalls first."""
    cdef Engine engine = receive.context.engine
    cdef uint64_t count = receive.progress_count
    cdef double last_move = now()
    while now() - last_move < STALLED_RECEIVE:
        engine.lock()
        try:
            if receive.transfer is None or not receive.transfer.is_zero_copy:
                redirect(receive)
                return True
        finally:
            engine.unlock()
        if not progress_step(engine, receive, True, False):
            back_off(engine, receive, now() - last_move, False, LONGEST_SLEEP)
        if count != receive.progress_count:
            count, last_move = receive.progress_count, now()
    return False
