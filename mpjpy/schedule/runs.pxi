# One run of a schedule, and the queue of the runs that have to wait.
#
# A blocking call drives the executor itself, and mostly ends within a short spin. Only then does the
# run join its queue, and the queue the engine, whose waits and progress thread advance it from there.
#
# Uses: routes.pxi, channels.pxi, schedules.pxi

# A run spins with the GIL for so many seconds, since releasing it costs more than a short message.
cdef double SPIN_WITH_GIL = 2e-6
# When nothing has moved for so many more, it waits in the engine.
cdef double SPIN = 20e-6, OFF_NODE_SPIN = 100e-6

cdef enum:
    HOST_TURNS = 64  # then the engine handles signals

cdef uintptr_t NO_BASE = 0


cdef class RunQueue(TaskQueue):
    """The channels of one plan or of one communicator's collectives, and the runs that wait on them.

    The thread that is the `holder` may use the channels, also without the GIL. Collectives run one
    after another, and the steps of a plan side by side.
    """

    def __init__(self, Context context not None, int tag):
        self.context, self.tag, self.channels, self.tasks = context, tag, {}, []
        context.task_queues.add(self)

    cdef Schedule compile(self, builder):
        return compile_schedule(builder, self.context, self.tag, self.channels)

    cdef bint advance(self) except -1:
        cdef bint moved = False
        cdef Py_ssize_t index = 0
        cdef Run run
        if self.holder:
            return False
        self.holder = this_thread()
        try:
            while index < len(self.tasks) and not (index and self.tag == COLLECTIVE_TAG):
                run = <Run>self.tasks[index]
                moved |= poll(run, False)
                index += index < len(self.tasks) and self.tasks[index] is run
        finally:
            let_go(self)
        return moved

    def awaited_before_sending(self):
        if not self.tasks or self.tag != COLLECTIVE_TAG:
            return []
        return self.tasks[0].unfinished() or list(self.channels.values())[:1]  # between two schedules

    def leave_direct_routes(self):
        cdef Channel channel
        if self.holder:
            return
        self.holder = this_thread()
        try:
            for channel in list(self.channels.values()):
                if channel.c.sends.issued == channel.c.sends.serving:
                    close_writer(channel)
        finally:
            let_go(self)

    def close(self, error):
        self.closing_error = error
        if self.holder != this_thread():  # otherwise a run's own Python code has called this
            wait_for_holder(self)
            let_go(self)

    cdef int check_not_held(self) except -1:
        if self.holder and self.holder == this_thread():
            raise WrongStateError(
                "this call was made from inside a step or a collective that it would have to wait for, "
                "by an op, a signal handler or a finalizer"
            )
        return 0


cdef inline unsigned long this_thread() noexcept:
    return PyThread_get_thread_ident()


cdef void wait_for_holder(RunQueue queue) noexcept:
    """Wait until no other thread holds the queue, which takes at most one drive."""
    while queue.holder and queue.holder != this_thread():
        with nogil:
            sched_yield()


cdef inline int let_go(RunQueue queue) except -1:
    if queue.closing_error is None:
        queue.holder = 0
        return 0
    return close_queue(queue)


cdef int close_queue(RunQueue queue) except -1:
    cdef Run run
    queue.holder = this_thread()
    try:
        if queue.tasks and queue.tag == COLLECTIVE_TAG and queue.context.broken is None:
            break_context(queue.context, f"it was closed in the middle of {queue.context.call}", False)
        for run in list(queue.tasks):
            run.withdraw()
            run.end(queue.closing_error)
        for channel in list(queue.channels.values()):
            close_channel(channel, True)
    finally:
        queue.holder = 0
    return 0


