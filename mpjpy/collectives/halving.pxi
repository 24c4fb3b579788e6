# Reductions of large arrays, by recursive halving (Rabenseifner's algorithm).
#
# In each round a seat gives half of its stretch to its partner, and combines the other half. That
# is the tree of the opening rounds, so a result has the same bits at every size.

cdef enum:
    SLAB_BYTES = 1 << 23  # reduced at a time, which bounds the memory


cdef struct Stretch:
    Py_ssize_t start, stop


cdef inline Stretch half(Stretch whole, bint upper) noexcept:
    cdef Py_ssize_t middle = whole.start + (whole.stop - whole.start) // 2
    return Stretch(middle, whole.stop) if upper else Stretch(whole.start, middle)


cdef Stretch stretch_of(Stretch slab, int seat, int below) noexcept:
    """Return what `seat` keeps of `slab` after the rounds of the bits under `below`."""
    cdef int bit = 1
    while bit < below:
        slab = half(slab, seat & bit)
        bit *= 2
    return slab


cdef inline Stretch common(Stretch one, Stretch other) noexcept:
    return Stretch(max(one.start, other.start), min(one.stop, other.stop))


cdef inline cnp.ndarray part_of(cnp.ndarray array, Stretch covered, Stretch part):
    """Return `part` of an array that holds the elements `covered`."""
    return stretch(array, part.start - covered.start, part.stop - covered.start)


cdef Stretch wanted_by(Call call, cnp.ndarray array, int root, int rank) noexcept:
    """Return the elements of the result that `rank` gets."""
    cdef Py_ssize_t count = cnp.PyArray_SIZE(array), rows
    if root != EACH_A_SHARE:
        return Stretch(0, count if root == EVERYONE or root == rank else 0)
    rows = array.shape[0]
    return Stretch(
        share_start(rows, call.size, rank) * (count // rows),
        share_start(rows, call.size, rank + 1) * (count // rows),
    )


cdef int reduce_by_halves(Call call, Array array, int root, cnp.ndarray result) except -1:
    """Fill `result` with what this rank wants. It may be the input itself."""
    cdef cnp.ndarray source = array.value
    cdef Py_ssize_t count = cnp.PyArray_SIZE(source), start = 0
    # Processors differ in the size of a long double, and must cut alike.
    cdef Py_ssize_t step = SLAB_BYTES // wire_type(dtype_of(source)).itemsize
    while start < count:
        reduce_slab(call, array, Stretch(start, min(start + step, count)), root, result)
        start += step
    return 0


cdef int reduce_slab(Call call, Array array, Stretch slab, int root, cnp.ndarray result) except -1:
    cdef Seats seats = seats_for(call.size)
    cdef int rank = call.rank, seat = seat_of(seats, rank), bit = 1, partner
    cdef cnp.ndarray mine = stretch(array.value, slab.start, slab.stop), theirs, target
    cdef Stretch held = slab, kept, wanted = wanted_by(call, array.value, root, rank)
    if holder_of(seats, seat) != rank:
        swap(call, rank + 1, mine, None)
        return hand_out(call, array, slab, root, None, result)
    if rank < 2 * seats.pairs:
        theirs = swap(call, rank - 1, None, scratch(dtype_of(mine), len(mine)))
        mine = array.combine_into(theirs, theirs, mine)
    while bit < seats.count:
        partner, kept = holder_of(seats, seat ^ bit), half(held, seat & bit)
        target = None
        if 2 * bit == seats.count and wanted.start <= kept.start and kept.stop <= wanted.stop:
            target = part_of(result, wanted, kept)
        theirs = target
        if target is None or result.data == (<cnp.ndarray>array.value).data:
            theirs = scratch(dtype_of(mine), kept.stop - kept.start)
        swap(call, partner, part_of(mine, held, half(held, not seat & bit)), theirs)
        mine, held, target = part_of(mine, held, kept), kept, theirs if target is None else target
        if seat & bit:
            mine = array.combine_into(target, theirs, mine)
        else:
            mine = array.combine_into(target, mine, theirs)
        bit *= 2
    return hand_out(call, array, slab, root, mine, result)


cdef cnp.ndarray swap(Call call, int partner, cnp.ndarray given, cnp.ndarray target):
    """Send `given` and receive into `target`. Either may be None."""
    if given is not None:
        send(call, partner, given)
    cdef Receive receive = None if target is None else expect(call, partner, target)
    finish_round(call)
    return None if receive is None else receive.value()


cdef int hand_out(
    Call call, Array array, Stretch slab, int root, cnp.ndarray mine, cnp.ndarray result
) except -1:
    """Bring each seat's finished stretch, `mine` here, to the ranks that want it."""
    cdef Seats seats = seats_for(call.size)
    cdef Stretch wanted = wanted_by(call, array.value, root, call.rank), part
    cdef Stretch held = stretch_of(slab, seat_of(seats, call.rank), seats.count)
    cdef int other
    part = common(held, wanted)
    if mine is not None and part.start < part.stop:
        target, source = part_of(result, wanted, part), part_of(mine, held, part)
        if target.data != source.data:
            cnp.PyArray_CopyInto(target, source)
    if root == EVERYONE:
        return double_back(call, seats, slab, result)
    for other in range(call.size if mine is not None else 0):
        part = common(held, wanted_by(call, array.value, root, other))
        if other != call.rank and part.start < part.stop:
            send(call, other, part_of(mine, held, part))
    for other in range(seats.count if wanted.start < wanted.stop else 0):
        part = common(stretch_of(slab, other, seats.count), wanted)
        if holder_of(seats, other) != call.rank and part.start < part.stop:
            expect(call, holder_of(seats, other), part_of(result, wanted, part))
    return finish_round(call)


cdef int double_back(Call call, Seats seats, Stretch slab, cnp.ndarray result) except -1:
    """Undo the halving, so that all ranks get all of `slab`."""
    cdef int rank = call.rank, seat = seat_of(seats, rank), bit = seats.count // 2
    cdef Stretch own, other
    if holder_of(seats, seat) != rank:
        swap(call, rank + 1, None, stretch(result, slab.start, slab.stop))
        return 0
    while bit:
        own, other = stretch_of(slab, seat, 2 * bit), stretch_of(slab, seat ^ bit, 2 * bit)
        swap(
            call, holder_of(seats, seat ^ bit), stretch(result, own.start, own.stop),
            stretch(result, other.start, other.stop),
        )
        bit //= 2
    if rank < 2 * seats.pairs:
        swap(call, rank - 1, stretch(result, slab.start, slab.stop), None)
    return 0
