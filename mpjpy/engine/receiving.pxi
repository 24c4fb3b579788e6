# Starts one of the program's receives. Matching continues in arrivals.pxi.
#
# Uses: context.pxi, operations.pxi, receive_operation.pxi, arrivals.pxi, resuming.pxi,
#       destinations.pxi


cdef Operation start_receive(
    Context context, int source, int tag, object out, object status, RequestBase request=None
):
    """Post a receive, and bind it to `request` if there is one. `out` is from the codec's `prepare`."""
    cdef Receive receive = Receive.__new__(Receive)
    cdef Operation operation = receive
    context.check_usable()
    receive.context, receive.peer, receive.tag = context, source, tag
    receive.out, receive.status = out, status
    earlier = find_interrupted(context, source, tag) if context.interrupted else None
    destination = None
    if request is not None and out is not None and source != NO_RANK:
        destination = new_destination(context.engine, out, None)
    if source == NO_RANK:
        receive.done, receive.tag = True, EVERY_TAG
    elif earlier is not None:
        operation = resume_receive(earlier, out, status)
    else:
        post_receive(receive)
    if request is not None:
        operation.destination = destination
        bind_request(request, operation)
    return operation
