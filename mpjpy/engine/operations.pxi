# The operations that a rank can wait for, and what happens when one ends.
#
# Uses: finalizers.pxi, transport.pxi, matching.pxi, engine.pxi


cdef class Operation(QueueEntry):
    """Something that a rank can wait for. Once it is `done`, `error` is None or its exception.

    parent          the OperationGroup that counts it as outstanding, or None
    request         its handle, if it has one; the program may have `dropped` that
    was_cut_short   a timeout or an interrupt has already told the program that it did not end
    progress_count  how often its transfer has moved
    communicator    its Comm, kept until the end because a Comm that is dropped closes
    destination     its entry in destinations.pxi, which keeps other receives out of its `out`
    """

    needs_any = False  # whether it is ready as soon as any one of its unfinished parts is

    cdef bint ready(self) except -1:
        return self.done

    cdef object value(self):
        """Return the result or raise the error, once it is ready. This runs without the lock."""
        if self.error is not None:
            raise self.error

    def unfinished(self):
        """Return the sends, receives and probes that have not ended."""
        return [] if self.done else [self]


@cython.final
cdef class Send(Operation):
    """A send. `outstanding` counts what it waits for: its transfers, and perhaps an ACK."""

    kind = "send"


cdef class OperationGroup(Operation):
    """An operation that is ready when all its `members` are. The first `finished` of them are."""

    cdef bint ready(self) except -1:
        cdef Operation member
        while self.finished < len(self.members):
            member = <Operation>self.members[self.finished]
            if not member.ready():
                self.context, self.peer = member.context, member.peer
                self.endpoint, self.transfer = member.endpoint, member.transfer
                return False
            self.finished += 1
        return True

    def unfinished(self):
        return [part for member in self.members for part in member.unfinished()]


cdef class RequestBase(ListNode):
    """The fields of a Request that the engine updates. requests.pxi adds the public methods.

    `position` is -1, or its index in the latest list that `wait_any` scanned, of `list_length` items.
    """


cdef void mark_completed(RequestBase request) noexcept:
    cdef Engine engine = request.engine
    list_add(&engine.completed if request.position < 0 else &engine.completed_for_any, request)
    engine.completions_for_any += request.position >= 0


cdef void bind_request(RequestBase request, Operation operation) noexcept:
    request.operation, operation.request, operation.dropped = operation, <PyObject*>request, False
    if operation.done:
        mark_completed(request)
    wake_progress_thread(request.engine)


cdef inline void finish_dropped_later(Engine engine, Operation operation) noexcept:
    list_add(&engine.dropped_operations, operation)
    engine.has_deferred_work = True


cdef void end_operation(Operation operation, object error) noexcept:
    """Make `operation` done, with an `error` or None, and tell its parent or its request."""
    cdef Engine engine = operation.context.engine
    cdef OperationGroup parent = <OperationGroup>operation.parent
    if operation.done:
        return
    operation.done, operation.error = True, error
    if reference_count(<PyObject*>operation.communicator) == 1:
        free_after_unlock(operation.communicator)
    operation.transfer = operation.parent = operation.communicator = None
    engine.events += 1
    if parent is not None:
        parent.outstanding -= 1
        if not parent.outstanding:
            end_operation(parent, None)
    if operation.request:
        mark_completed(<RequestBase>operation.request)
    elif operation.dropped:
        finish_dropped_later(engine, operation)


cdef void decrement_outstanding(Send send) noexcept:
    """Count one of the transfers of `send`, or its ACK, as complete."""
    send.outstanding -= 1
    if not send.outstanding:
        end_operation(send, None)
