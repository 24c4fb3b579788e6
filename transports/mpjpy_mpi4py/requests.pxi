# Follows each request from its start to its end.
#
# Uses: operations.pxi

cdef enum:
    MOST_DROPPED = 1000

cdef object handle_of = vars(MPI.Request)["handle"].__get__
cdef dict tracked = {}  # by the id of the request
cdef dict dropped = {}  # the active ones, by handle: the program may still complete a copy


@cython.final
cdef class Tracked:
    """A request's operations. A persistent request is active only from each start on."""

    cdef readonly object request  # a weak reference
    cdef readonly list parts
    cdef readonly bint is_active, is_persistent
    cdef object key, handle

    def was_dropped(self, _reference):
        tracked.pop(self.key, None)
        if self.is_active and self.parts and len(dropped) < MOST_DROPPED:
            dropped[self.handle] = self

    cpdef void deactivate(self, bint is_freed=False):
        self.is_active = False
        if dropped and dropped.get(self.handle) is self:
            del dropped[self.handle]
        if (is_freed or not self.is_persistent) and tracked.get(self.key) is self:
            del tracked[self.key]
            self.request = None


cdef int track(request, list parts, bint is_persistent) except -1:
    cdef Tracked new = Tracked.__new__(Tracked)
    new.request, new.key, new.handle = ref(request, new.was_dropped), id(request), handle_of(request)
    new.parts, new.is_active, new.is_persistent = parts, not is_persistent, is_persistent
    tracked[new.key] = new
    for part in () if is_persistent else parts:
        (<MpiOperation>part).data = None  # the buffer must live no longer than it would unwatched
    return 0


cpdef Tracked find_request(request):
    cdef Tracked found = tracked.get(id(request))
    if found is None and isinstance(request, MPI.Request) and request:
        handle = handle_of(request)
        for found in list(tracked.values()):
            if found.handle == handle:
                return found
        return dropped.get(handle)
    return found


def active_requests():
    return [each for each in (*dropped.values(), *tracked.values()) if each.is_active]
