# The handler of the calls that complete requests: Wait, Test and Get_status, in all their forms.
#
# Uses: observers.pxi, requests.pxi

cdef object is_complete = MPI.Request.Get_status


@cython.final
cdef class Completer:
    """The handler of one such `method`, which is a Method of methods.py."""

    cdef Observers observers
    cdef object name, call
    cdef bint waits, of_any, of_all, of_some

    def __init__(self, Observers observers, method):
        self.observers, self.name, self.call = observers, method.name, method.call
        self.waits = method.name.lower().startswith("wait")
        self.of_any, self.of_all, self.of_some = map(method.name.endswith, ["any", "all", "some"])

    def __call__(self, owner, values, frame):
        cdef bint has_list = self.of_all or self.of_some
        cdef Tracked each
        cdef list found = []
        requests, status = values[0] if has_list or self.of_any else [owner], values[-1]
        if not ((tracked or dropped) and (type(requests) is list or isinstance(requests, Sequence))):
            return self.call(owner, *values)
        for request in requests:
            each = find_request(request)
            found.append(each if each is not None and each.is_active else None)
        given, status = status, [] if has_list else Status() if status is None else status
        values = values[:-1] + (status,)
        try:
            if self.observers.checker is None:
                result = self.call(owner, *values)
            else:
                parts = [part for each in found if each is not None for part in each.parts]
                # mpi4py lets go of a buffer as its request completes, which is before it is checked.
                _buffers = [part.buffer.hold() for part in parts if part.buffer is not None]
                call = partial(self.call, owner, *values)
                result = self.checked(call, frame, requests, found, parts, status)
        finally:
            if has_list and given is not None:
                copy_statuses(status, given)
        for position, index in enumerate(self.completed(result, len(found))):
            each = found[index]
            if each is not None:
                each.deactivate()
                self.observers.ended(each.parts, status[position] if has_list else status, True)
        return result

    cdef object completed(self, result, Py_ssize_t count):
        """Return the indexes of the requests that the result says are complete."""
        if self.waits and not (self.of_any or self.of_some):
            return range(count)
        first = result[0] if type(result) is tuple else result
        if self.of_any:
            return [first] if first != MPI.UNDEFINED else []
        return (first or []) if self.of_some else range(count if first else 0)

    cdef object checked(self, call, frame, requests, list found, list parts, status):
        cdef bint needs_any = len(found) > 1 and not self.of_all, is_watched = self.waits
        for request, each in zip(requests, found):
            if request and (each is None or not each.parts) and not self.of_all:
                is_watched = False  # nothing is known of a request that may end the wait
        if is_watched and self.of_all and len(found) > 1:
            call = partial(poll_in_turn, call, requests, found)
        try:
            if is_watched:
                return self.observers.checker.wait_in(call, self.name, frame, parts, needs_any)
            return call()
        except Exception:
            self.observers.checker.failed(parts, None if type(status) is list else status)
            for each in filter(None, found):
                each.deactivate()
            raise


cdef int copy_statuses(list own, given) except -1:
    """Fill the program's statuses as mpi4py would. They may be too few, or one object many times."""
    if isinstance(given, list):
        given.extend([Status() for _ in range(len(given), len(own))])
    for source, target in zip(own, given):
        if target is not None:
            target.tomemory()[:] = source.tomemory()
    return 0


def poll_in_turn(call, requests, list found):
    """Return `call()` once all requests are complete. Meanwhile, the checker sees which are left."""
    try:
        for request, each in zip(requests, found):
            if each is not None:
                while not is_complete(request):
                    os.sched_yield()
                for part in each.parts:
                    part.is_done = True
    except MPI.Exception:  # the call will raise it again
        pass
    return call()
