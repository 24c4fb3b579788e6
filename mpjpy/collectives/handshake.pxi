# The handshake that opens every collective, in which the ranks compare their calls.
#
# Small data goes inline with it, and then the collective has no other round. The executor itself moves
# blocks and arrays of numbers. Any other data is an InlineData, to which it hands over.
#
# Uses: call_state.pxi, forms.pxi, signatures.pxi

cdef uint64_t DISAGREED = 0, FOLLOW_UP = 1, EXPLAINING = 4  # no call has these signatures


cdef struct HostInline:
    mpj_inline methods
    void* owner
    void* message


@cython.internal
@cython.no_gc
cdef class InlineData:
    """Data that Cython adds to each packet of a handshake, and takes from each that arrives."""

    cdef HostInline hooks

    cdef int load(self, Outgoing message) except -1:
        raise NotImplementedError

    cdef int unload(self, const char* data, size_t size, const mpj_step* step) except -1:
        """The bytes are a peer's, and yet unchecked."""
        raise NotImplementedError


cdef mpj_result measure_data(mpj_inline* data, const mpj_step* step, size_t* size) except MPJ_RAISED:
    cdef Outgoing message = <Outgoing>(<HostInline*>data).message
    message.clear()
    (<InlineData>(<HostInline*>data).owner).load(message)
    size[0] = message.remaining
    return MPJ_DONE


cdef mpj_result write_data(mpj_inline* data, const mpj_step* step, char* target) except MPJ_RAISED:
    cdef Outgoing message = <Outgoing>(<HostInline*>data).message
    message.pack_to(target, message.remaining)
    message.clear()
    return MPJ_DONE


cdef mpj_result read_data(
    mpj_inline* data, const mpj_step* step, const char* source, size_t size
) except MPJ_RAISED:
    cdef FloatMode mode = use_default_float_mode()
    try:
        (<InlineData>(<HostInline*>data).owner).unload(source, size, step)
    finally:
        restore_float_mode(mode)
    return MPJ_DONE


cdef inline mpj_inline* hooks_of(Call call, InlineData data) noexcept:
    """Return `data` as the executor takes it. The call keeps it alive."""
    call.data = data
    if data is None:
        return NULL
    data.hooks = HostInline(
        mpj_inline(measure_data, write_data, read_data, True), <void*>data, <void*>call.message
    )
    return &data.hooks.methods


cdef inline int start_inline(Call call, Schedule schedule, uint64_t signature, mpj_inline* data) except -1:
    if call.is_resumed:
        return 0
    call.begun, call.is_long, call.c.signature, call.c.inline_data = True, False, signature, data
    return call.start(schedule, NULL)


cdef inline int open_handshake(Call call, mpj_inline* data, Continuation then) except -1:
    """Start to compare the calls. `then` follows only if all ranks have made the same one."""
    call.then = then
    return start_inline(call, call.owner.handshake, signature_of(call) | 2, data)


@cython.final
@cython.internal
cdef class Folded(InlineData):
    """Any small payload. Every rank computes the same tree of `combine(lower, higher)`."""

    cdef object value, combine
    cdef int rank

    def __init__(self, Call call, value, combine):
        self.value, self.combine, self.rank = value, combine, call.rank

    cdef int load(self, Outgoing message) except -1:
        return message.add_bytes(encode(self.value, HOST_BIG).to_bytes())

    cdef int unload(self, const char* data, size_t size, const mpj_step* step) except -1:
        theirs = decode_whole(data, size, None, self.rank, step.channel.peer, False)
        if step.origin == MPJ_FROM_ALL:
            self.value = theirs
        else:
            pair = (theirs, self.value) if step.origin == MPJ_FROM_LOWER else (self.value, theirs)
            self.value = self.combine(*pair)
        return 0


cdef inline object decode_whole(const char* data, size_t size, prepared, int rank, int source, bint pickle):
    cdef Frame frame
    read_frame(data, size, &frame)
    if FRAME_BYTES + frame.body != size:
        raise garbled(source)
    return decode(data, size, prepared, rank, source, pickle)


async def folded(Call call, value, combine, uint64_t signature=FOLLOW_UP):
    """Return the values of all ranks, combined, in rounds that follow the handshake."""
    cdef Folded data = Folded(call, value, combine)
    start_inline(call, call.owner.handshake, signature, hooks_of(call, data))
    await call
    return data.value


async def on_any_rank(Call call, bint fact):
    call.c.any = fact
    start_inline(call, call.owner.handshake, FOLLOW_UP, NULL)
    await call
    return call.c.any


async def explain(Call call, str text):
    """Return which ranks have said what, after they have found that they disagree."""
    accounts = await folded(call, {text: [call.rank]}, signatures.merge_accounts, EXPLAINING)
    call.settled = True
    return accounts


async def raise_disagreement(Call call, str text=None):
    raise signatures.disagreement(await explain(call, text or in_words(call)))


async def tell_of_failure(Call call, error):
    """Take part in the handshake, so that the others learn of a bad argument on this rank."""
    start_inline(call, call.owner.handshake, DISAGREED, NULL)
    await call
    await explain(call, f"{call.name}, which failed with {type(error).__name__}: {error}")


cdef int barrier(Call call, object _, object __, object ___, object ____) except -1:
    return open_handshake(call, NULL, after_barrier)


cdef object after_barrier(Call call):
    record_outcome(call, NOTHING)


cdef object no_result(Call call):
    return None