cdef class Run(Task):
    """The state of the executor for one call. It can run several schedules, one after another."""

    def __dealloc__(self):
        PyMem_Free(self.c.progress)

    cdef void attach(self, RunQueue queue) noexcept:
        self.queue, self.context, self.tag, self.peer, self.done = queue, queue.context, queue.tag, -1, True
        self.c.owner, self.c.bases, self.c.reduction.element = <void*>self, &NO_BASE, 1
        self.c.is_collective = queue.tag == COLLECTIVE_TAG

    cdef int start(self, Schedule schedule, const mpj_operand* operands) except -1:
        """Prepare to run `schedule`. The caller keeps the operands and their memory alive."""
        cdef void* larger
        if schedule.step_count > self.progress_capacity:
            larger = PyMem_Realloc(self.c.progress, schedule.step_count * sizeof(mpj_progress))
            if not larger:
                raise MemoryError()
            self.c.progress, self.progress_capacity = <mpj_progress*>larger, schedule.step_count
        self.schedule, self.done, self.idle_since = schedule, False, 0
        self.c.steps, self.c.step_count, self.c.operands = schedule.steps, schedule.step_count, operands
        self.c.is_traced = self.context.engine.recorder is not None
        mpj_start(&self.c)
        return 0

    cdef bint wait(self, double timeout) except -1:
        """Run the schedule to its end, or return False after `timeout`. It then stays in the queue."""
        if self.done:
            return True
        if not (self.queue.tasks or self.c.is_traced or timeout == 0 or has_work(self.context.engine)):
            if self.spin():
                return True
        self.enqueue()
        return wait(self.context.engine, self, timeout)

    cdef bint spin_with_gil(self) noexcept:
        """Like `spin`, for a short run in an engine that has nothing due. It runs no Python code.

        If a step needs the host or has failed, `spin` comes to the same step again, and deals with that.
        """
        if self.is_long or self.queue.holder or self.context.engine.ranks_are_threads:
            return False
        self.done = drive_without_host(
            &self.c, NULL, 0 if self.context.engine.oversubscribed else SPIN_WITH_GIL, False
        ) == MPJ_DONE
        return self.done

    cdef bint spin(self) except -1:
        """Drive a run that is alone on its channels for a short time, and tell whether it has ended."""
        cdef mpj_result result = MPJ_BLOCKED
        if self.queue.holder:
            return False
        self.queue.holder = this_thread()
        try:
            result = drive(self, True)
            self.done = result == MPJ_DONE
        except BaseException as error:
            self.enqueue()
            self.on_error(error)
        finally:
            let_go(self.queue)
        return result == MPJ_DONE

    cdef int spin_alone(self) except -1:
        cdef RunQueue queue = self.queue
        if queue.holder or self.c.is_traced or len(queue.tasks) != 1 or queue.tasks[0] is not self:
            return 0
        queue.holder = this_thread()
        try:
            poll(self, True)
        finally:
            let_go(queue)
        return 0

    cdef int send_buffered(self) except -1:
        """Send all the data now, so that the program may change it. The run joins the queue."""
        self.c.is_buffered = True
        if not self.done:
            self.enqueue()
            wait_for_holder(self.queue)
            self.queue.advance()
        return 0

    cdef int enqueue(self) except -1:
        cdef Engine engine = self.context.engine
        if not self.done and self not in self.queue.tasks[-1:]:
            self.queue.tasks.append(self)
            list_add(&engine.task_queues, self.queue)
        return 0

    cdef int end(self, error) except -1:
        leave_queue(self)
        end_operation(self, error)
        return 0

    cdef int withdraw(self) except -1:
        """Stop for good, so that nothing reads or writes the program's memory any more."""
        wait_for_holder(self.queue)
        return leave_queue(self)

    cdef bint run_locally(self, Schedule schedule, const mpj_operand* operands) except -1:
        """Run steps that need no channel. Return False if a sum of integers has wrapped."""
        cdef mpj_run local = self.c
        cdef mpj_progress progress[2]
        local.steps, local.step_count, local.operands = schedule.steps, schedule.step_count, operands
        local.progress, local.is_traced = progress, False
        mpj_start(&local)
        if not self.is_long:
            return drive_without_host(&local, NULL, 0, False) == MPJ_DONE
        with nogil:
            result = drive_without_host(&local, NULL, 0, False)
        return result == MPJ_DONE

    cdef const mpj_operand* bind(self, int step, const mpj_header* header, bytes description) except NULL:
        """Return the operand for a message that `step` has not expected. It has the message's size."""
        raise NotImplementedError

    cdef int on_schedule_end(self) except -1:
        return self.end(None)

    cdef int on_idle(self, double seconds) except -1:
        """Learn that nothing has moved for so long. What this raises goes to `on_error`."""

    cdef int on_error(self, error) except -1:
        """Handle an exception of the step `c.awaited`, or raise it in the call that advances the run."""
        raise error

    cdef int abandon_step(self, int step) except -1:
        mpj_abandon_step(&self.c, step)
        return 0

    def unfinished(self):
        cdef Py_ssize_t index
        cdef list parts = []
        if self.done:
            return parts
        if self.c.is_collective and self.queue.tasks and self.queue.tasks[0] is not self:
            return self.queue.tasks[0].unfinished()
        for index in range(self.c.first, self.c.end):
            if self.c.progress[index].phase != MPJ_ENDED and self.c.steps[index].channel:
                parts += parts_of_step(&self.c.steps[index])
        if self.c.first == self.c.step_count and self.c.must_flush:  # it waits for its sends to end
            for index in range(self.c.step_count):
                if is_send(&self.c.steps[index]) and is_unflushed(self.c.steps[index].channel):
                    parts += parts_of_step(&self.c.steps[index])
        return parts


