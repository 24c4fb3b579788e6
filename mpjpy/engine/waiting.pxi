# The one loop in which a rank waits. It backs off: it spins, then yields its core, then sleeps.
#
# MPI may move only one fragment of a message for each call, so a rank that sleeps between calls
# slows a transfer down. A rank therefore does not sleep while MPI has one of its transfers, unless
# nothing has moved for STALLED_AFTER seconds, which means that the peer computes.
#
# Nothing wakes a process when MPI has a message for it. So it sleeps only for a moment, and then polls
# once. Now and then it polls for a while, which advances a stalled transfer, and the program's own MPI
# requests.
#
# A wait that lasts long gets a `watch` from the deadlock detector, whose `step` raises DeadlockError.
#
# Uses: transport.pxi, engine.pxi, context.pxi, operations.pxi, departures.pxi, progress.pxi,
#       sender_buffering.pxi, deferred_work.pxi

cdef enum:
    SPINS_PER_CHECK = 32  # steps between two checks of the clock, of signals and of other threads
    STEPS_PER_TEST = 1024

# Seconds without progress, after which a rank
cdef double SPIN_BUDGET = 20e-6, OFF_NODE_SPIN_BUDGET = 100e-6  # yields its core, in place of spinning
cdef double BUFFER_AFTER = 100e-6  # buffers unexpected messages
cdef double SLEEP_AFTER = 10e-3  # sleeps, in place of yielding its core
cdef double STALLED_AFTER = 0.5  # sleeps although a transfer needs polling

cdef double SHORT_SLEEP = 100e-6, AWAKE_FOR = 100e-6, AWAKE_EVERY = 4e-3, WATCH_EVERY = 1e-3
cdef double LONGEST_SLEEP = 2e-3, LONGEST_THREAD_SLEEP = 1
cdef double ASK_FOR_NOTICES_AFTER = 0.05  # seconds before a waiting rank asks whether its peer has left


cpdef double checked_timeout(object timeout) except? -2:
    """Return a timeout in seconds, or a negative number for None."""
    if timeout is None:
        return FOREVER
    try:
        if timeout >= 0:
            return timeout
    except (TypeError, ValueError):
        pass
    raise engine_errors.bad_timeout(timeout)


cdef int check_for_interruptions(Engine engine, Operation operation) except -1:
    """Raise whatever ends a wait early: the error of `wait_hook`, a dropped request's, or a signal's."""
    if engine.wait_hook is not None:
        engine.wait_hook()
    if engine.has_deferred_work:
        run_deferred_work(engine)
    if operation.context is not None and operation.context.failures and operation.tag != COLLECTIVE_TAG:
        raise_failures(operation.context)
    return PyErr_CheckSignals()


cdef inline int end_wait(Engine engine) except -1:
    """Do what is due before a call that has waited returns to the program."""
    engine.waits_ended += 1
    if engine.transfers.first or engine.discarded.first or engine.task_queues.first:
        wake_progress_thread(engine)
    return run_deferred_work(engine) if engine.has_deferred_work else 0


cdef bint test_operation(Engine engine, Operation operation) except -1:
    """Do what can be done without waiting, and tell whether `operation` is ready."""
    cdef int _
    for _ in range(STEPS_PER_TEST):
        if operation.ready() or not progress_step(engine, operation, True, True):
            break
    end_wait(engine)
    if operation.ready():
        return True
    request_close_notices(operation)
    check_for_interruptions(engine, operation)
    if engine.oversubscribed or is_contended(engine):
        with nogil:
            sched_yield()
    return False


cdef bint test_for_program(Engine engine, Operation operation) except -1:
    """Like `test_operation`, for `Request.test` and `iprobe`. A loop of those may be part of a deadlock."""
    if test_operation(engine, operation):
        return True
    engine.last_test = now()
    if engine.events_at_poll != engine.events + 1:
        engine.events_at_poll, engine.polling_since = engine.events + 1, engine.last_test
        return False
    cdef double idle = engine.last_test - engine.polling_since
    if idle > BUFFER_SEND_AFTER:
        buffer_stalled_sends(engine, operation, idle)
    if 0 < engine.deadlock_after < idle and not operation.done:
        engine.detector.observe_test(operation)
    return False


cdef inline bint may_return(Engine engine, Operation operation) except -1:
    """An earlier message may be matched but not yet opened. Its receive must not end after `operation`."""
    return operation.ready() and not (
        engine.to_open.length or engine.opening and engine.progress_thread.is_in_turn
    )


cdef bint wait(Engine engine, Operation operation, double timeout) except -1:
    """Advance everything until `operation` is ready. Return False if `timeout` passes first."""
    cdef bint ready = may_return(engine, operation)
    if not ready:
        engine.waiters += 1
        try:
            ready = wait_loop(engine, operation, timeout)
        except BaseException:
            wake_progress_thread(engine)
            raise
        finally:
            engine.waiters -= 1
    end_wait(engine)
    return ready


