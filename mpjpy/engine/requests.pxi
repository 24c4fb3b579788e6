# Requests: the program's handles for operations that have started. Every error of a request is
# raised somewhere: by `wait` or `test`, by a later call if it was dropped, or at `close`.
#
# Uses: transport.pxi, engine.pxi, context.pxi, operations.pxi, tasks.pxi, interrupts.pxi,
#       receive_operation.pxi, arrivals.pxi, progress_thread.pxi, resuming.pxi, deferred_work.pxi,
#       waiting.pxi

cdef enum:
    # The states of a request. In the last two, `outcome` is its value or its exception.
    ACTIVE
    RETURNED
    RAISED


@cython.final
cdef class Request(RequestBase):
    """Request()
--

An operation under way. It completes even if the request is dropped.

    Until then its `out` must stay unread. If a dropped request fails, the next call that waits on
    its communicator raises the error. The request of a plan's step must be waited for.
    """

    # mpi4py's names. A `__getattr__` would slow down every call of `wait` and `test`.
    Wait, Test, Cancel, Free, free = misspellings("Request", "Wait Test Cancel Free free")
    Get_status, get_status = misspellings("Request", "Get_status get_status")
    Waitall, Waitany, Waitsome = misspellings("Request", "Waitall Waitany Waitsome")
    waitall, waitany, waitsome = misspellings("Request", "waitall waitany waitsome")
    Testall, Testany, Testsome = misspellings("Request", "Testall Testany Testsome")
    testall, testany, testsome = misspellings("Request", "testall testany testsome")

    def __init__(self):
        raise TypeError("a Request comes from isend, irecv, a non-blocking collective or a plan's start")

    def wait(self, timeout=None):
        """Wait for the end, and return the value received, or None. A second call repeats that.

        Past `timeout` seconds it raises TimeoutError, and the request stays pending.
        """
        _recording = record_call(self.engine, "wait")
        cdef double limit = checked_timeout(timeout)
        cdef Operation operation = self.operation
        cdef bint ready = True
        if self.engine.forks != forks:
            raise engine_errors.called_after_fork()
        if self.state == ACTIVE:
            try:
                if limit and not operation.done and isinstance(operation, Task):
                    check_caller(self.engine, PyThread_get_thread_ident())
                    (<Task>operation).spin_alone()
                ready = wait(self.engine, operation, limit)
                raise_failures(operation.context)
            except BaseException as error:
                operation.was_cut_short, error.request = True, self
                if isinstance(error, MemoryError):
                    leave_message_to_next_receive(operation, error)
                raise
        if not ready:
            raise timed_out(operation, limit, self)
        return report_outcome(self)

    def test(self):
        """Advance without waiting, and tell whether it has ended. If it has failed, raise that."""
        _recording = record_call(self.engine, "test")
        cdef Operation operation = self.operation
        if self.engine.forks != forks:
            raise engine_errors.called_after_fork()
        try:
            if self.state == ACTIVE and test_for_program(self.engine, operation):
                raise_failures(operation.context)
                take_outcome(self)
        except MemoryError as error:
            operation.was_cut_short = True
            leave_message_to_next_receive(operation, error)
            raise
        if self.state == RAISED:
            raise self.outcome
        return self.state == RETURNED

    def cancel(self):
        """Withdraw a receive that is not yet matched, and tell whether that was possible.

        After that, `wait` returns None.
        """
        if self.state != ACTIVE or type(self.operation) is not Receive or not cancel_receive(
            self.operation, WrongStateError("the receive was cancelled")
        ):
            return False
        unbind_request(self, RETURNED)
        return True

    def __del__(self):
        cdef Operation operation = self.operation
        list_remove(self)
        if operation is None:
            return
        operation.request = NULL
        if operation.done and type(operation) is Send and operation.error is None:
            return
        if operation.tag < COLLECTIVE_TAG:
            note_dropped_step(operation)
        cdef Context context = operation.context
        operation.dropped = True
        context.has_dropped_requests |= not operation.done
        # A pending operation needs a look if its peer may have left, or may leave without a notice.
        if operation.done or (context.departed or context.size > NOTIFY_ALL_RANKS) and not operation.in_list:
            finish_dropped_later(self.engine, operation)

    def __repr__(self):
        state = engine_errors.describe_wait(self.operation) if self.state == ACTIVE else "complete"
        return f"<Request: {state}>"


