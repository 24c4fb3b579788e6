# Looks for a message without receiving it.
#
# Uses: transport.pxi, matching.pxi, engine.pxi, context.pxi, operations.pxi, receive_operation.pxi,
#       progress.pxi, resuming.pxi, deferred_work.pxi, waiting.pxi, destinations.pxi, requests.pxi


@cython.final
cdef class Probe(Operation):
    """An operation that is ready once a matching message is unexpected or has an interrupted receive."""

    kind = "probe"
    cdef bytes prefix

    cdef bint ready(self) except -1:
        cdef Message message
        cdef Operation earlier
        if not self.done:
            earlier = find_interrupted(self.context, self.peer, self.tag)
            message = find_message(self.context.unexpected, self.peer, self.tag)
            if earlier is not None:
                self.prefix = prefix_of(first_receive(earlier))
                self.peer, self.tag = earlier.peer, earlier.tag
            elif message is not None:
                self.peer, self.tag, self.prefix = message.peer, message.tag, message.prefix
            self.done = earlier is not None or message is not None
        return self.done

    cdef object value(self):
        Operation.value(self)
        return fill_status(Status.__new__(Status), self.peer, self.tag, self.prefix)


cdef Probe new_probe(Context context, int source, int tag):
    cdef Probe operation = Probe.__new__(Probe)
    context.check_usable()
    operation.context, operation.peer, operation.tag = context, source, tag
    if source == NO_RANK:
        operation.done, operation.tag = True, EVERY_TAG
    elif source >= 0:
        operation.endpoint = context.peer(source).endpoint
    return operation


cdef object probe(Context context, int source, int tag, double timeout):
    cdef Probe operation = new_probe(context, source, tag)
    if not wait(context.engine, operation, timeout):
        raise timed_out(operation, timeout, None)
    raise_failures(context)
    return operation.value()


cdef inline bint still_has_none(Context context, int source, int tag) except -1:
    """Just after a poll of everything has found nothing, poll only what is cheap, as a wait does."""
    cdef Engine engine = context.engine
    cdef Endpoint endpoint = None
    if source == NO_RANK or engine.oversubscribed or engine.has_departures or context.interrupted or (
        now() > engine.last_test + SPIN_BUDGET or not has_nothing_due(context)
    ):
        return False
    if source >= 0:
        endpoint = peer_of(context, source).endpoint
    engine.lock()
    try:
        return not progress_locked(engine, endpoint, None, False) and (
            find_message(context.unexpected, source, tag) is None
        )
    finally:
        engine.unlock()


cdef object iprobe(Context context, int source, int tag):
    if still_has_none(context, source, tag):
        return None
    cdef Probe operation = new_probe(context, source, tag)
    if not test_for_program(context.engine, operation):
        return None
    raise_failures(context)
    if operation.error is not None and (source, tag) not in context.failed_probes:
        # A loop that receives what is left ends at the first None. Only a loop that waits for a
        # message asks again, and that one gets the PeerError.
        context.failed_probes.add((source, tag))
        return None
    return operation.value()
