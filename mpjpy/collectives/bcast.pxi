# A small payload rides in the opening rounds. A large one then goes down a binomial tree.


@cython.final
@cython.internal
cdef class Relayed(Receive):
    """A receive that keeps its `incoming`, from which the frame is sent on."""

    cdef bint take(self, const char* frame, size_t size, uint64_t token) except -1:
        return False


cdef object bcast(Call call, object payload, object root, object _, object out):
    call.root = checked_root(root, call.size)
    value = spread(call, payload, call.root, out)
    if call.rank == call.root and out is None and isinstance(payload, INDEXED):
        return assign(payload)
    return value


cdef object spread(Call call, payload, int root, out):
    cdef Post post = open_post(call, RIDING_BYTES)
    prepared = prepare(out)
    if call.rank == root:
        post.add(payload, EVERYONE)
    post.go_round(call)
    cdef Parcel parcel = post.arrived[root]
    if call.rank != root and not parcel.whole:
        return receive_from_above(call, root, out, prepared)
    if not parcel.whole:
        send_down(call, root, post.large[EVERYONE])
    call.settled = True
    if call.rank == root:
        return deliver(payload, out)
    return decode(parcel.data, parcel.size, prepared, call.rank, root)


cdef object receive_from_above(Call call, int root, out, prepared):
    cdef int seat = (call.rank - root + call.size) % call.size
    cdef bint relays = seat % 2 == 0 and seat + 1 < call.size
    cdef Receive receive = Relayed.__new__(Relayed) if relays else Receive.__new__(Receive)
    # What is scattered or combined cannot be read back.
    receive.out = None if relays and type(prepared) is not cnp.ndarray else prepared
    call.receive((call.rank - (seat & -seat) + call.size) % call.size, receive)
    finish_round(call)
    if relays:
        send_down(call, root, receive.incoming.relayed(receive.prefix))
    call.settled = True
    if receive.out is not prepared:
        return taken_again(receive.incoming.relayed(receive.prefix), prepared, call.rank, root)
    return receive.result if receive.has_result else receive.incoming.result((call.rank, root, -1))


cdef object taken_again(Outgoing frame, prepared, int rank, int root):
    cdef Incoming incoming = assignment(frame, prepared)
    pour(frame, incoming)
    return incoming.result((rank, root, -1))


cdef int send_down(Call call, int root, Outgoing frame) except -1:
    """Send to this rank's children, the one with the largest subtree first."""
    cdef int seat = (call.rank - root + call.size) % call.size
    cdef int distance = (seat & -seat) // 2 if seat else seats_for(call.size).count
    while distance:
        if seat + distance < call.size:
            call.send((call.rank + distance) % call.size, frame.twin(), STREAM, call.stamp)
        distance //= 2
    return finish_round(call)
