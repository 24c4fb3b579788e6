# The run of one step: the messages that its program has not met before, and its outcome.
#
# Uses: plan_state.pxi, actions.pxi, step_views.pxi, programs.pxi

# Seconds for which a rank that has all its own messages waits for a peer to take one. After that it
# leaves a copy with the engine, so that a sender may be many steps ahead.
cdef double PATIENCE_WITH_READER = 10e-3


@cython.final
@cython.internal
cdef class StepRun(Run):
    """A run of a `program` on `arrays`, of which the first are the step's `fields`.

    views       the plan's description of the step, once something has needed it
    arrivals    by step, the Receive that decodes a message for which the program has no operand
    errors      by step
    streams     those that this run has bound
    """

    cdef Plan plan
    cdef uint64_t step_number
    cdef Action action
    cdef Program program
    cdef tuple fields, arrays
    cdef uintptr_t* bases
    cdef Py_ssize_t base_count
    cdef StepViews views
    cdef object result
    cdef dict arrivals, errors
    cdef list streams
    cdef bint is_stored, stores_by_loops
    cdef object __weakref__

    def __dealloc__(self):
        PyMem_Free(self.bases)

    @cython.boundscheck(False)
    @cython.wraparound(False)
    cdef inline int start_program(self, Program program, tuple arrays) except -1:
        cdef Py_ssize_t i, count = len(arrays) if program.is_reusable else 0
        cdef void* larger
        if count >= self.base_count:
            larger = PyMem_Realloc(self.bases, (count + 1) * sizeof(uintptr_t))
            if not larger:
                raise MemoryError()
            self.bases, self.base_count = <uintptr_t*>larger, count + 1
            self.bases[0], self.c.bases = 0, self.bases
        for i in range(count):
            self.bases[i + 1] = <uintptr_t>cnp.PyArray_DATA(<cnp.ndarray>arrays[i])
        self.is_long, self.stores_by_loops = program.is_long, program.is_reusable
        return self.start(program.schedule, program.operands)

    cdef inline bint has_come_as_expected(self) noexcept:
        cdef int step
        for step in range(self.c.step_count):
            if self.c.progress[step].was_skipped or self.c.progress[step].left_over:
                return False
        return True

    cdef inline void reset(self) noexcept:
        """Let go of all that a run that has ended well holds, so that the next step may use it."""
        self.plan = self.program = self.fields = self.arrays = self.result = None
        if self.views is not None or self.streams is not None:
            self.views = self.arrivals = self.streams = None
        self.is_stored = self.c.is_stalled = False

    cdef StepViews built_views(self):
        cdef StepViews views
        if self.views is None:
            views = new_views(self.action.step, self.arrays, self.fields, self.action.reads)
            self.plan._describe(views)
            self.views = views
        return self.views

    def written(self):
        """Return the parts of the fields that it fills, and perhaps lists of those."""
        cdef StepViews views = self.built_views()
        return [target for _, target in (*views.copies, *views.receives, *views.stores)]

    cdef const mpj_operand* bind(self, int step, const mpj_header* header, bytes description) except NULL:
        cdef Stream stream = None
        if self.c.code != FAILED:
            try:
                stream = bind_arrival(self, step, header, description)
            except Exception as error:
                if interrupt_in(error) is not None:
                    raise
                note_error(self, step, error)
        stream = dropped_stream(header.total) if stream is None else stream
        self.streams = (self.streams or []) + [stream]
        return &stream.c

    cdef int on_idle(self, double seconds) except -1:
        cdef int step
        if self.c.code == FAILED and self.c.steps[self.c.awaited].channel.peer in self.context.departed:
            return self.abandon_step(self.c.awaited) if self.c.first < self.c.step_count else self.end(None)
        if self.c.is_stalled or seconds < PATIENCE_WITH_READER and not is_behind(
            self.c.steps[self.c.awaited].channel
        ):
            return 0
        unfinished = [step for step in range(self.c.step_count) if self.c.progress[step].phase != MPJ_ENDED]
        if any([self.c.steps[step].kind == MPJ_RECEIVE for step in unfinished]):
            return 0
        self.c.is_stalled = True
        for step in unfinished:
            if note_if_departed(self, step):
                self.abandon_step(step)
        return 0

    cdef int on_error(self, error) except -1:
        """After an interrupt or a lack of memory, the step is where it was, and can be tried again."""
        if isinstance(error, MemoryError) or interrupt_in(error) is not None:
            raise error
        if not isinstance(error, PeerError):
            self.end(error)
            return break_context(self.context, f"a step of a plan ended with {type(error).__name__}", False)
        note_error(self, self.c.awaited, error)
        return self.abandon_step(self.c.awaited)

    cdef object value(self):
        cdef bint is_complete = True, met_a_thread = False
        cdef mpj_progress* progress
        cdef int step
        if self.error is not None:
            raise self.error
        for step in range(self.c.step_count):
            progress = &self.c.progress[step]
            if self.c.steps[step].kind != MPJ_RECEIVE:
                continue
            if not progress.operand or progress.left_over or self.streams is not None:
                is_complete &= finish_arrival(self, step)
            if progress.operand and progress.code & MPJ_ON_ANOTHER_THREAD:
                met_a_thread = True
        if is_complete and not self.is_stored:
            store_fields(self)
        if met_a_thread and self.plan.queue.had_overlap:
            raise step_errors.overlapping_threads()
        if self.errors is not None:
            raise first_of([self.errors[step] for step in sorted(self.errors)])
        return self.result