cdef bint wait_loop(Engine engine, Operation operation, double timeout) except -1:
    cdef double start = 0, clock = 0, last_move = 0, last_asked = 0, awake_until = 0, last_watched = 0
    cdef double idle = 0  # seconds since anything last moved
    cdef double idle_at_buffering = 0  # when `buffer_stalled_sends` last looked
    cdef double spin_budget = SPIN_BUDGET
    cdef bint moved = False, backs_off = engine.oversubscribed, may_buffer, thorough, ready
    cdef bint is_recorded = engine.recorder is not None
    cdef Py_ssize_t spins = 0, idle_steps = 0
    cdef Peer peer
    watch = None
    if operation.endpoint is not None and operation.endpoint.is_off_node:
        spin_budget = OFF_NODE_SPIN_BUDGET
    try:
        while True:
            may_buffer = idle > BUFFER_AFTER or engine.ranks_are_threads
            # A thorough step calls MPI, which on an oversubscribed node may give the core away.
            thorough = may_buffer if engine.oversubscribed else backs_off
            moved |= progress_step(engine, operation, thorough, may_buffer)
            ready = may_return(engine, operation)
            if is_recorded:
                engine.recorder.note_waiting(operation)
            if ready:
                return True
            spins += 1
            if not backs_off and spins % SPINS_PER_CHECK:
                continue
            clock = now()
            if not start:
                start = last_move = last_asked = clock
            idle_steps += 1
            if moved:
                last_move, idle_steps, idle_at_buffering = clock, 0, 0
            idle = clock - last_move
            # The rank is quiet once every transfer has had a turn without moving. A step tries only a few.
            is_quiet = idle > BUFFER_AFTER and idle_steps * TRANSFERS_PER_STEP >= engine.transfers.length
            check_for_interruptions(engine, operation)
            if 0 <= timeout <= clock - start:
                return test_operation(engine, operation)
            if is_quiet and idle > 1.25 * idle_at_buffering and (
                idle > BUFFER_SEND_AFTER or engine.buffered_sends
            ):
                buffer_stalled_sends(engine, operation, idle)
                idle_at_buffering = idle
                if operation.ready():
                    continue
            if clock - last_asked > ASK_FOR_NOTICES_AFTER:
                request_close_notices(operation)
                last_asked = clock
            if watch is None:
                if 0 < engine.deadlock_after < clock - start:
                    watch = engine.detector.watch(operation, timeout)
            elif engine.detector_notes or engine.ranks_are_threads or clock > last_watched + WATCH_EVERY:
                last_watched = clock
                watch.step(is_quiet)
            backs_off = engine.oversubscribed or idle > spin_budget or watch is not None
            if is_contended(engine) or not moved and backs_off:
                if back_off(
                    engine, operation, idle, clock < awake_until,
                    LONGEST_THREAD_SLEEP if timeout < 0 else timeout - (clock - start),
                ) and clock > awake_until + AWAKE_EVERY:
                    awake_until = now() + AWAKE_FOR
            moved = False
    finally:
        if is_recorded:
            engine.recorder.note_waiting(None)
        if watch is not None:
            watch.close()
        if start and operation.peer >= 0 and operation.context is not None:
            peer = operation.context.peer(operation.peer)
            peer.wait_seconds += now() - start


cdef bint has_transfer_to_poll(Engine engine) noexcept:
    cdef PyObject* transfer = engine.transfers.first
    while transfer and not (<Transfer>transfer).needs_polling:
        transfer = (<Transfer>transfer).after
    return transfer != NULL


cdef bint back_off(Engine engine, Operation operation, double idle, bint awake, double time_left) noexcept:
    """Yield the core or sleep, and tell whether it slept. With `awake`, a process only yields."""
    cdef double scale
    cdef bint will_be_woken = operation.endpoint is not None and operation.endpoint.wakes_receiver
    if not awake and (will_be_woken or idle > SLEEP_AFTER):
        awake = idle < STALLED_AFTER and has_transfer_to_poll(engine)
    if will_be_woken and not awake:
        engine.local.sleep(min(idle / 4 + 2e-4, LONGEST_SLEEP))
    elif engine.ranks_are_threads:
        # Ranks that are threads are woken by every message. The more there are, the longer they sleep,
        # since a thousand threads that wake for nothing spend all their time contending for the GIL.
        scale = max(1, len(engine.local.ends) // 16)
        engine.local.sleep(min(scale * scale * min(idle / 4 + 1e-3, 0.05), time_left, LONGEST_THREAD_SLEEP))
    elif idle > SLEEP_AFTER and not awake:
        engine.local.sleep(SHORT_SLEEP)
    else:
        with nogil:
            sched_yield()
        return False
    return True


@cython.final
@cython.internal
cdef class PredicateWait(Operation):
    """An operation that is ready once `check()` is true, for a wait on something other than a message."""

    cdef object check

    def __init__(self, check):
        self.check, self.peer = check, NO_RANK

    cdef bint ready(self) except -1:
        self.done = self.done or self.check()
        return self.done


def wait_until(Engine engine, check, timeout=None):
    """Advance everything until `check()` is true. Return False if `timeout` passes first."""
    return wait(engine, PredicateWait(check), checked_timeout(timeout))


def advance_now(Engine engine):
    """Do what can be done without waiting. Unlike a wait with no time, it does not spin first."""
    test_operation(engine, PredicateWait(bool))
