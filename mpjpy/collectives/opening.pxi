# The rounds that open every collective: recursive doubling, in which the ranks compare their calls.
#
# All operations use the same partners, so ranks that disagree still find each other. Small data
# rides along as cargo. The ranks take a power of two of seats: of the first few pairs of ranks,
# the even one hands its cargo to the odd one, and gets the result back.

cdef enum:
    HAND_IN = 0
    HAND_BACK = -1  # any other stage is the bit in which the two seats differ
    RIDING_BYTES = 1 << 13

cdef uint64_t DISAGREED = 0, EXPLAINING = 1  # no signature has these stamps


cdef struct Seats:
    int count, pairs


cdef inline Seats seats_for(int size) noexcept:
    cdef int count = 1
    while count * 2 <= size:
        count *= 2
    return Seats(count, size - count)


cdef inline int seat_of(Seats seats, int rank) noexcept:
    return rank // 2 if rank < 2 * seats.pairs else rank - seats.pairs


cdef inline int holder_of(Seats seats, int seat) noexcept:
    return 2 * seat + 1 if seat < seats.pairs else seat + seats.pairs


@cython.internal
@cython.no_gc
cdef class Cargo:
    cdef int load(self, Outgoing message, int partner, int stage) except -1:
        raise NotImplementedError

    cdef int unload(self, char* data, size_t size, bint from_below, int stage) except -1:
        """Return 1 if the bytes are to stay in the hold."""
        raise NotImplementedError


@cython.final
@cython.internal
cdef class Loaded(Receive):
    """The receive of cargo, which is not a frame. It adds the bytes to the hold.

    That is its own, since it may stay posted after a call that timed out has gone.
    """

    cdef Hold hold

    def __dealloc__(self):
        PyMem_Free(self.hold.data)

    cdef bint take(self, const char* data, size_t size, uint64_t token) except -1:
        memcpy(room_in(&self.hold, size), data, size)
        self.hold.size += size
        return True

    cdef Cursor open(self, bytes prefix):
        cdef Cursor nothing = Cursor.__new__(Cursor)
        self.has_result = self.has_result or self.take(prefix, len(prefix), 0)
        return nothing


cdef inline char* room_in(Hold* hold, size_t size) except NULL:
    """Return room for `size` more bytes. The hold may have moved."""
    cdef char* larger
    if hold.size + size >= hold.capacity:
        larger = <char*>PyMem_Realloc(hold.data, 2 * (hold.size + size) + 64)
        if not larger:
            raise MemoryError()
        hold.data, hold.capacity = larger, 2 * (hold.size + size) + 64
    return hold.data + hold.size


cdef int agree(Call call, Cargo cargo) except -1:
    """Check that all ranks made the same call, while `cargo` goes round."""
    call.stamp = stamp_of(call) | 2
    if not meet(call, call.stamp, cargo):
        raise signatures.disagreement(explain(call, in_words(call)))
    return 0


cdef bint meet(Call call, uint64_t stamp, Cargo cargo) except -1:
    """Tell whether all ranks have `stamp`. Cargo moves only between those that do."""
    cdef Seats seats = seats_for(call.size)
    cdef int rank = call.rank, bit = 1, partner
    cdef bint paired = rank < 2 * seats.pairs
    call.begun = True
    if paired and rank % 2 == 0:
        ship(call, rank + 1, HAND_IN, stamp, cargo)
        return land(call, rank + 1, HAND_BACK, stamp, cargo) != DISAGREED
    if paired:
        stamp = land(call, rank - 1, HAND_IN, stamp, cargo)
    while bit < seats.count:
        partner = holder_of(seats, seat_of(seats, rank) ^ bit)
        ship(call, partner, bit, stamp, cargo)
        stamp = land(call, partner, bit, stamp, cargo)
        bit *= 2
    if paired:
        ship(call, rank - 1, HAND_BACK, stamp, cargo)
        finish_round(call)
    return stamp != DISAGREED


cdef inline int ship(Call call, int partner, int stage, uint64_t stamp, Cargo cargo) except -1:
    """The message is copied into its packet at once, so it may point at any memory."""
    try:
        if cargo is not None and stamp != DISAGREED:
            cargo.load(call.message, partner, stage)
        return call.send(partner, call.message, STREAM, stamp)
    finally:
        call.message.clear()


cdef uint64_t land(Call call, int partner, int stage, uint64_t stamp, Cargo cargo) except? 0:
    cdef Receive theirs = call.loaded
    cdef size_t before = call.hold.size
    cdef bint stays = False
    call.post(partner, theirs)
    wait_for(call, theirs)
    if theirs.error is not None:
        raise theirs.error
    count_received(theirs)
    finish_round(call)
    theirs.prefix = None
    if theirs.token != stamp:
        stamp = DISAGREED
    if cargo is not None and stamp != DISAGREED:
        stays = cargo.unload(
            call.hold.data + before, call.hold.size - before, partner < call.rank, stage
        )
    if not stays:
        call.hold.size = before
    return stamp


@cython.final
@cython.internal
cdef class Folded(Cargo):
    """Any small payload. Every rank computes the same tree of `combine(lower, higher)`."""

    cdef object value, combine
    cdef int rank

    def __init__(self, Call call, value, combine):
        self.value, self.combine, self.rank = value, combine, call.rank

    cdef int load(self, Outgoing message, int partner, int stage) except -1:
        return message.add_bytes(encode(self.value, HOST_BIG).to_bytes())

    cdef int unload(self, char* data, size_t size, bint from_below, int stage) except -1:
        theirs = decode(data, size, None, self.rank, self.rank)
        if stage == HAND_BACK:
            self.value = theirs
        else:
            self.value = self.combine(*((theirs, self.value) if from_below else (self.value, theirs)))
        return 0


cdef object explain(Call call, str text):
    """Return which ranks have said what, after they have found that they disagree."""
    cdef Folded accounts = Folded(call, {text: [call.rank]}, signatures.merge_accounts)
    meet(call, EXPLAINING, accounts)
    call.settled = True
    return accounts.value


cdef inline bint on_any_rank(Call call, bint fact) except -1:
    return not meet(call, DISAGREED if fact else EXPLAINING, None)


cdef object barrier(Call call, object _, object __, object ___, object ____):
    agree(call, None)