cdef int note_error(StepRun run, int step, error) except -1:
    run.errors = run.errors or {}
    run.errors.setdefault(step, error)
    return 0


cdef bint note_if_departed(StepRun run, int step) except -1:
    """Tell whether the peer of a send has left, and so will not take it. That error ranks last."""
    cdef int peer = run.c.steps[step].channel.peer
    notice = run.context.departed.get(peer)
    if notice is not None:
        note_error(
            run, run.c.step_count + step, step_errors.never_received(run.context.rank, peer, notice.reason)
        )
    return notice is not None


cdef int note_departed_readers(StepRun run) except -1:
    cdef int step
    for step in range(run.c.step_count):
        if run.c.steps[step].kind == MPJ_SEND:
            note_if_departed(run, step)
    return 0


cdef inline bint is_behind(mpj_channel* c) noexcept:
    """Tell whether the peer has yet to read a route that this rank has left."""
    cdef Route route = (<Channel>c.owner).previous_out
    return not c.out and route is not None and not route.is_released


cdef inline bint is_same_call(StepRun run, int code) noexcept:
    return not (code ^ run.c.code) & ~MPJ_ON_ANOTHER_THREAD


cdef Stream bind_arrival(StepRun run, int step, const mpj_header* header, bytes description):
    """Match a message with its cells, or with new memory if it does not fit them."""
    cdef int operand = run.c.steps[step].target
    cdef Receive arrival = Receive.__new__(Receive)
    arrival.context, arrival.peer, arrival.tag = run.context, run.c.steps[step].channel.peer, run.tag
    if is_same_call(run, header.code):
        arrival.out = prepare(run.built_views().receives[run.schedule.names[operand].rank][1])
    elif header.code & KIND_BITS != FAILED:  # that rank may have other partners than expected
        run.plan.queue.last_failed_step, run.c.is_cancelled = run.step_number, True
    cdef Stream stream = stream_of(arrival.open(description), False)
    if stream.c.size != header.total:
        raise arrival.incoming.error or garbled(arrival.peer)
    stream.c.digest = header.digest
    if arrival.out is not None and run.program.is_reusable and arrival.incoming.is_direct() and (
        len(run.queue.tasks) < 2 or len(run.program.bindings.get(operand, ())) < KEPT_BINDINGS
    ) and make_relative(stream, run.arrays, run.views.origins):
        add_binding(run.program, operand, stream)
    else:
        run.arrivals = run.arrivals or {}
        run.arrivals[step] = arrival
    return stream


cdef bint finish_arrival(StepRun run, int step) except -1:
    """Note what went wrong with a message, and tell whether its data is where it belongs."""
    cdef mpj_progress* progress = &run.c.progress[step]
    cdef int rank = run.context.rank, peer = run.c.steps[step].channel.peer
    cdef Receive arrival = run.arrivals.get(step) if run.arrivals else None
    if not progress.operand or run.errors is not None and step in run.errors and arrival is None:
        if progress.was_skipped:
            note_error(run, step, step_errors.nothing_sent(rank, peer))
        return False
    try:
        payload = None if arrival is None else arrival.value()
    except Error as error:
        note_error(run, step, error)
        return False
    if progress.code & KIND_BITS == FAILED:
        note_error(run, step, step_errors.peer_failed(rank, peer, payload))
    elif not is_same_call(run, progress.code):
        theirs = other_call(progress.code, run.action)
        note_error(run, step, step_errors.other_call(rank, run.action.step.name, peer, theirs, payload))
    else:
        if 0 < progress.left_over < run.step_number - run.plan.queue.last_failed_step:
            note_error(run, step, step_errors.left_over(rank, peer))
        return True
    return False


cdef inline int store_fields(StepRun run) except -1:
    cdef Program program = run.program
    if program.stores is not None and run.stores_by_loops:
        run.stores_by_loops = store(run, program)
        if run.stores_by_loops:
            program.staging = run.arrays[len(run.fields):]
    if not run.stores_by_loops:
        run.built_views().store()
    if run.action.is_shifted:
        run.plan.shift(run.fields[-1])
    run.is_stored = True
    return 0
