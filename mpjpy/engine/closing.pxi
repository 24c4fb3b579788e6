# The steps of closing.py and lifecycle.py that need the lock.
#
# Uses: finalizers.pxi, transport.pxi, matching.pxi, engine.pxi, context.pxi, operations.pxi,
#       receive_operation.pxi, arrivals.pxi


def mark_closed(Context context):
    """Discard every message that arrives for `context` from now on, and set `received_at_close`."""
    cdef Endpoint endpoint
    context.engine.lock()
    try:
        if not context.closed:
            context.received_at_close = {
                endpoint: endpoint.received for endpoint in context.connected_peers.values()
            }
            context.closed = True
    finally:
        context.engine.unlock()


def empty_queues(Context context, error):
    """Discard the unexpected messages of a closed context, and end its posted receives with `error`."""
    cdef Engine engine = context.engine
    cdef Receive receive
    engine.lock()
    try:
        messages, receives = context.unexpected.entries(), context.posted.entries()
        for message in messages:
            list_add(&engine.discarded, message)
            remove_message(context.unexpected, message)
        for receive in receives:
            receive.was_cut_short = True
            unpost(receive)
            end_operation(receive, error)
        list_remove(context)
    finally:
        engine.unlock()


def drop_unfinished_work(Engine engine):
    """Free all that a stopped engine still holds. The garbage collector does not see these lists."""
    engine.lock()
    empty_list(&engine.transfers)
    empty_list(&engine.task_queues)
    empty_list(&engine.to_open)
    empty_list(&engine.discarded)
    empty_list(&engine.dropped_operations)
    engine.unlock()


cdef void empty_list(LinkedList* members) noexcept:
    while members.first:
        free_after_unlock(<ListNode>members.first)
        list_remove(<ListNode>members.first)


cdef int break_context(Context context, str reason, bint after_peer_error) except -1:
    """Break `context` in the middle of a collective, and release the ranks that wait in it."""
    context.broken = reason  # before any Python code, which a second interrupt could cut short
    context.engine.departures.announce_break(context, after_peer_error)
    return 0
