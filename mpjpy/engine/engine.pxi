# The state of one rank, and the lock that guards it. _engine.pxd explains each field.
#
# Uses: finalizers.pxi, transport.pxi, local_transport.pxi

cdef enum:
    YIELDS_FOR_LOCK = 200

cdef double FIRST_PAUSE = 1e-3  # seconds until the progress thread first looks at new work


@cython.final
cdef class Engine:
    """The state of all the communication of one rank. `lifecycle.create_engine` makes it."""

    def __init__(self, *_):
        raise TypeError("an Engine comes from mpjpy.engine.create_engine")

    def __cinit__(self, LocalTransport local not None):
        self.local, self.transports, self.oversubscribed = local, [local], local.oversubscribed
        self.ranks_are_threads = local.oversubscribed
        self.rank, self.forks = local.identity[0], forks
        self.contexts, self.credits_due, self.callbacks = {}, set(), []
        self.late_messages, self.failures, self.buffered_sends = [], [], []
        self.completed.is_weak = self.completed_for_any.is_weak = True
        self.detector_notes, self.collector_notes = deque(maxlen=1 << 16), deque()
        self.checker_notes = deque(maxlen=1 << 20)
        eventcount_init(&self.progress_thread.wakeups)

    @property
    def idle(self):
        """Whether no message is being sent or received."""
        return not (self.transfers.length or self.to_open.length or self.opening or self.discarded.length)

    @property
    def busy_queues(self):
        """The task queues that have tasks."""
        return list_members(&self.task_queues)

    @property
    def inherited(self):
        """Whether this process was forked from the one that made the engine."""
        return self.forks != forks

    cdef int lock(self) except -1:
        """A ticket lock: threads get it in the order in which they ask, so none starves."""
        global thread_is_known
        cdef unsigned long thread = PyThread_get_thread_ident()
        cdef uint32_t ticket
        cdef int tries = 0
        check_caller(self, thread)
        if self.lock_holder == thread:
            raise engine_errors.called_from_callback()
        if not thread_is_known:
            CALLERS.add(get_native_id())
            thread_is_known = True
        ticket = self.next_ticket  # the GIL guards this counter
        self.next_ticket += 1
        if acquire(<char*>&self.now_serving) != ticket:
            with nogil:
                while acquire(<char*>&self.now_serving) != ticket:
                    tries += 1
                    if tries < YIELDS_FOR_LOCK:
                        sched_yield()
                    else:
                        usleep(50)
        self.lock_holder = thread
        suspend_finalizers()
        return 0

    cdef void unlock(self) noexcept:
        self.lock_holder = 0
        release(<char*>&self.now_serving, self.now_serving + 1)
        resume_finalizers()


cdef inline int check_caller(Engine engine, unsigned long thread) except -1:
    """Refuse a forked process, and a thread that MPI's thread level does not allow."""
    if engine.forks != forks:
        raise engine_errors.called_after_fork()
    if engine.only_thread and thread != engine.only_thread:
        raise engine_errors.called_on_other_thread()
    return 0


cdef inline bint is_contended(Engine engine) noexcept:
    return engine.next_ticket != engine.now_serving


cdef bint has_work(Engine engine) noexcept:
    """Tell whether anything needs progress while the program is outside mpjpy."""
    return (
        engine.posted_receives or engine.transfers.length or engine.to_open.length or engine.discarded.length
        or engine.task_queues.length
    )


cdef void wake_progress_thread(Engine engine) noexcept:
    if not engine.progress_thread.is_active and has_work(engine):
        engine.progress_thread.is_active, engine.progress_thread.pause = True, FIRST_PAUSE
        eventcount_signal(&engine.progress_thread.wakeups)


cdef int call_later(Engine engine, function, tuple arguments) except -1:
    """Have a Python function called once the lock is released.

    An interrupt or a second thread can make that happen twice, so it must be idempotent.
    """
    engine.callbacks.append((function, arguments))
    engine.has_deferred_work = True
    return 0


cdef int run_callbacks(Engine engine) except -1:
    """Each callback leaves the queue only after it has returned, so an interrupt loses none."""
    cdef tuple callback
    while engine.callbacks:
        callback = engine.callbacks[0]
        callback[0](*callback[1])
        if engine.callbacks and engine.callbacks[0] is callback:
            del engine.callbacks[0]
    return 0
