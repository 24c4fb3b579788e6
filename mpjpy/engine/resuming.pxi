# Keeps the message of a receive that a timeout, an interrupt or a lack of memory has cut short.
#
# If such a receive is already matched, it continues, and joins its context's list `interrupted`. Its
# message goes to the `.request` of the exception or to the next receive that matches, whichever
# asks first.
#
# Uses: matching.pxi, context.pxi, operations.pxi, tasks.pxi, receive_operation.pxi


@cython.final
@cython.internal
cdef class ResumedReceive(OperationGroup):
    """A new receive that gets the message of an interrupted one, which is its only member."""

    cdef object out, status
    cdef bint superseded

    cdef object value(self):
        cdef Receive first = self.members[0]
        if self in self.context.interrupted:
            self.context.interrupted.remove(self)
        first.status, first.superseded = self.status, self.superseded
        try:
            value = first.value()
        finally:
            first.superseded = True
        if self.out is first.out or given(self.out) is given(first.out):
            return value
        return assign(value, given(self.out), first.pickle)


cdef Receive first_receive(Operation receive):
    """Return the Receive behind an item of `interrupted`, which may be a ResumedReceive."""
    return (<ResumedReceive>receive).members[0] if type(receive) is ResumedReceive else receive


cdef inline bint holds_message(Operation receive) noexcept:
    """Tell whether `receive` has a message that a later receive could take."""
    if type(receive) is ResumedReceive:
        return True
    if type(receive) is not Receive or receive.error is not None or receive.peer < 0:
        return False
    cdef Incoming incoming = (<Receive>receive).incoming
    return incoming is None or not incoming.refused


cdef bint keep_for_later(Operation receive) except -1:
    """Leave the message of `receive` to the next receive. Tell whether it is in `interrupted` now."""
    if not isinstance(receive, Task):  # the next receive may have the same `out`
        receive.destination = None
    if not holds_message(receive):
        if type(receive) is Receive and (<Receive>receive).message is not None:
            put_message_back(receive)
        return False
    receive.was_cut_short = True
    cdef list interrupted = receive.context.interrupted
    if receive not in interrupted:
        interrupted.insert(0 if type(receive) is ResumedReceive else len(interrupted), receive)
    return True


cdef bint is_resumable(Operation operation) except -1:
    """Tell whether the next receive can still take the message of `operation`, or of a sendrecv."""
    cdef list interrupted = operation.context.interrupted
    if isinstance(operation, OperationGroup):
        if (<OperationGroup>operation).members[0] in interrupted:
            return True
    return operation in interrupted


cdef Operation find_interrupted(Context context, int source, int tag):
    """Return the oldest interrupted receive whose message matches, or None."""
    cdef Operation earlier
    for earlier in context.interrupted:
        if matches(source, tag, earlier.peer, earlier.tag):
            return earlier
    return None


cdef Operation resume_receive(Operation earlier, out, status):
    """Return a new receive that gets the message of the interrupted receive `earlier`."""
    cdef Receive first = first_receive(earlier)
    cdef ResumedReceive resumed = ResumedReceive.__new__(ResumedReceive)
    if scatters(first.out):
        if not is_same_destination(given(out), given(first.out)):
            raise engine_errors.scatter_has_begun()
        out = first.out
    if status is not None and first.has_result:
        first.prefix = prefix_of(first)
    if first.redirected and out is not first.out and given(out) is not given(first.out):
        first.out, first.out_cursor = out, None
    resumed.members, resumed.out, resumed.status = [first], out, status
    resumed.context, resumed.peer, resumed.tag = first.context, first.peer, first.tag
    first.context.interrupted.remove(earlier)
    first.superseded, first.dropped = True, False
    if earlier is not first:
        (<ResumedReceive>earlier).superseded = True
    resumed.done, resumed.outstanding = first.done, 1
    first.parent = None if first.done else resumed
    return resumed
