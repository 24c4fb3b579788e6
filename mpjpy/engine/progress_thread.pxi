# The progress thread, which advances a rank's requests while the program computes or is in mpi4py.
#
# Without pending work it sleeps until it is woken. With work it is active: after each pause it
# checks, without the GIL, whether the program has called mpjpy meanwhile, and takes steps only if
# not. If it `polls_when_idle`, it also polls ten times a second without work, so that it can answer
# the ranks that ask about a closed communicator.
#
# Uses: engine.pxi, operations.pxi, progress.pxi

cdef double SHORTEST_PAUSE = 100e-6, LONGEST_PAUSE = 16e-3, IDLE_POLL_PAUSE = 0.1
cdef enum:
    STEPS_PER_TURN = 256
    STEPS_PER_IDLE_POLL = 4  # MPI may need several calls to deliver a new peer's first message


cpdef int start_progress_thread(Engine engine) except -1:
    """Start it, unless it runs, has been stopped, or is forbidden by MPI's thread level."""
    cdef ProgressThread* thread = &engine.progress_thread
    if thread.started or thread.stopped or engine.only_thread:
        return 0
    cdef uint32_t seen = thread.wakeups.count
    if start_thread(&thread.handle, run_progress_thread, <void*>engine):
        raise engine_errors.no_progress_thread()
    Py_INCREF(engine)
    thread.started = True
    with nogil:
        eventcount_wait(&thread.wakeups, seen, FOREVER)
    return 0


def stop_progress_thread(Engine engine):
    cdef ProgressThread* thread = &engine.progress_thread
    thread.stopped = True
    if thread.started:
        thread.started = False
        eventcount_signal(&thread.wakeups)
        with nogil:
            pthread_join(thread.handle, NULL)
        Py_XDECREF(<PyObject*>engine)


def poll_when_idle(Engine engine):
    """Have the progress thread poll also without pending work. Return False if there is no such thread."""
    start_progress_thread(engine)
    engine.progress_thread.polls_when_idle = engine.progress_thread.started
    eventcount_signal(&engine.progress_thread.wakeups)
    return engine.progress_thread.started


cdef void* run_progress_thread(void* engine) noexcept nogil:
    # The thread keeps one Python thread state, which it makes while its creator waits. Making one
    # allocates without the GIL, and that crashes CPython if another thread is stopping tracemalloc.
    with gil:
        eventcount_signal(&(<Engine>engine).progress_thread.wakeups)
        with nogil:
            while sleep_until_needed(<Engine>engine):
                take_turn(engine)
    return NULL


cdef bint sleep_until_needed(Engine engine) noexcept nogil:
    """Return True once the program has stayed outside mpjpy for a whole pause, or False to end."""
    cdef ProgressThread* thread = &engine.progress_thread
    cdef uint32_t seen
    cdef unsigned waits_ended
    while True:
        seen, waits_ended = acquire(<char*>&thread.wakeups.count), engine.waits_ended
        if thread.stopped:
            return False
        if not thread.is_active:
            eventcount_wait(&thread.wakeups, seen, IDLE_POLL_PAUSE if thread.polls_when_idle else FOREVER)
            if seen == acquire(<char*>&thread.wakeups.count) and not engine.waiters:
                return True
            continue
        eventcount_wait(&thread.wakeups, seen, thread.pause)
        thread.pause = min(1.25 * thread.pause, LONGEST_PAUSE)
        if waits_ended == engine.waits_ended and not engine.waiters and not thread.stopped:
            return True


cdef void take_turn(void* pointer) noexcept with gil:
    """Take steps until nothing moves any more, or the program needs the engine."""
    cdef Engine engine = <Engine>pointer
    cdef ProgressThread* thread = &engine.progress_thread
    cdef Operation nothing
    cdef int i
    thread.is_in_turn = True
    try:
        nothing = Operation.__new__(Operation)
        for i in range(STEPS_PER_TURN + engine.transfers.length // TRANSFERS_PER_STEP):
            if engine.waiters or is_contended(engine) or not (has_work(engine) or thread.polls_when_idle):
                break
            if progress_step(engine, nothing, True, True):
                thread.pause = SHORTEST_PAUSE
            elif i * TRANSFERS_PER_STEP >= engine.transfers.length and (
                i >= STEPS_PER_IDLE_POLL or not thread.polls_when_idle
            ):
                break
        if engine.collector_notes:
            engine.collector.serve()
    except BaseException:
        pass  # a step that fails has changed nothing, so the program's next call gets the same error
    thread.is_in_turn, thread.is_active = False, has_work(engine)
