# What a plan keeps from one step to the next.
#
# Uses: no other file


cdef struct Form:
    # The dtypes, shapes and strides of a step's fields, as numbers.
    Py_ssize_t* words
    Py_ssize_t length, capacity


cdef class Plan:
    """The base of Grid and Exchange, which give `_checked`, `_describe` and `_peers`.

    _leading_shape    what the shape of every field starts with
    steps_taken       numbers the steps, alike on all ranks
    last_failed_step  messages of this step or earlier ones are dropped without an error
    programs          a ProgramCache, from the first step on
    schedules         by their builders. The programs of one kind of step share a schedule
    blocks            None, or a grid's GridBlocks for each kind of scatter and gather
    idle_run          a run that has ended well, for the next step to use
    caller            0, or the thread that is in a step; `maker` is the one that made the plan
    """

    cdef Comm comm
    cdef Context context
    cdef RunQueue queue
    cdef int tag
    cdef public tuple _leading_shape
    cdef object programs
    cdef list blocks
    cdef dict actions, schedules
    cdef Run idle_run
    cdef Form form
    cdef uint64_t steps_taken, last_failed_step
    cdef unsigned long maker, caller
    cdef bint was_contested

    def _open(self, Comm comm not None, tuple leading_shape not None):
        """Take a tag. Every rank calls this after the same collective."""
        self.comm, self._leading_shape, self.maker = comm, leading_shape, PyThread_get_thread_ident()
        self.context, self.actions, self.schedules = comm._context, {}, {}
        self.tag = COLLECTIVE_TAG - 1 - <int>(self.context.collectives % 2000000000)
        self.queue = RunQueue(self.context, self.tag)

    @property
    def _context(self):
        return self.context

    def __dealloc__(self):
        PyMem_Free(self.form.words)
