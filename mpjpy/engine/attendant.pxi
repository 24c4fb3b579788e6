# The thread that advances a rank's requests while the program is elsewhere, as in mpi4py.
#
# With no request waiting it sleeps until it is called. Otherwise it looks now and then, without
# the GIL, whether the program has been in the engine since its last look, and works only if not.
# Once it is `on_call`, it also looks ten times a second for ranks that ask about a closed context.

cdef double SHORTEST_PAUSE = 100e-6, FIRST_PAUSE = 1e-3, LONGEST_PAUSE = 16e-3, ON_CALL_PAUSE = 0.1
cdef enum:
    STEPS_PER_ROUND = 256
    STEPS_ON_CALL = 4  # MPI may need several calls to bring a stranger's first message


cdef int hire_attendant(Engine engine) except -1:
    cdef Attendant* attendant = &engine.attendant
    if attendant.started or attendant.stopped or engine.only_thread:
        return 0
    cdef uint32_t heard = attendant.bell.count
    if start_thread(&attendant.thread, attend, <void*>engine):
        raise LimitError("the system refused to start the thread that advances mpjpy's requests")
    Py_INCREF(engine)
    attendant.started = True
    with nogil:
        bell_wait(&attendant.bell, heard, FOREVER)
    return 0


cdef int dismiss_attendant(Engine engine) except -1:
    cdef Attendant* attendant = &engine.attendant
    attendant.stopped = True
    if attendant.started:
        attendant.started = False
        bell_ring(&attendant.bell)
        with nogil:
            pthread_join(attendant.thread, NULL)
        Py_XDECREF(<PyObject*>engine)
    return 0


cdef inline bint has_work(Engine engine) noexcept:
    return engine.listening or engine.moving.length or engine.claimed.length or engine.unwanted.length


cdef void call_attendant(Engine engine) noexcept:
    if not engine.attendant.armed and has_work(engine):
        engine.attendant.armed, engine.attendant.pause = True, FIRST_PAUSE
        bell_ring(&engine.attendant.bell)


cdef void* attend(void* engine) noexcept nogil:
    # It keeps one thread state, made while its maker waits. Making one allocates without the GIL,
    # which crashes CPython if another thread stops tracemalloc just then.
    with gil:
        bell_ring(&(<Engine>engine).attendant.bell)
        with nogil:
            while doze_until_needed(<Engine>engine):
                serve(engine)
    return NULL


cdef bint doze_until_needed(Engine engine) noexcept nogil:
    """Return True once the program has stayed out of the engine for a pause, or False to end."""
    cdef Attendant* attendant = &engine.attendant
    cdef uint32_t heard
    cdef unsigned visits
    while True:
        heard, visits = acquire(<char*>&attendant.bell.count), engine.visits
        if attendant.stopped:
            return False
        if not attendant.armed:
            bell_wait(&attendant.bell, heard, ON_CALL_PAUSE if attendant.on_call else FOREVER)
            if heard == acquire(<char*>&attendant.bell.count) and not engine.waiters:
                return True
            continue
        bell_wait(&attendant.bell, heard, attendant.pause)
        attendant.pause = min(1.25 * attendant.pause, LONGEST_PAUSE)
        if visits == engine.visits and not engine.waiters and not attendant.stopped:
            return True


cdef void serve(void* pointer) noexcept with gil:
    cdef Engine engine = <Engine>pointer
    cdef Pending anything
    cdef int i
    try:
        anything = Pending.__new__(Pending)
        for i in range(STEPS_PER_ROUND + engine.moving.length // TRANSFERS_PER_STEP):
            if engine.waiters or is_contended(engine) or not (
                has_work(engine) or engine.attendant.on_call
            ):
                break
            if step(engine, anything, True, True):
                engine.attendant.pause = SHORTEST_PAUSE
            elif i * TRANSFERS_PER_STEP >= engine.moving.length and (
                i >= STEPS_ON_CALL or not engine.attendant.on_call
            ):
                break
    except BaseException:
        pass  # nothing has changed, so the program's next call meets the same error
    engine.attendant.armed = has_work(engine)