cdef inline bint is_send(const mpj_step* step) noexcept:
    return step.kind == MPJ_SEND or step.kind == MPJ_SEND_INLINE


cdef inline bint is_unflushed(mpj_channel* channel) noexcept:
    return channel.has_engine_sends or channel.out != NULL and channel.out.count != channel.out.finished


cdef list parts_of_step(const mpj_step* step):
    """Return the engine's requests that only the peer can end, or else the channel."""
    cdef Channel channel = <Channel>step.channel.owner
    cdef Send send
    if is_send(step):
        sends = channel.sends if channel.sends and is_at_limit(channel) else ()
        return [send for send in sends if lacks_credit(send)][:1] or [channel]
    return [channel if channel.receive is None or channel.receive.done else channel.receive]


cdef int leave_queue(Run run) except -1:
    cdef list tasks = run.queue.tasks
    if run in tasks:
        tasks.remove(run)
        if not tasks:
            list_remove(run.queue)
    return 0


cdef bint poll(Run run, bint is_patient) except -1:
    """Advance a run of the queue, and tell whether it moved."""
    cdef uint64_t moves = run.c.moves
    try:
        if run.used_engine:
            for channel in run.schedule.channels:
                run.c.moves += send_backlog(channel)
        if drive(run, is_patient) == MPJ_DONE:
            run.on_schedule_end()
            return True
        note_awaited(run)
        if moves != run.c.moves or not run.idle_since:
            run.idle_since = now()
        else:
            run.on_idle(now() - run.idle_since)
        return moves != run.c.moves
    except BaseException as error:
        run.on_error(error)
        return True


cdef inline void note_awaited(Run run) noexcept:
    """Tell the engine's wait which peer to poll, and whom to charge with the time."""
    cdef Channel channel = <Channel>run.c.steps[run.c.awaited].channel.owner
    run.peer, run.endpoint = channel.c.peer, channel.other_end.endpoint
    run.is_flowing = run.c.first < run.c.end and run.c.progress[run.c.awaited].phase != MPJ_WAITING and (
        run.c.steps[run.c.awaited].kind != MPJ_SEND
    )


cdef inline mpj_result drive(Run run, bint is_patient) except MPJ_RAISED:
    """Return MPJ_DONE or MPJ_BLOCKED. Only a short run that does not have to wait keeps the GIL."""
    cdef Engine engine = run.context.engine
    cdef mpj_result result = MPJ_BLOCKED
    cdef bint keeps_gil = not run.is_long or run.c.is_traced
    if engine.ranks_are_threads:
        return drive_on_thread(run, keeps_gil)
    if keeps_gil:
        result = mpj_drive(&run.c, &HOST, SPIN_WITH_GIL * (is_patient and not engine.oversubscribed), False)
    if not keeps_gil or result == MPJ_BLOCKED and is_patient and not run.c.awaits_engine:
        result = drive_without_gil(run, is_patient)
    return result if result == MPJ_DONE and not run.used_engine else after_drive(run, result)


cdef mpj_result drive_on_thread(Run run, bint keeps_gil) except MPJ_RAISED:
    """Ranks that are threads do not spin. They sleep until a peer wakes them."""
    cdef Channel channel
    try:
        return after_drive(
            run, mpj_drive(&run.c, &HOST, 0, False) if keeps_gil else drive_without_gil(run, False)
        )
    finally:
        for channel in run.schedule.channels:
            if channel.c.has_moved:
                channel.c.has_moved = False
                channel.other_end.endpoint.wake_peer()


cdef mpj_result after_drive(Run run, mpj_result result) except MPJ_RAISED:
    if result != MPJ_DONE and result != MPJ_BLOCKED:
        raise failure(run, result)
    if result == MPJ_DONE and run.used_engine:
        run.used_engine = False
        for channel in run.schedule.channels:
            tidy(channel)
    return result


