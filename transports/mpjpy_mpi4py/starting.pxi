# The handlers of the calls that start operations.
#
# Uses: operations.pxi, observers.pxi, requests.pxi


cdef class Starter:
    """The base of the handlers. `method` is a Method of methods.py."""

    cdef Observers observers
    cdef object name, call
    cdef bint has_status, is_pickled, is_persistent, waits

    def __init__(self, Observers observers, method):
        self.observers, self.name, self.call = observers, method.name, method.call
        self.has_status, self.is_pickled = method.position("status") >= 0, method.name.islower()
        self.is_persistent, self.waits = method.name.endswith("_init"), method.name[0] not in "Ii"

    cpdef object run(self, owner, values, frame, list parts):
        """Make the call, whose operations are the `parts`."""
        checker, status = self.observers.checker, None
        # Of a persistent collective, only making it is compared.
        if self.is_persistent and not (parts and parts[0].kind == COLLECTIVE):
            track(request := self.call(owner, *values), parts, True)
            return request
        if not self.waits:
            track(request := self.observers.start(parts, frame, self.call, owner, values), parts, False)
            return request
        if self.has_status and (status := values[-1]) is None:
            status = Status()
            values = values[:-1] + (status,)
        self.observers.started(parts, frame)
        if checker is None:
            result = self.call(owner, *values)
        else:
            try:
                result = checker.wait_in(partial(self.call, owner, *values), self.name, frame, parts)
            except Exception:
                checker.failed(parts, status)
                raise
        self.observers.ended(parts, status, False)
        return result


@cython.final
cdef class MessageStarter(Starter):
    """The handler of a send, a receive, or both. A tag always follows its rank."""

    cdef Py_ssize_t dest_at, source_at, target_at
    cdef bint receives_bytes

    def __init__(self, Observers observers, method):
        Starter.__init__(self, observers, method)
        self.dest_at, self.source_at = method.position("dest"), method.position("source")
        self.target_at = max(method.position("recvbuf"), 0)
        # MPICH aborts if a message ends within an item, before any check could name the two dtypes. It
        # never converts what it receives, so bytes do as well.
        self.receives_bytes = observers.checker is not None and MPI.get_vendor()[0] != "Open MPI"
        self.receives_bytes &= not (self.is_pickled or self.name.endswith("replace"))

    def __call__(self, comm, values, frame):
        cdef Communicator on = self.observers.communicator_of(comm)
        cdef list parts = []
        cdef long rank
        if on is None:
            return self.call(comm, *values)
        try:
            if self.dest_at >= 0:
                rank, tag = values[self.dest_at], values[self.dest_at + 1]
                if 0 <= rank < on.size:
                    data = PICKLED if self.is_pickled else values[0]
                    parts.append(
                        MpiOperation.__new__(MpiOperation, <int>SEND, self.name, on, data, rank, tag)
                    )
            if self.source_at >= 0:
                rank, tag = values[self.source_at], values[self.source_at + 1]
                if 0 <= rank < on.size or rank == ANY_SOURCE:
                    data = PICKLED if self.is_pickled else values[self.target_at]
                    parts.append(
                        MpiOperation.__new__(MpiOperation, <int>RECEIVE, self.name, on, data, rank, tag)
                    )
                    if self.receives_bytes:
                        values = values[:self.target_at] + (as_bytes(data),) + values[self.target_at + 1:]
        except (TypeError, OverflowError):  # mpi4py will say what is wrong
            parts = []
        return self.run(comm, values, frame, parts)


@cython.final
cdef class CollectiveStarter(Starter):
    """The handler of a collective."""

    def __call__(self, comm, values, frame):
        cdef Communicator on = self.observers.communicator_of(comm)
        if on is None:
            return self.call(comm, *values)
        cdef MpiOperation part = MpiOperation.__new__(MpiOperation, <int>COLLECTIVE, self.name, on, values)
        part.number = on.collectives
        on.collectives += 1
        return self.run(comm, values, frame, [part])


@cython.final
cdef class PersistentStarter(Starter):
    """The handler of Start and Startall."""

    def __call__(self, owner, values, frame):
        cdef list parts = []
        cdef Tracked found
        cdef MpiOperation old
        for request in (owner,) if not values else values[0] if isinstance(values[0], Sequence) else ():
            found = find_request(request)
            if found is not None and found.is_persistent:
                found.parts = [
                    MpiOperation(old.kind, old.name, old.on, old.data, old.peer, old.tag)
                    for old in found.parts
                ]
                found.is_active = True
                parts += found.parts
        return self.observers.start(parts, frame, self.call, owner, values)
