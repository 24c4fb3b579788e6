# A channel's way through the engine, and its changes between that and a direct route.
#
# Every channel starts in the engine, where each packet is an eager message with a tag that no program
# can name. So threads and the bridge need nothing else, and a plan that runs once sets nothing up.
# With its second message, or a long first one, the writer offers a direct route. It returns to the
# engine when it must not wait for a full route, and when it closes or seems to be deadlocked.
#
# Uses: routes.pxi

cdef enum:
    PACKETS_IN_FLIGHT = 4  # of a long message, through the engine
    LONG_MESSAGE = 1 << 14
    MESSAGES_BETWEEN_TRIES = 64  # after there was no memory for a route


@cython.final
cdef class Channel:
    """The owner of an `mpj_channel`. In reports it stands for a wait on a direct route.

    previous_out   the last route that this rank has closed
    sends          the engine's sends that are not known to have ended
    may_buffer     its run does not wait for the peer, and so may send beyond its credits
    backlog        None, or packets that wait here because the peer has no room for them
    receive        the engine's receive of the next packet, if one is posted
    descriptions   the last few that the peer has asked it to keep, by their digests
    """

    kind, done = "channel", False

    @property
    def peer(self):
        return self.c.peer

    def __del__(self):
        if self.out is not None or self.incoming is not None:
            if not self.context.engine.inherited:  # a forked child shares its parent's routes
                close_channel(self, False)


cdef Channel new_channel(Context context, int rank, int tag):
    cdef Channel channel = Channel.__new__(Channel)
    cdef Peer peer = context.peer(rank)
    channel.context, channel.tag, channel.other_end = context, tag, peer
    channel.c.peer, channel.c.owner = rank, <void*>channel
    channel.c.sent = mpj_counters(0, &peer.messages_sent, &peer.bytes_sent)
    channel.c.received = mpj_counters(0, &peer.messages_received, &peer.bytes_received)
    return channel


cdef int close_channel(Channel channel, bint may_call_mpi) except -1:
    close_writer(channel, may_call_mpi)
    return close_reader(channel, may_call_mpi)


cdef int close_writer(Channel channel, bint may_call_mpi=True) except -1:
    if channel.out is not None:
        channel.previous_out, channel.out, channel.c.out = channel.out, None, NULL
        retire(channel.context.engine, channel.previous_out, may_call_mpi)
        channel.other_end.endpoint.wake_peer()
    return 0


cdef int close_reader(Channel channel, bint may_call_mpi=True) except -1:
    if channel.incoming is not None:
        route, channel.incoming, channel.c.incoming = channel.incoming, None, NULL
        retire(channel.context.engine, route, may_call_mpi)
    return 0


# Sending

cdef bint wants_route(Channel channel, mpj_room* room) except -1:
    """Tell whether a channel that sends through the engine should try a direct route now."""
    cdef Endpoint endpoint = channel.other_end.endpoint
    if not endpoint.direct_route_bytes or channel.c.sent.count < channel.retry_at:
        return False
    if channel.previous_out is not None:  # the reader must catch up first, or memory would have no bound
        return release_if_unused(account_of(channel.context.engine), channel.previous_out)
    return channel.c.sent.count or room.need >= LONG_MESSAGE


cdef bint offer_route(Channel channel, mpj_room* room, Py_ssize_t peers) except -1:
    """Change to a new route, and tell whether there was one."""
    cdef Engine engine = channel.context.engine
    cdef Endpoint endpoint = channel.other_end.endpoint
    cdef Offer offer
    cdef uint64_t packet[7]
    if room.least > LARGEST_SLOT or endpoint.mpi and not endpoint.tags_left:
        return False
    cdef Route route = open_writer(engine, endpoint, room, peers, channel.out, &offer)
    if route is None:
        channel.retry_at = channel.c.sent.count + MESSAGES_BETWEEN_TRIES * (channel.out is None)
        return False
    close_writer(channel)
    memset(packet, 0, sizeof(packet))
    (<mpj_header*>packet).flags = le16(MPJ_OFFER)
    packet[4], packet[5], packet[6] = le64(offer.place), le64(offer.stride), le64(offer.slots)
    send_by_engine(channel, <char*>packet, sizeof(packet), False)
    cdef RouteAccount account = account_of(engine)
    account.nbytes[endpoint.mpi != NULL] += route.nbytes
    route.departed, route.peer = channel.context.departed, channel.c.peer
    channel.out, channel.c.out = route, &route.c
    return True


cdef mpj_result reserve_packet(Channel channel, mpj_room* room, Py_ssize_t peers) except MPJ_RAISED:
    cdef mpj_route* route = channel.c.out
    if route and (room.need > route.made_for or room.least > route.capacity):
        if offer_route(channel, room, peers):
            return MPJ_DONE
        if room.least <= route.capacity:
            route.made_for = room.need
            return MPJ_DONE
    elif not route and wants_route(channel, room) and offer_route(channel, room, peers):
        return MPJ_DONE
    close_writer(channel)
    if channel.sends and room.may_wait and unfinished_sends(channel) >= PACKETS_IN_FLIGHT:
        return MPJ_BLOCKED
    channel.outbox = arena.take(sizeof(mpj_header) + room.size)
    room.packet = channel.outbox.data
    memset(room.packet, 0, sizeof(mpj_header))
    return MPJ_DONE


