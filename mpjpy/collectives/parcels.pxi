# Payloads from one rank to another, or to all.
#
# Each rides in the opening rounds as a parcel, by way of the seats between its two ends. A small
# parcel holds its whole frame. A large one holds only an array's header, so that its receiver knows
# what fits before anything lands, and the frame follows as an ordinary message.

cdef enum:
    LABEL_BYTES = 16
    EVERYONE = -1
    PARTNERS = 8  # large parcels in flight at once, which bounds the memory of their rings


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(32)
cdef class Parcel:
    """Its label has four numbers: `source`, `dest`, `size` and `whole`. `data` follows that."""

    cdef bytes holder
    cdef char* data
    cdef int source, dest
    cdef size_t size
    cdef bint whole


cdef inline Parcel parcel_at(bytes holder, char* label):
    cdef Parcel parcel = Parcel.__new__(Parcel)
    parcel.holder, parcel.data = holder, label + LABEL_BYTES
    parcel.source, parcel.dest = get_uint(label, 4, False), <int32_t>get_uint(label + 4, 4, False)
    parcel.size, parcel.whole = get_uint(label + 8, 4, False), label[12]
    return parcel


@cython.final
@cython.internal
cdef class Post(Cargo):
    """The parcels that one rank holds, and the `large` frames that it has yet to send, by rank."""

    cdef list parcels
    cdef dict large
    cdef Seats seats
    cdef int rank

    cdef int add(self, Outgoing frame, int dest, size_t most_riding, bint at_risk) except -1:
        """Send a frame. If it is `at_risk`, what arrives may overwrite its payload."""
        cdef bint whole = frame.remaining <= most_riding
        cdef size_t size = frame.remaining if whole else 0 if frame.has_objects else frame.parts[0].size
        cdef bytes holder = PyBytes_FromStringAndSize(NULL, LABEL_BYTES + size)
        cdef char* label = holder
        put_uint(label, self.rank, 4, False)
        put_uint(label + 4, dest, 4, False)
        put_uint(label + 8, size | <uint64_t>whole << 32, 8, False)
        if whole:
            frame.pack_to(label + LABEL_BYTES, size)
        else:
            memcpy(label + LABEL_BYTES, frame.parts[0].constant, size)
            if at_risk:
                frame.detach()
            self.large = {} if self.large is None else self.large
            self.large[dest] = frame
        self.parcels.append(parcel_at(holder, label))
        return 0

    cdef int load(self, Outgoing message, int partner, int stage) except -1:
        cdef Parcel parcel
        cdef Py_ssize_t kept = 0
        cdef bint leaves
        for parcel in self.parcels:
            if parcel.dest == EVERYONE or stage == HAND_IN:
                leaves = True
            elif stage == HAND_BACK:
                leaves = parcel.dest == partner
            else:
                leaves = (seat_of(self.seats, parcel.dest) ^ seat_of(self.seats, self.rank)) & stage
            if leaves:
                message.add_constant(parcel.holder, parcel.data - LABEL_BYTES, LABEL_BYTES + parcel.size)
            if not leaves or parcel.dest == EVERYONE and stage != HAND_IN:
                self.parcels[kept] = parcel
                kept += 1
        if kept < len(self.parcels):
            del self.parcels[kept:]
        return 0

    cdef int unload(self, bytes data, bint from_below, int stage) except -1:
        cdef char* label = data
        cdef Parcel parcel
        while label < <char*>data + len(data):
            parcel = parcel_at(data, label)
            self.parcels.append(parcel)
            label = parcel.data + parcel.size
        return 0

    cdef list by_source(self, int size):
        cdef list parcels = [None] * size
        for parcel in self.parcels:
            parcels[(<Parcel>parcel).source] = parcel
        return parcels


cdef Post new_post(Call call):
    cdef Post post = Post.__new__(Post)
    post.parcels, post.seats, post.rank = [], seats_for(call.size), call.rank
    return post


cdef Post post_to_each(Call call, parts, out):
    """Return the post that takes `parts[r]` to each rank r."""
    cdef Post post = new_post(call)
    cdef size_t most_riding = max(2 * RIDING_BYTES // call.size, 256)
    cdef Outgoing frame
    cdef int dest, at_risk = -1
    for dest in range(call.size):
        frame = encode(parts[dest], call.order)
        if at_risk < 0 and frame.remaining > most_riding:
            at_risk = out is not None and overlap(parts, out)
        post.add(frame, dest, most_riding, at_risk > 0)
    return post


cdef object one_each(parts, int size):
    if not is_plain(parts) and type(parts) is not list and type(parts) is not tuple:
        parts = foreign.as_sequence(parts)
    if type(parts) is cnp.ndarray and not (<cnp.ndarray>parts).ndim:
        raise foreign.not_one_each(parts)
    if len(parts) != size:
        raise ValueError(f"parts has {len(parts)} items, but there are {size} ranks")
    return rows_of(parts) if type(parts) is cnp.ndarray else parts


cdef list unwrap(Call call, Post post, list parcels, outs):
    """Send and receive what is large, and return the value of each parcel, in its prepared `out`.

    Both lists are by source. The payload of an error holds all the values.
    """
    cdef list values = parcels[:]
    cdef Parcel parcel
    cdef int source
    carry_large(call, post, values, outs)
    call.settled = True
    failure = None
    for source in range(call.size):
        got = values[source]
        try:
            if type(got) is Parcel:
                parcel, out = <Parcel>got, None if outs is None else outs[source]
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


cdef inline bint is_large(parcel) noexcept:
    return parcel is not None and not (<Parcel>parcel).whole


cdef int carry_large(Call call, Post post, list parcels, outs) except -1:
    """Replace each large parcel by what has received its frame. Rank r sends to r + 1 first."""
    cdef int step, source, size = call.size
    cdef Outgoing frame
    cdef bint busy = False
    for step in range(1, size + 1):
        frame = frame_for(post, (call.rank + step) % size)
        source = (call.rank + size - step) % size
        if is_large(parcels[source]):
            out = None if outs is None else outs[source]
            if step == size:  # this rank's own, copied while the others are on their way
                parcels[source] = assignment(frame, out)
                pour(frame, parcels[source])
            else:
                parcels[source], busy = expect(call, source, out), True
        if frame is not None and step < size:
            call.send((call.rank + step) % size, frame, STREAM, call.stamp)
            busy = True
        if busy and (step % PARTNERS == 0 or step == size):
            finish_round(call)
    return 0


cdef inline Outgoing frame_for(Post post, int dest):
    if post.large is None:
        return None
    if EVERYONE in post.large:
        return (<Outgoing>post.large[EVERYONE]).twin()
    return post.large.get(dest)
