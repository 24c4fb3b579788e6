# What a plan keeps from one step to the next.
#
# Uses: no other file


cdef struct Form:
    # The dtypes, shapes and strides of a step's fields, as numbers.
    Py_ssize_t* words
    Py_ssize_t length, capacity


@cython.final
@cython.internal
cdef class StepQueue(RunQueue):
    """The channels of a plan, and the order of its steps. All the Ghosts of one grid share a queue.

    steps_taken       numbers the steps, alike on all ranks
    last_failed_step  messages of this step or earlier ones are dropped without an error
    schedules         by their builders. The programs of one kind of step share a schedule
    caller            0, or the thread that is in a step; `maker` is the one that made the queue
    """

    cdef uint64_t steps_taken, last_failed_step, ghosts_made
    cdef dict schedules
    cdef unsigned long maker, caller
    cdef bint had_overlap


cdef StepQueue new_queue(Context context):
    """Take a tag. Every rank calls this after the same collective."""
    cdef StepQueue queue = StepQueue(context, COLLECTIVE_TAG - 1 - <int>(context.collectives % 2000000000))
    queue.schedules, queue.maker = {}, PyThread_get_thread_ident()
    return queue


cdef class Plan:
    """The base of Grid, Exchange and Ghosts, which give `_checked`, `_describe` and `_peers`.

    _leading_shape    what the shape of every field starts with
    programs          a ProgramCache, from the first step on
    blocks            None, or a grid's GridBlocks for each kind of scatter and gather
    idle_run          a run that has ended well, for the next step to use
    """

    cdef Comm comm
    cdef Context context
    cdef StepQueue queue
    cdef public tuple _leading_shape
    cdef object programs
    cdef list blocks
    cdef dict actions
    cdef Run idle_run
    cdef Form form

    def _open(self, Comm comm not None, tuple leading_shape not None):
        self.open(comm, new_queue(comm._context), leading_shape)

    cdef void open(self, Comm comm, StepQueue queue, tuple leading_shape) except *:
        self.comm, self.context, self.queue = comm, comm._context, queue
        self._leading_shape, self.actions = leading_shape, {}

    cdef int shift(self, cnp.ndarray positions) except -1:
        """Finish a step whose action `is_shifted`, once all its rows have arrived."""
        raise NotImplementedError

    @property
    def _context(self):
        return self.context

    def __dealloc__(self):
        PyMem_Free(self.form.words)
