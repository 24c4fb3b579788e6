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


cdef inline Py_ssize_t slab_length(Array array) except -1:
    """Processors differ in the size of a long double, and must cut alike."""
    return SLAB_BYTES // wire_type(dtype_of(array.value)).itemsize


cdef int reduce_by_halves(Call call, Array array, int root, cnp.ndarray result) except -1:
    """Fill `result` with what this rank wants. It may be the input itself."""
    cdef cnp.ndarray source = array.value
    cdef Py_ssize_t count = cnp.PyArray_SIZE(source), start = 0, step = slab_length(array)
    while start < count:
        reduce_slab(call, array, Stretch(start, min(start + step, count)), root, result)
        start += step
    return 0


cdef int reduce_slab(Call call, Array array, Stretch slab, int root, cnp.ndarray result) except -1:
    cdef Path* path = &call.seating.halving
    cdef Hop* hop
    cdef cnp.ndarray mine = stretch(array.value, slab.start, slab.stop), theirs, target
    cdef Stretch held = slab, kept, wanted = wanted_by(call, array.value, root, call.rank)
    cdef int i
    for i in range(path.upward):
        hop, target = &path.hops[i], None
        if hop.kind == HAND_IN:
            mine = swap(call, hop.partner, mine, None)
            break
        kept = half(held, hop.from_below) if hop.kind == SWAP else held
        if hop.decides and wanted.start <= kept.start and kept.stop <= wanted.stop:
            target = part_of(result, wanted, kept)
        theirs = target
        if target is None or result.data == (<cnp.ndarray>array.value).data:
            theirs = scratch(dtype_of(mine), kept.stop - kept.start)
        given = part_of(mine, held, half(held, not hop.from_below)) if hop.kind == SWAP else None
        swap(call, hop.partner, given, theirs)
        mine, held, target = part_of(mine, held, kept), kept, theirs if target is None else target
        if hop.from_below:
            mine = array.combine_into(target, theirs, mine)
        else:
            mine = array.combine_into(target, mine, theirs)
    if mine is not None:
        copy_common(result, wanted, mine, held)
    if root == EVERYONE:
        return double_back(call, slab, result)
    if root == EACH_A_SHARE:
        return hand_out_shares(call, array.value, slab, mine, held, result)
    return bring_to_root(call, slab, root, mine, result)


cdef int copy_common(cnp.ndarray result, Stretch wanted, cnp.ndarray mine, Stretch held) except -1:
    cdef Stretch part = common(held, wanted)
    if part.start < part.stop:
        target, source = part_of(result, wanted, part), part_of(mine, held, part)
        if target.data != source.data:
            cnp.PyArray_CopyInto(target, source)
    return 0


cdef Stretch held_before(Path* path, Stretch slab, int hops) noexcept:
    """Return what this rank works on after the first `hops` of its path."""
    cdef int i
    for i in range(hops):
        if path.hops[i].kind == SWAP:
            slab = half(slab, path.hops[i].from_below)
    return slab


cdef cnp.ndarray swap(Call call, int partner, cnp.ndarray given, cnp.ndarray target):
    """Send `given` and receive into `target`. Either may be None."""
    if given is not None:
        send(call, partner, given)
    cdef Receive receive = None if target is None else expect(call, partner, target)
    finish_round(call)
    return None if receive is None else receive.value()


cdef int double_back(Call call, Stretch slab, cnp.ndarray result) except -1:
    """Undo the halving, so that all ranks get all of `slab`."""
    cdef Path* path = &call.seating.halving
    cdef Hop* hop
    cdef Stretch own, other
    cdef int i
    for i in reversed(range(path.upward)):
        hop = &path.hops[i]
        own = other = held_before(path, slab, i)
        if hop.kind == SWAP:
            own, other = half(own, hop.from_below), half(own, not hop.from_below)
        swap(
            call, hop.partner, None if hop.kind == HAND_IN else stretch(result, own.start, own.stop),
            None if hop.kind == TAKE else stretch(result, other.start, other.stop),
        )
    return 0


cdef int bring_to_root(Call call, Stretch slab, int root, cnp.ndarray mine, cnp.ndarray result) except -1:
    """Undo the halving towards one rank, which sends the slab on if it is not the root."""
    cdef Path* path = &call.seating.halving
    cdef int i, corner = corner_of(call.seating, root), last = at_corner(call.seating, corner)
    cdef Stretch held = held_before(path, slab, path.upward), other
    cdef cnp.ndarray whole = stretch(result, slab.start, slab.stop) if call.rank == root else None
    for i in reversed(range(0 if mine is None else path.upward)):
        if path.hops[i].kind != SWAP:
            continue
        if path.hops[i].from_below != (corner & path.hops[i].bit != 0):
            swap(call, path.hops[i].partner, mine, None)
            return 0
        if whole is None:
            whole = scratch(dtype_of(mine), slab.stop - slab.start)
            copy_common(whole, slab, mine, held)
        held = held_before(path, slab, i)
        other = half(held, not path.hops[i].from_below)
        swap(call, path.hops[i].partner, None, part_of(whole, slab, other))
        mine = part_of(whole, slab, held)
    if last != root and call.rank == last:
        swap(call, root, mine, None)
    elif last != root and call.rank == root:
        swap(call, last, None, whole)
    return 0


cdef int hand_out_shares(
    Call call, cnp.ndarray array, Stretch slab, cnp.ndarray mine, Stretch held, cnp.ndarray result
) except -1:
    """Send each part of this rank's finished stretch straight to the rank that wants it."""
    cdef Stretch part
    cdef int other = 0, beyond = call.size
    while beyond - other > 1:
        if wanted_by(call, array, EACH_A_SHARE, (other + beyond) // 2).start <= held.start:
            other = (other + beyond) // 2
        else:
            beyond = (other + beyond) // 2
    while mine is not None and other < call.size:
        part = common(held, wanted_by(call, array, EACH_A_SHARE, other))
        if part.start >= part.stop:
            break
        if other != call.rank:
            send(call, other, part_of(mine, held, part))
        other += 1
    expect_share(call, wanted_by(call, array, EACH_A_SHARE, call.rank), result, slab, 0, 1)
    return finish_round(call)


cdef int expect_share(
    Call call, Stretch wanted, cnp.ndarray result, Stretch held, int corner, int bit
) except -1:
    """`held` is what the ranks at `corner` have after the swaps below `bit`."""
    cdef Stretch part = common(held, wanted)
    if part.start >= part.stop:
        return 0
    if bit < call.seating.seats.count * call.seating.lanes:
        expect_share(call, wanted, result, half(held, False), corner, 2 * bit)
        expect_share(call, wanted, result, half(held, True), corner | bit, 2 * bit)
    elif at_corner(call.seating, corner) != call.rank:
        expect(call, at_corner(call.seating, corner), part_of(result, wanted, part))
    return 0
