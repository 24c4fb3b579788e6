# Connects the waits with departures.py, which deals with ranks that have left a communicator.
#
# Waits call these functions often, so each one only filters out the operations that cannot be
# affected. The caller does not hold the lock.
#
# Uses: context.pxi, operations.pxi, tasks.pxi, receive_operation.pxi, arrivals.pxi


cdef list engine_parts(Task task):
    """A rank closes its direct routes before it leaves, so a task ends up waiting in the engine."""
    return [part for part in task.unfinished() if isinstance(part, Operation)]


cdef int fail_if_peer_left(Operation operation) except -1:
    """End each part of `operation` with PeerError if the rank that it waits for has left."""
    cdef Context context = operation.context
    if isinstance(operation, OperationGroup):
        for member in (<OperationGroup>operation).members[(<OperationGroup>operation).finished:]:
            fail_if_peer_left(member)
        return 0
    if context is None or context.first_departure is None or operation.ready():
        return 0
    if isinstance(operation, Task):
        for part in engine_parts(operation):
            fail_if_peer_left(part)
        return 0
    if not (
        operation.peer in context.departed
        or operation.peer == ANY_RANK and len(context.departed) == context.size - 1
    ):
        return 0
    if isinstance(operation, Receive) and (<Receive>operation).matched:
        return 0
    error = context.engine.departures.error_of(operation)
    if error is None:
        return 0
    if isinstance(operation, Receive):
        cancel_receive(operation, error)
    else:
        context.engine.lock()
        end_operation(operation, error)
        context.engine.unlock()
    return 0


cdef int request_close_notices(Operation operation) except -1:
    """Make sure that this rank learns of it if a rank that `operation` waits for leaves."""
    cdef Context context = operation.context
    cdef OperationGroup group
    cdef Peer peer
    cdef Py_ssize_t index
    if isinstance(operation, OperationGroup):
        group, index = <OperationGroup>operation, (<OperationGroup>operation).finished
        while index < len(group.members):
            request_close_notices(group.members[index])
            index += 1
    elif operation.done or context is None or context.size <= NOTIFY_ALL_RANKS or context.closed:
        pass
    elif isinstance(operation, Task):
        for part in engine_parts(operation):
            request_close_notices(part)
    elif operation.peer >= 0 and operation.peer != context.rank:
        peer = peer_of(context, operation.peer)
        if not (peer.asked_for_notice or peer.messages_received):
            context.engine.departures.ask_for_notice(context, operation.peer)
    elif operation.peer == ANY_RANK and (context.departed or not context.successors_asked):
        context.engine.departures.ask_successors(context)
    return 0


def review_dropped_operations(Context context, int rank):
    """Have the dropped operations that may depend on `rank` checked, since no call waits for them."""
    cdef Operation operation
    if not context.has_dropped_requests:
        return
    cdef Peer peer = context.peers[rank]
    waiting = [] if peer is None else list(peer.endpoint.awaiting_ack.values())
    waiting += context.posted.entries() if context.posted.length else []
    for operation in waiting + [task for queue in context.task_queues for task in queue.tasks]:
        if operation.parent is not None:
            operation = operation.parent
        if operation.dropped and operation.context is context and not operation.in_list:
            finish_dropped_later(context.engine, operation)