cdef int send_by_engine(Channel channel, const char* packet, size_t size, bint is_synchronous) except -1:
    """Send a packet, or keep a copy of it while the peer has yet to take one that was beyond its credits."""
    if not (channel.backlog or waits_for_credit(channel)):
        return send_now(channel, packet, size, is_synchronous)
    cdef Block copy = arena.take(size)
    memcpy(copy.data, packet, size)
    channel.backlog = channel.backlog or deque()
    channel.backlog.append(copy)
    return 0


cdef bint send_backlog(Channel channel) except -1:
    """Send what the credits allow, and tell whether there was any."""
    cdef Block packet
    cdef bint has_sent = False
    while channel.backlog and not waits_for_credit(channel):
        packet, has_sent = channel.backlog[0], True
        send_now(channel, packet.data, packet.size, False)
        channel.backlog.popleft()
    return has_sent


cdef int send_now(Channel channel, const char* packet, size_t size, bint is_synchronous) except -1:
    """A synchronous packet paces a long message. Without credits, the engine's flow control does."""
    cdef Outgoing message = Outgoing.__new__(Outgoing)
    message.always_eager = True
    message.add_constant(None, packet, size)
    is_synchronous &= has_credit(channel.other_end.endpoint, size)
    cdef Send send = start_send(
        channel.context, message, channel.c.peer, channel.tag, BUFFERED, is_synchronous
    )
    if not send.done:
        channel.sends, channel.c.has_engine_sends = (channel.sends or []) + [send], True
    return 0


cdef inline bint waits_for_credit(Channel channel) except -1:
    if not channel.sends:
        return False
    cdef Send last = channel.sends[-1]
    return last.error is not None or lacks_credit(last) and (not channel.may_buffer or is_at_limit(channel))


cdef bint is_at_limit(Channel channel) except -1:
    """Tell whether the buffering limit of either rank forbids more packets beyond the credits."""
    cdef uint64_t beyond = sum([(<Send>send).nbytes for send in channel.sends if lacks_credit(send)])
    return channel.other_end.endpoint.is_at_limit or beyond >= MAX_BUFFERED


cdef inline bint lacks_credit(Send send) except -1:
    return not (send.sync or send.done) and send.serial in send.endpoint.awaiting_ack


cdef Py_ssize_t unfinished_sends(Channel channel) except -1:
    """Count the packets that the run must still wait for, or raise the error of one."""
    cdef Send send
    send_backlog(channel)
    cdef list sends = channel.sends or []
    channel.sends = [
        send for send in sends if not send.done and (not channel.may_buffer or lacks_credit(send))
    ]
    channel.c.has_engine_sends = len(channel.sends) > 0
    for send in sends:
        if send.error is not None:
            channel.sends = channel.backlog = None
            raise send.error
    if channel.may_buffer and not is_at_limit(channel):
        return 0
    return len(channel.sends) + len(channel.backlog or ())


# Receiving

@cython.final
@cython.internal
cdef class PacketReceive(Receive):
    """The receive of one packet, which is not a frame. Its result is the packet's bytes."""

    cdef bint unpack_eager(self, const char* data, size_t size) except -1:
        self.result = data[:size]
        return True

    cdef Cursor open(self, bytes prefix):
        self.result = prefix
        return Cursor.__new__(Cursor)


cdef mpj_result fetch_packet(Channel channel) except MPJ_RAISED:
    """Take the next packet from the engine, or follow it if it is an offer."""
    cdef Receive receive = channel.receive
    cdef uint64_t words[7]
    close_reader(channel)
    if receive is None:
        channel.packet, receive = None, PacketReceive.__new__(PacketReceive)
        receive.context, receive.peer, receive.tag = channel.context, channel.c.peer, channel.tag
        post_receive(receive)
        channel.receive = receive
    if not receive.done:
        return MPJ_BLOCKED
    if receive.error is not None:
        channel.receive = None
        raise receive.error
    cdef bytes packet = receive.result
    if <size_t>len(packet) < sizeof(mpj_header):
        return MPJ_GARBLED
    memcpy(words, <char*>packet, min(<size_t>len(packet), sizeof(words)))
    if not le16((<mpj_header*>words).flags) & MPJ_OFFER:
        channel.packet, channel.c.packet, channel.c.packet_size = packet, packet, len(packet)
    elif <size_t>len(packet) == sizeof(words):
        sweep(account_of(channel.context.engine), RETIRED_PER_SWEEP)
        channel.incoming = open_reader(
            channel.other_end.endpoint, Offer(le64(words[4]), le64(words[5]), le64(words[6]))
        )
        channel.c.incoming = NULL if channel.incoming is None else &channel.incoming.c
    channel.receive = None
    return MPJ_DONE if channel.c.packet or channel.c.incoming else MPJ_GARBLED


cdef int tidy(Channel channel) except -1:
    """After a run, free its last packet, and withdraw a receive that no step waits for."""
    if not channel.c.packet:
        channel.packet = None
    if channel.receive is not None and channel.c.receives.issued == channel.c.receives.serving:
        if cancel_receive(channel.receive, WrongStateError("it was withdrawn")):
            channel.receive = None
    return 0


cdef mpj_result keep_description(
    mpj_channel* c, uint64_t digest, const char* data, size_t size
) except MPJ_RAISED:
    """The peer replaces its digests in the same order, so it knows which descriptions are kept."""
    cdef Channel channel = <Channel>c.owner
    if channel.descriptions is None:
        channel.descriptions = {digest: data[:size]}
    else:
        channel.descriptions[digest] = data[:size]
        if len(channel.descriptions) > MPJ_KEPT_DESCRIPTIONS:
            del channel.descriptions[next(iter(channel.descriptions))]
    return MPJ_DONE