cdef mpj_result drive_without_gil(Run run, bint is_patient) except MPJ_RAISED:
    cdef Engine engine = run.context.engine
    cdef mpj_result result
    cdef uint64_t moves
    cdef bint yields = engine.oversubscribed
    cdef double patience = is_patient * (OFF_NODE_SPIN if yields or run.schedule.is_off_node else SPIN)
    cdef int _
    for _ in range(HOST_TURNS):
        with nogil:
            result = drive_without_host(&run.c, NULL, patience, yields)
        if result != MPJ_NEEDS_HOST:
            return result
        moves = run.c.moves
        result = mpj_advance(&run.c, &HOST)
        if result != MPJ_BLOCKED or moves == run.c.moves:
            return result
    return MPJ_BLOCKED


cdef object failure(Run run, mpj_result result):
    cdef Channel channel = <Channel>run.c.steps[run.c.awaited].channel.owner
    if result == MPJ_MPI_FAILED:
        checked(channel.out if channel.out is not None and channel.out.c.error else channel.incoming, result)
    return MemoryError() if result == MPJ_NO_MEMORY else garbled(channel.c.peer)


# The executor's host.

cdef mpj_result awaiting_engine(mpj_run* c, mpj_result result) noexcept:
    (<Run>c.owner).used_engine = True
    c.awaits_engine |= result == MPJ_BLOCKED
    return result


cdef mpj_result host_reserve(mpj_run* c, mpj_channel* on, mpj_room* room) except MPJ_RAISED:
    cdef Channel channel = <Channel>on.owner
    channel.may_buffer = c.is_stalled or c.is_buffered
    c.must_flush = True  # even if all the data takes a direct route, its offer goes through the engine
    return awaiting_engine(c, reserve_packet(channel, room, len((<Run>c.owner).queue.channels)))


cdef mpj_result host_publish(mpj_run* c, mpj_channel* on, size_t size, c_bool is_first) except MPJ_RAISED:
    cdef Channel channel = <Channel>on.owner
    cdef Block packet = channel.outbox
    channel.outbox = None
    send_by_engine(
        channel, packet.data, sizeof(mpj_header) + size, not (is_first or c.is_stalled or c.is_buffered)
    )
    return MPJ_DONE


cdef mpj_result host_flush(mpj_run* c, mpj_channel* on) except MPJ_RAISED:
    cdef Channel channel = <Channel>on.owner
    channel.may_buffer = c.is_stalled
    if c.is_stalled and on.out and on.out.mpi:
        close_writer(channel)
    return awaiting_engine(c, MPJ_BLOCKED if unfinished_sends(channel) else MPJ_DONE)


cdef mpj_result host_fetch(mpj_run* c, mpj_channel* channel) except MPJ_RAISED:
    return awaiting_engine(c, fetch_packet(<Channel>channel.owner))


cdef mpj_result host_bind(
    mpj_run* c, int step, const mpj_header* header, const char* data, size_t size,
    const mpj_operand** operand,
) except MPJ_RAISED:
    cdef Channel channel = <Channel>c.steps[step].channel.owner
    description = data[:size] if data else (channel.descriptions or {}).get(header.digest)
    if description is None:
        return MPJ_GARBLED
    (<Run>c.owner).used_engine = True
    operand[0] = (<Run>c.owner).bind(step, header, description)
    return MPJ_DONE


cdef void host_trace(mpj_run* c, mpj_channel* on, c_bool is_send, uint64_t nbytes) noexcept:
    """Both ends give the message the same serial number, which is above all of the engine's own."""
    cdef Channel channel = <Channel>on.owner
    cdef Peer peer = channel.other_end
    cdef uint64_t context = peer.context if is_send else channel.context.number
    cdef uint64_t serial = (context << 32 | <uint32_t>channel.tag) * 0x9E3779B97F4A7C15ULL >> 13 | 1ULL << 51
    if is_send:
        channel.context.engine.recorder.note_send(peer.endpoint, serial + on.sent.count, nbytes)
    else:
        channel.context.engine.recorder.note_receive(peer.endpoint, serial + on.received.count, nbytes)


cdef mpj_host HOST = mpj_host(
    host_reserve, host_publish, host_flush, host_fetch, keep_description, host_bind, host_trace
)
