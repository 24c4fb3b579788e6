# Payloads from one rank to another, or to all.
#
# Each rides in the opening rounds as a parcel, by way of the seats between its two ends. A small
# parcel holds its whole frame. A large one holds only an array's header, so that its receiver knows
# what fits before anything lands, and the frame follows as an ordinary message.

cdef enum:
    LABEL_BYTES = 16
    EVERYONE = -1
    PARTNERS = 8  # large parcels in flight at once, which bounds the memory of their rings


cdef struct Parcel:
    # In the hold, a label with `source`, `dest`, `size` and `whole` comes before `data`.
    char* data
    size_t size
    int source, dest
    bint whole


cdef inline Parcel parcel_at(char* label) noexcept:
    return Parcel(
        label + LABEL_BYTES, get_uint(label + 8, 4, False), get_uint(label, 4, False),
        <int32_t>get_uint(label + 4, 4, False), label[12],
    )


@cython.final
@cython.internal
cdef class Post(Cargo):
    """The parcels in a rank's hold, and the `large` frames that it has yet to send, by rank.

    After the opening, `arrived` has the parcel from each rank; its `data` is NULL if none came.
    """

    cdef Hold* hold
    cdef dict large
    cdef Parcel* arrived
    cdef Seats seats
    cdef int rank, order
    cdef size_t most_riding

    def __dealloc__(self):
        PyMem_Free(self.arrived)

    cdef inline void label(self, int dest, size_t size, bint whole) noexcept:
        cdef char* label = self.hold.data + self.hold.size
        put_uint(label, self.rank | <uint64_t>dest << 32, 8, False)
        put_uint(label + 8, size | <uint64_t>whole << 32, 8, False)
        self.hold.size += LABEL_BYTES + size

    cdef int add(self, payload, int dest) except -1:
        cdef size_t size
        cdef char* room
        cdef Outgoing frame
        if type(payload) is cnp.ndarray:
            if is_plain(payload) and self.add_view(view_of(payload), dest):
                return 0
        else:
            room = room_in(self.hold, LABEL_BYTES + PLAIN_FRAME_BYTES)
            size = write_plain(room + LABEL_BYTES, payload, self.order, False)
            if 0 < size <= self.most_riding:
                self.label(dest, size, True)
                return 0
        frame = encode(payload, self.order)
        cdef bint whole = frame.remaining <= self.most_riding
        size = frame.remaining if whole else 0 if frame.has_objects else frame.parts[0].size
        room = room_in(self.hold, LABEL_BYTES + size) + LABEL_BYTES
        if whole:
            frame.pack_to(room, size)
        else:
            memcpy(room, frame.parts[0].constant, size)
            self.large = {} if self.large is None else self.large
            self.large[dest] = frame
        self.label(dest, size, whole)
        return 0

    cdef bint add_view(self, View view, int dest) except -1:
        """Add a small array of numbers, and tell whether it is one."""
        if not cnp.PyTypeNum_ISNUMBER((<cnp.dtype>view.dtype).type_num):
            return False
        cdef ArrayHeader header = header_for(view, self.order, False)
        if header.nbytes > self.most_riding:
            return False
        cdef size_t size = FRAME_BYTES + header.size + header.nbytes
        cdef char* frame = room_in(self.hold, LABEL_BYTES + size) + LABEL_BYTES
        write_frame(frame, Frame(header.big, False, False, size - FRAME_BYTES))
        memcpy(frame + FRAME_BYTES, PyBytes_AS_STRING(header.to_bytes()), header.size)
        header.move(view, frame + FRAME_BYTES + header.size, False)
        self.label(dest, size, True)
        return True

    cdef inline int protect(self, payloads, out) except -1:
        """Copy the large frames if what arrives in `out` might overwrite their `payloads`."""
        if self.large is not None and out is not None and overlap(payloads, out):
            for frame in self.large.values():
                (<Outgoing>frame).detach()
        return 0

    cdef int load(self, Outgoing message, int partner, int stage) except -1:
        cdef char* label = self.hold.data
        cdef Parcel parcel
        cdef bint leaves
        cdef int away
        while label < self.hold.data + self.hold.size:
            parcel = parcel_at(label)
            if parcel.dest == EVERYONE or stage == HAND_IN:
                leaves = True
            elif stage == HAND_BACK:
                leaves = parcel.dest == partner
            else:
                away = seat_of(self.seats, parcel.dest) ^ seat_of(self.seats, self.rank)
                leaves = away & -away == stage  # with a lower bit, it has left already
            if leaves:
                message.add_constant(None, label, LABEL_BYTES + parcel.size)
            label = parcel.data + parcel.size
        return 0

    cdef int unload(self, char* data, size_t size, bint from_below, int stage) except -1:
        return 1

    cdef int go_round(self, Call call) except -1:
        agree(call, self)
        cdef char* label = self.hold.data
        cdef Parcel parcel
        memset(self.arrived, 0, call.size * sizeof(Parcel))
        while label < self.hold.data + self.hold.size:
            parcel = parcel_at(label)
            if parcel.dest == self.rank or parcel.dest == EVERYONE:
                self.arrived[parcel.source] = parcel
            label = parcel.data + parcel.size
        return 0


