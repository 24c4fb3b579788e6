# The class of a collective call, and the ways to begin one: blocking, non-blocking, or from Python.
#
# Uses: views.pxi, call_state.pxi, schedules.pxi, forms.pxi, handshake.pxi, progress.pxi, blocks.pxi,
#       long_blocks.pxi, warm_calls.pxi

cdef double BREAK_AFTER = 1  # seconds without progress, to give up a call that another rank has left


@cython.final
cdef class Collective(Call):
    """A call as the executor drives it. As a context manager it serves the collectives in Python."""

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        finish_call(self, error)
        return False

    def agree(self, tuple signature=(), value=None, combine=None):
        """Check that all ranks called the same, and return their values, combined in any order."""
        cdef Folded data = None if combine is None else Folded(self, value, combine)
        self.more = signatures.in_words(signature) if signature else None
        open_handshake(self, hooks_of(self, data), no_result)
        wait_for_result(self)
        return value if data is None else data.value

    def on_any_rank(self, bint fact):
        """Like `agree`. Tell whether `fact` holds on any rank."""
        self.c.any = fact
        open_handshake(self, NULL, no_result)
        wait_for_result(self)
        return self.c.any

    def deliver(self, dict values, tuple signature=()):
        """Like `agree`. Take each small value to its rank, and return those for this one by source."""
        clear_blocks(self, LONGEST_PACKET)
        for dest, value in values.items():
            add_block(self, value, dest)
        self.more = signatures.in_words(signature)
        open_handshake(self, &self.held.base, values_by_source)
        return wait_for_result(self)

    def exchange(self, sends, receives):
        """Send each (dest, payload), and receive each (source, out)."""
        frames = [(dest, encode(payload, self.order)) for dest, payload in sends]
        start_messages(self, frames, [(source, prepare(out)) for source, out in receives])
        wait_for(self)
        for receive in self.receivers.values():
            (<Receive>receive).value()

    cdef const mpj_operand* bind(self, int step, const mpj_header* header, bytes description) except NULL:
        return bind_operand(self, step, description)

    cdef int on_schedule_end(self) except -1:
        if self.is_blocking:
            return self.end(None)
        cdef FloatMode mode = use_default_float_mode()
        try:
            if proceed(self):
                self.end(None)
                conclude(self, None)
        finally:
            restore_float_mode(mode)
        return 0

    cdef int on_idle(self, double seconds) except -1:
        cdef Context context = self.context
        if context.first_departure is not None or context.first_break is not None:
            context.engine.departures.check_collective(context, self.deadline >= 0, seconds > BREAK_AFTER)
        return 0

    cdef int on_error(self, error) except -1:
        """A blocking call concludes in its own thread. A signal's exception also goes to this one."""
        break_off(self, error) if self.is_blocking else conclude(self, error)
        self.end(error)
        if interrupt_in(error) is not None:
            raise error
        return 0

    cdef object value(self):
        if self.error is not None:
            raise self.error
        return self.result


cdef Call new_call(Collectives owner):
    cdef Call call = Collective.__new__(Collective)
    if owner.handshake is None:
        set_up(owner)
    call.attach(owner)
    call.owner = owner
    call.rank, call.size, call.message = owner.context.rank, owner.context.size, Outgoing.__new__(Outgoing)
    call.held.base, call.held.rank, call.held.ranks = blocks_methods(), call.rank, call.size
    call.vector.base, call.c.bases = vector_methods(), call.bases
    call.arrived = <mpj_block*>PyMem_Malloc(call.size * sizeof(mpj_block))
    if not call.arrived:
        raise MemoryError()
    call.held.via = <const int32_t*>cnp.PyArray_DATA(owner.next_hops)
    return call


cdef inline Call next_call(Collectives owner, int order, str name, bint is_blocking):
    cdef Call call
    owner.context.check_usable()
    owner.check_not_held()
    if owner.blocking is not None:
        raise WrongStateError(
            f"{name} was called during {owner.blocking} on the same communicator; "
            "give each thread a dup() for its collectives"
        )
    if is_blocking:
        owner.blocking = name
    if is_blocking and owner.idle_call is not None:
        call, owner.idle_call = owner.idle_call, None
    else:
        try:
            call = new_call(owner)
        except BaseException:
            owner.blocking = None
            raise
    owner.started += 1
    call.c.number, call.c.any = owner.started, False
    set_name(call, order, name, is_blocking)
    return call


cdef inline void set_name(Call call, int order, str name, bint is_blocking) noexcept:
    call.name, call.order, call.is_blocking = name, order, is_blocking
    call.begun = call.settled = False
    call.root = call.split_axis = call.axis = call.deadline = -1
    if not call.queue.tasks or call.queue.tasks[0] is call:
        call.context.call = name


cdef Call begin(Collectives owner, int order, str name, object timeout):
    """Return a blocking call, which must be passed to `finish_call`."""
    cdef Call call = next_call(owner, order, name, True)
    if timeout is not None:
        try:
            call.timeout, call.deadline = timeout, checked_timeout(timeout) + now()
        except ValueError as error:
            finish_call(call, error)
            raise
    return call


