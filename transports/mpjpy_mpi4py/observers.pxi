# Tells the profiler and the checker when an operation starts and ends.
#
# Uses: operations.pxi, profiler.pxi


@cython.final
cdef class Observers:
    """Who observes this rank's calls. Either may be None. checks/__init__.py has the `checker`.

    `by_handle` has the Communicator of an MPI.Comm. Failing that, `look_up` returns it or None.
    """

    cdef readonly Profiler profiler
    cdef readonly object checker
    cdef dict by_handle
    cdef object look_up
    cdef public bint is_active

    def __init__(self, Profiler profiler, checker, dict by_handle, look_up):
        self.profiler, self.checker, self.by_handle, self.look_up = profiler, checker, by_handle, look_up
        self.is_active = True

    cdef Communicator communicator_of(self, comm):
        return self.by_handle.get(comm.handle) or self.look_up(comm)

    cpdef int started(self, list parts, frame) except -1:
        """Call this before MPI gets the `parts`."""
        for part in parts if self.profiler is not None else ():
            self.profiler.started(<MpiOperation?>part)
        if self.checker is not None:
            self.checker.started(parts, frame)
        return 0

    cpdef int ended(self, list parts, status, bint is_later) except -1:
        """A receive or a probe has a `status`. `is_later`: another call than the first ends them."""
        for part in parts if self.profiler is not None else ():
            self.profiler.ended(<MpiOperation?>part, status, is_later)
        if self.checker is not None:
            self.checker.ended(parts, status, is_later)
        return 0

    cdef object start(self, list parts, frame, call, owner, values):
        """Return the result of a call that starts the `parts` and does not wait."""
        self.started(parts, frame)
        if self.checker is None:
            return call(owner, *values)
        try:
            result = call(owner, *values)
        except Exception:
            self.checker.failed(parts, None)
            raise
        self.checker.pending(parts)
        return result