cdef int note_dropped_step(Operation step) except -1:
    cdef dict dropped = step.context.dropped_steps
    cdef Engine engine = step.context.engine
    if step.context.closed and not step.was_cut_short:
        engine.failures += engine_errors.unwaited_step_at_close(engine.is_leaving)
    dropped[step.tag], step.destination = step.was_cut_short and dropped.get(step.tag, True), None
    return 0


def has_ended(Request request not None):
    """Like `Request.test`, but it advances nothing, so an engine's `wait_hook` may call it."""
    return request.state != ACTIVE or request.operation.done


cdef Request new_request(Context context):
    """Return an unbound request. It is made first, so that nothing fails after an operation has started."""
    cdef Request request = Request.__new__(Request)
    context.check_usable()
    request.engine, request.position = context.engine, -1
    if not context.engine.progress_thread.started:
        start_progress_thread(context.engine)
    return request


cdef Request request_for(Operation operation):
    """Return a request for an operation that a blocking call leaves unfinished."""
    cdef Request request = Request.__new__(Request)
    request.engine, request.position = operation.context.engine, -1
    start_progress_thread(request.engine)
    bind_request(request, operation)
    operation.was_cut_short = True
    return request


cdef void unbind_request(Request request, int state) noexcept:
    if request.operation is not None:
        request.operation.request, request.operation.destination = NULL, None
    request.state, request.operation = state, None


cdef int take_outcome(Request request) except -1:
    """Store the value or the error. After an interrupt or a lack of memory, it can be called again."""
    cdef Operation operation = request.operation
    if request.state == ACTIVE:
        try:
            request.outcome = operation.value()
        except BaseException as error:
            interrupt = interrupt_in(error)
            if interrupt is not None:
                operation.was_cut_short, interrupt.request = True, request
                raise interrupt
            if isinstance(error, MemoryError) and keep_for_later(operation):
                raise
            request.outcome = error
            unbind_request(request, RAISED)
        else:
            unbind_request(request, RETURNED)
    return 0


cdef object report_outcome(Request request):
    """Return the value or raise the error."""
    take_outcome(request)
    try:
        PyErr_CheckSignals()  # otherwise Python would, after the request counts as reported
    except BaseException as error:
        error.request = request
        raise
    request.reported = True
    list_remove(request)
    if request.state == RAISED:
        raise request.outcome
    return request.outcome


cdef int leave_message_to_next_receive(Operation operation, error) except -1:
    """After a lack of memory the program may start a new receive, which must get this one's message."""
    if type(operation) is Receive and cancel_receive(operation, error):
        operation.destination = None
    else:
        keep_for_later(operation)
    return 0


cdef object timed_out(Operation operation, double timeout, Request request):
    """Return the TimeoutError of a wait, with `request`, which may be None, as its `.request`."""
    error = engine_errors.timed_out(operation, timeout)
    error.request = request
    if request is not None and request.operation is not None:
        request.operation.was_cut_short = True
    return error


def unseen_failures(Engine engine, Context context=None):
    """Return the errors of the requests that have ended, but were never tested or waited for."""
    cdef Request request
    cdef Operation operation
    cdef list failures = []
    run_deferred_work(engine)
    for request in list_members(&engine.completed) + list_members(&engine.completed_for_any):
        operation = request.operation
        if operation is not None and context in (None, operation.context) and not is_resumable(operation):
            take_outcome(request)
            if request.state == RAISED and needs_reporting(operation, request.outcome):
                request.outcome.add_note(engine_errors.ENDED_UNWAITED_REQUEST)
                failures.append(request.outcome)
            elif operation.tag < COLLECTIVE_TAG and not operation.was_cut_short:
                failures += engine_errors.unwaited_step_at_close(engine.is_leaving)
    return failures