cdef inline int open_call(Call call, Opener opener, first, second, third, out) except -1:
    # Before its `op` is blamed. From mpi4py 4 on, the name goes on with "Type".
    if type(first) is not cnp.ndarray and not strncmp(Py_TYPE(first).tp_name, "mpi4py.MPI.InPlace", 18):
        check_not_mpi4py(first, f"the first argument of {call.name}")
    return opener(call, first, second, third, out)


cdef object run_call(
    Collectives owner, int order, str name, timeout, Opener opener, first, second, third, out
):
    """Make a blocking call, and return its result."""
    cdef Form form
    cdef bint has_form = timeout is None and read_form(&form, opener, order, first, second, third, out)
    cdef WarmCall warm = find_warm(owner, &form) if has_form and may_run_warm(owner) else None
    if warm is None or not start_warm(owner.idle_call, warm, first, out):
        return run_cold(
            owner, order, name, timeout, &form if has_form else NULL, opener, first, second, third, out
        )
    cdef Call call = owner.idle_call
    if call.spin_with_gil() and out is not None and warm.schedule is None and has_come_as_recorded(
        call, warm
    ):
        owner.context.collectives += 1
        return warm_result(call, warm, first, out)
    return finish_warm(call, warm, order, name, opener, first, second, third, out)


cdef object finish_warm(
    Call call, WarmCall warm, int order, str name, Opener opener, first, second, third, out
):
    """Take a warm call to its end, whose handshake has begun."""
    cdef Collectives owner = call.owner
    cdef bint is_as_recorded = False
    owner.blocking = name
    try:
        is_as_recorded = (call.done or call.spin()) and has_come_as_recorded(call, warm)
        if is_as_recorded:
            result = warm_result(call, warm, first, out)
            target = result if out is None else out
            if warm.schedule is None or run_warm_schedule(call, warm, first, target):
                owner.blocking = None
                owner.context.collectives += 1
                return result
    except BaseException as error:
        finish_call(as_begun(call, order, name, warm), error)
        raise
    as_begun(call, order, name, warm)
    if is_as_recorded:
        call.result, call.then = result, NULL
    return run_opened(call, NULL if is_as_recorded else opener, first, second, third, out)


cdef Call as_begun(Call call, int order, str name, WarmCall warm):
    """Make a warm call an ordinary one."""
    set_name(call, order, name, True)
    call.owner.idle_call, call.begun, call.warm = None, True, warm
    return call


cdef object run_cold(
    Collectives owner, int order, str name, timeout, Form* form, Opener opener, first, second, third, out
):
    """Run the opener. Record the call if its `form` has been seen before."""
    cdef size_t slot = form.digest >> 64 - FORM_BITS if form else 0
    cdef WarmCall warm = None
    if is_view_of_out(first, out):
        return run_call(owner, order, name, timeout, opener, out, second, third, out)
    if form and owner.seen_forms[slot] == form.digest:
        owner.seen_forms[slot] = ~form.digest  # so a form that cannot be kept is not recorded again
        warm = new_recording(form, first, second, third, out)
    elif form and owner.seen_forms[slot] != ~form.digest:
        owner.seen_forms[slot] = form.digest
    cdef Call call = begin(owner, order, name, timeout)
    call.recording = warm
    result = run_opened(call, opener, first, second, third, out)
    if warm is not None and warm.outcome != UNKNOWN:
        owner.warm_calls[slot] = warm
    return result


cdef object run_opened(Call call, Opener opener, first, second, third, out):
    """Run `opener`, unless it is NULL, and take the call to its end."""
    cdef FloatMode mode = use_default_float_mode()
    try:
        if opener and call.begun:
            open_after_all(call, opener, first, second, third, out)
        elif opener:
            open_call(call, opener, first, second, third, out)
        result = wait_for_result(call)
    except BaseException as error:
        finish_call(call, error)
        raise
    finally:
        restore_float_mode(mode)
    finish_call(call, None)
    return result


async def fail_together(Call call, error):
    await tell_of_failure(call, error)
    raise error


cdef Request start_call(
    Collectives owner, int order, str name, comm, Opener opener, first, second, third, out
):
    """Start a non-blocking call. All its errors, even those of its arguments, come from the request."""
    cdef Request request = new_request(owner.context)
    cdef Call call = next_call(owner, order, name, False)
    cdef FloatMode mode = use_default_float_mode()
    call.pending_outs = []
    try:
        try:
            open_call(call, opener, out if is_view_of_out(first, out) else first, second, third, out)
            if call.pending_outs:
                call.destination = new_destination(owner.context.engine, call.pending_outs, None)
        except Exception as error:
            call.coroutine, call.then = fail_together(call, error), NULL
            proceed(call)
        call.enqueue()
    except BaseException as error:
        conclude(call, error)
        raise
    finally:
        restore_float_mode(mode)
    bind_request(request, call)
    try:
        owner.advance()
    except BaseException as error:
        error.request = request
        raise
    return return_request(request, comm, None)