cdef Post open_post(Call call, size_t most_riding):
    cdef Post post = <Post>call.post_office
    if post is None:
        post = Post.__new__(Post)
        post.arrived = <Parcel*>PyMem_Malloc(call.size * sizeof(Parcel))
        if not post.arrived:
            raise MemoryError()
        post.hold, post.seats, post.rank = call.hold, seats_for(call.size), call.rank
        call.post_office = post
    post.order, post.most_riding, call.hold.size = call.order, min(most_riding, MAX_MESSAGE // 2), 0
    return post


cdef Post post_to_each(Call call, whole, int axis, out):
    """Return the post that takes each rank its item of `whole`, or its share along `axis`."""
    cdef Post post = open_post(call, max(2 * RIDING_BYTES // call.size, 256))
    cdef Py_ssize_t shape[MAX_AXES]
    cdef int dest = 0
    if type(whole) is cnp.ndarray:
        while dest < call.size and post.add_view(share_of(whole, axis, call.size, dest, shape), dest):
            dest += 1
    if dest < call.size:
        if axis >= 0:
            parts = cut(whole, axis, shares(whole.shape[axis], call.size))
        else:
            parts = rows_of(whole) if type(whole) is cnp.ndarray else whole
        for dest in range(dest, call.size):
            post.add(parts[dest], dest)
        post.protect(whole, out)
    return post


cdef object one_each(parts, int size):
    if not is_plain(parts) and type(parts) is not list and type(parts) is not tuple:
        parts = foreign.as_sequence(parts)
    if type(parts) is cnp.ndarray and not (<cnp.ndarray>parts).ndim:
        raise foreign.not_one_each(parts)
    if len(parts) != size:
        raise ValueError(f"parts has {len(parts)} items, but there are {size} ranks")
    return parts


cdef list unwrap(Call call, Post post, outs):
    """Send and receive what is large, and return the value from each rank, in its prepared `out`.

    The payload of an error holds all the values.
    """
    cdef list values = [None] * call.size
    cdef Parcel parcel
    cdef int source
    carry_large(call, post, values, outs)
    call.settled = True
    failure = None
    for source in range(call.size):
        parcel, got = post.arrived[source], values[source]
        try:
            if parcel.whole:
                out = None if outs is None else outs[source]
                values[source] = decode(parcel.data, parcel.size, out, call.rank, source)
            elif type(got) is Receive:
                values[source] = (<Receive>got).value()
            elif got is not None:
                values[source] = (<Incoming>got).result((call.rank, source, -1))
        except Error as error:
            values[source] = error.payload
            failure = failure or error
    if failure is not None:
        failure.payload = values
        raise failure
    return values


cdef int carry_large(Call call, Post post, list takers, outs) except -1:
    """Put into `takers` what has received each large parcel's frame. Rank r sends to r + 1 first."""
    cdef int step, source, size = call.size
    cdef Outgoing frame
    for step in range(1, size + 1):
        frame = frame_for(post, (call.rank + step) % size)
        source = (call.rank + size - step) % size
        if frame is not None and step < size:
            call.send((call.rank + step) % size, frame, STREAM, call.stamp)
        if post.arrived[source].data and not post.arrived[source].whole:
            out = None if outs is None else outs[source]
            if step == size:  # this rank's own, copied while the others are on their way
                takers[source] = assignment(frame, out)
                pour(frame, takers[source])
            else:
                takers[source] = expect(call, source, out)
        if step % PARTNERS == 0 or step == size:
            finish_round(call)
    return 0


cdef inline Outgoing frame_for(Post post, int dest):
    if post.large is None:
        return None
    if EVERYONE in post.large:
        return (<Outgoing>post.large[EVERYONE]).twin()
    return post.large.get(dest)
