# The scans of numbers and other small contributions, which go inline with the packets of each round.
#
# Uses: call_state.pxi, schedules.pxi, handshake.pxi, operators.pxi, operands.pxi


@cython.final
@cython.internal
cdef class Prefix(InlineData):
    """The result over the lower ranks `before` this one, and the `total` that includes it."""

    cdef Contribution contribution
    cdef object before, total
    cdef int rank

    cdef int load(self, Outgoing message) except -1:
        return message.add_bytes(encode(self.total, HOST_BIG).to_bytes())

    cdef int unload(self, const char* data, size_t size, const mpj_step* step) except -1:
        lower = decode_whole(data, size, None, self.rank, step.channel.peer, False)
        if not has_form_of(lower, self.total):
            raise garbled(step.channel.peer)
        self.before = lower if self.before is None else self.contribution.join(lower, self.before)
        self.total = self.contribution.join(lower, self.total)
        return 0


async def scanned(Call call, Contribution contribution):
    """Return this rank's result of a `scan` or an `exscan`, or None."""
    cdef Prefix prefix = Prefix.__new__(Prefix)
    prefix.contribution, prefix.total, prefix.rank = contribution, contribution.value, call.rank
    start_inline(call, schedule_for(call.owner, INLINE_SCAN, 0), FOLLOW_UP, hooks_of(call, prefix))
    await call
    return prefix.total if call.dest == EACH_A_PREFIX else prefix.before


cdef bint has_form_of(theirs, own) except -1:
    """The loops that combine two operands take the size of one for that of both."""
    if type(own) is cnp.ndarray:
        return type(theirs) is cnp.ndarray and cnp.PyArray_SAMESHAPE(theirs, own) and (
            theirs.dtype == own.dtype or own.dtype.names and theirs.dtype.names == own.dtype.names
        )
    if type(own) is not list and type(own) is not tuple:
        return type(theirs) in CLASSES
    if type(theirs) is not type(own) or len(theirs) != len(own):
        return False
    for one, other in zip(theirs, own):
        if not has_form_of(one, other):
            return False
    return True
