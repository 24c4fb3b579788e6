# Closing a communicator, and what that means for the ranks that stay.


@cython.final
cdef class Farewell:
    """What a rank says when it closes a context."""

    cdef readonly str reason
    cdef uint64_t collectives, received
    cdef frozenset refused


cdef int hear_farewell(Engine engine, Packet packet, bytes text) except -1:
    cdef Context context = context_of(engine, packet.context)
    cdef Farewell farewell = Farewell.__new__(Farewell)
    if context is not None:
        farewell.reason, farewell.collectives, farewell.received, refused = msgpack.unpackb(text)
        farewell.refused = frozenset(refused)
        context.gone[packet.source] = farewell
        engine.departures = True
        enlist_for_review(context, packet.source)
    return 0


cdef int enlist_for_review(Context context, int rank) except -1:
    """Have the dropped operations that wait for `rank` looked at: no call will wait for them."""
    cdef Engine engine = context.engine
    cdef Pending pending
    if not context.has_dropped:
        return 0
    cdef Peer peer = context.peers[rank]
    waiting = [] if peer is None else list(peer.link.unanswered.values())
    for pending in waiting + (context.posted.entries() if context.posted.length else []):
        if pending.whole is not None:
            pending = pending.whole
        if pending.dropped and pending.context is context and not pending.chain:
            enlist(&engine.dropped, pending)
            engine.chores = True
    return 0


cdef int mark_losses(Engine engine) except -1:
    """Enter each lost rank as gone, in every context that does not know of it yet."""
    cdef Context context
    cdef Farewell farewell
    for context in list(engine.contexts.values()):
        if context.size and context.losses < len(engine.lost):
            context.losses = len(engine.lost)
            for rank in range(context.size):
                farewell = Farewell.__new__(Farewell)
                farewell.reason, farewell.refused = context.peer(rank).link.lost, frozenset()
                if farewell.reason is not None and rank not in context.gone:
                    context.gone[rank] = farewell
                    enlist_for_review(context, rank)
    return 0


cdef object departure(Context context, int source, int tag):
    """Return the error for a wait on `source` that nothing can end any more, or else None."""
    cdef Farewell farewell
    if tag == COLLECTIVE_TAG:
        # A collective needs every rank, also those that this one does not hear from directly.
        for rank, farewell in context.gone.items():
            if farewell.collectives <= context.collectives:
                return PeerError(
                    f"rank {context.rank} waits in {context.call} for rank {rank}, "
                    f"which {farewell.reason}"
                )
    if source in context.gone:
        return PeerError(
            f"rank {context.rank} waits for rank {source}, which {context.gone[source].reason}"
        )
    if source == ANY_RANK and 0 < len(context.gone) == context.size - 1 and bystanders.none():
        rank, farewell = next(reversed(context.gone.items()))
        return PeerError(
            f"rank {context.rank} waits for any rank, but all the others have left; the last was "
            f"rank {rank}, which {farewell.reason}"
        )
    return None


cdef int give_up(Context context, str reason) except -1:
    """Break `context` in the middle of a collective, and release the ranks that wait in it."""
    cdef Peer peer
    context.broken = reason
    try:
        text = reason.encode()
        peers = [context.peer(rank) for rank in range(context.size) if rank != context.rank]
        context.engine.lock()
        try:
            for peer in peers:
                control(
                    context.engine, peer.link, GAVE_UP, context.collectives, text, peer.context,
                    context.rank,
                )
        finally:
            context.engine.unlock()
    except MemoryError:
        pass  # they learn of it when this rank closes
    return 0


cdef int hear_giving_up(Engine engine, Packet packet, bytes text) except -1:
    cdef Context context = context_of(engine, packet.context)
    if context is not None and (context.given_up is None or packet.token < context.given_up[0]):
        context.given_up = packet.token, packet.source, text.decode()
    return 0


cdef int check_nobody_gave_up(Context context) except -1:
    if context.given_up is not None and context.given_up[0] <= context.collectives:
        raise PeerError(
            f"rank {context.rank} waits in {context.call} for rank {context.given_up[1]}, whose "
            f"communicator is broken: {context.given_up[2]}"
        )
    return 0


cdef list close_context(Context context, str reason):
    cdef Engine engine = context.engine
    cdef Peer peer
    cdef Entry entry
    if engine.contexts.get(context.number) is None:
        return []
    delist(context)
    peers = [context.peer(rank) for rank in range(context.size) if rank != context.rank]
    error = WrongStateError("the communicator was closed before a message came")
    engine.lock()
    try:
        context.closed = True
        receives, messages = context.posted.entries(), context.unexpected.entries()
        for message in messages:
            context.refused.setdefault((<Message>message).link, []).append((<Message>message).serial)
            enlist(&engine.unwanted, message)
            remove_message(context.unexpected, message)
        for receive in receives:
            (<Receive>receive).told = True
            unpost(receive)
            end(receive, error)
        for peer in peers:
            text = msgpack.packb(
                [reason, context.collectives, peer.link.received, context.refused.get(peer.link, [])]
            )
            control(engine, peer.link, FAREWELL, 0, text, peer.context, context.rank)
        engine.contexts.pop(context.number, None)
    finally:
        engine.unlock()
    failures, context.failures = context.failures + unseen_failures(engine, context), []
    try:
        reports.warn_of_leftovers(
            context.rank,
            [(entry.peer, entry.tag) for entry in context.abandoned + messages if entry.tag >= 0],
            [(entry.peer, entry.tag) for entry in receives if entry.tag >= EVERY_TAG],
        )
    except Warning as warning:  # it is set to raise
        failures.append(warning)
    return failures


cdef int forget(Context context) except -1:
    for receive in context.posted.entries():
        unpost(receive)
        end(receive, WrongStateError("this rank has ended"))
    for message in context.unexpected.entries():
        delist(message)
        remove_message(context.unexpected, message)
    delist(context)
    context.closed = True
    return 0
