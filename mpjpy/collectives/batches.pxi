# The arrays of one dtype in a container, which are reduced as one vector.
#
# A large vector is never made: it is packed, reduced and unpacked a slab at a time. Each element
# takes the same tree as in an array of its own, and so gets the same bits.
#
# Uses: views.pxi, call_state.pxi, handshake.pxi, blocks.pxi, operators.pxi, operands.pxi, arrays.pxi,
#       slabs.pxi, totals.pxi, leaves.pxi

cdef enum:
    FINISHED_AT_ONCE = 1 << 15  # elements, which stay in the cache until they are unpacked


cdef int add_native(Cursor cursor, cnp.ndarray array) except -1:
    """Add the elements of `array`, as the bytes that a native, contiguous one would have."""
    cdef cnp.dtype dtype = dtype_of(array)
    cdef Py_ssize_t unit = 1
    if not cnp.PyArray_ISNOTSWAPPED(array):
        unit = dtype.itemsize // (1 + (kind_of(dtype) == b"c"))
    return cursor.add_layout(make_layout(
        array, array.data, array.ndim, <Py_ssize_t*>array.shape, <Py_ssize_t*>array.strides,
        plain_element(dtype.itemsize, unit), -1, None,
    ))


@cython.final
@cython.internal
cdef class Batch:
    """`array` is the whole vector if that `is_small`. Otherwise it is empty, but bounds them all.

    `total` is the whole result, unless that `streams`. `dest` is never EACH_A_SHARE: a slab would
    have few ranks' shares, so each rank picks its own from all of it.
    """

    cdef list leaves
    cdef Call call
    cdef int dest
    cdef cnp.dtype dtype
    cdef WireType wire_type
    cdef Py_ssize_t length
    cdef Array array
    cdef cnp.ndarray total
    cdef bint is_small

    cdef Cursor source(self):
        cdef Cursor cursor = Cursor.__new__(Cursor)
        for leaf in self.leaves:
            add_native(cursor, (<Leaf>leaf).given)
        return cursor

    cdef Array contribution(self, cnp.ndarray vector):
        cdef Array array = array_for(vector, self.array.op, self.call)
        array.count = self.array.count
        return array

    cdef Array whole(self):
        cdef cnp.npy_intp length = self.length
        cdef cnp.ndarray vector = array_over(None, NULL, self.dtype, 1, &length, NULL, 0)
        self.source().pack_to(vector.data, cnp.PyArray_NBYTES(vector))
        return self.contribution(vector)

    cdef Array next_slab(self, Cursor source):
        cdef uint64_t left = source.remaining // self.dtype.itemsize
        cdef uint64_t most = slab_length(self.call, self.array)
        cdef cnp.ndarray slab = scratch(self.dtype, min(most, left))
        source.pack_to(slab.data, cnp.PyArray_NBYTES(slab))
        return self.contribution(slab)

    cdef int get_ready(self, bint may_go_inline) except -1:
        """Do what is due before the handshake: go inline, and find whether integers could overflow."""
        cdef Cursor source
        cdef uint64_t nbytes = self.length * self.wire_type.itemsize
        self.is_small = may_go_inline and nbytes <= self.call.owner.inline_limit
        if self.is_small:
            self.array = self.whole()
            if self.dest >= EVERYONE:
                self.array.totals = bytearray(self.array.wire_bytes())
                self.array.go_inline(self.array.totals)
        elif self.array.may_overflow:
            source = self.source()
            while source.remaining:
                self.array.bound = max(self.array.bound, self.next_slab(source).bound)
        self.call.c.any |= self.array.may_overflow and self.array.bound > self.array.largest_safe(
            self.call.size
        )
        return 0

    cdef bint streams(self) noexcept:
        """After the handshake: tell whether a slab's result can be stored before the next is known."""
        cdef Array array = self.array
        return not (self.is_small or array.op.located or array.sums_integers or array.is_in_doubt)


async def reduce_whole(Batch batch):
    cdef bint is_in_doubt = batch.array.is_in_doubt
    batch.array = batch.whole()
    batch.array.is_in_doubt = is_in_doubt
    batch.total = await reduced_in_slabs(batch.call, batch.array, batch.dest, None)


async def first_wrapped(Batch batch):
    """Return the first leaf in which this rank sees that an integer has wrapped, or None."""
    cdef Leaf leaf
    wrapped = await wrapped_in(batch.call, batch.array, batch.dest, batch.total)
    cdef Py_ssize_t position = wrapped.argmax() if wrapped.any() else batch.length
    for leaf in batch.leaves:
        position -= cnp.PyArray_SIZE(leaf.given)
        if position < 0:
            return leaf


async def stream_batch(Batch batch, Cursor target):
    """Pack, reduce and unpack one slab after another."""
    cdef Cursor source = batch.source()
    cdef Array slab
    while source.remaining:
        slab = batch.next_slab(source)
        total = await reduced_in_slabs(batch.call, slab, batch.dest, slab.value)
        if total is not None and dtype_of(total) is slab.dtype:
            unpack_finished(slab, total, target)
        elif total is not None:
            with np.errstate(all="ignore"):  # an error on one rank would leave the others waiting
                unpack_finished(slab, total, target)
        slab = total = None  # so that the next slab gets the same memory


cdef int unpack_finished(Array slab, cnp.ndarray total, Cursor target) except -1:
    cdef cnp.ndarray part
    cdef Py_ssize_t start
    for start in range(0, total.shape[0], FINISHED_AT_ONCE):
        part = slab.finished(stretch(total, start, min(start + FINISHED_AT_ONCE, total.shape[0])), None)
        target.unpack_from(part.data, cnp.PyArray_NBYTES(part))
    return 0


cdef int join_batch(list batches, Leaf leaf, Operator op, Call call) except -1:
    cdef cnp.dtype dtype = dtype_of(leaf.given)
    cdef WireType element = wire_type(dtype)
    cdef Batch batch
    for batch in batches:
        if batch.wire_type.digest == element.digest:
            break
    else:
        batch = Batch.__new__(Batch)
        batch.leaves, batch.call, batch.wire_type = [], call, element
        batch.dest = EVERYONE if call.dest == EACH_A_SHARE else call.dest
        batch.dtype = dtype if cnp.PyArray_ISNOTSWAPPED(leaf.given) else dtype.newbyteorder("=")
        batch.array = array_for(scratch(batch.dtype, 0), op, call)
        batch.array.count = ranks_in_result(call)
        batches.append(batch)
    batch.leaves.append(leaf)
    batch.length += cnp.PyArray_SIZE(leaf.given)
    return 0


@cython.final
@cython.internal
cdef class Bundle(Contribution):
    """Several contributions in one packet, which starts with the size of each."""

    cdef list members

    def __init__(self, list members):
        self.members, self.value = members, [(<Contribution>member).value for member in members]

    cdef int load(self, Outgoing message) except -1:
        cdef bytes sizes = PyBytes_FromStringAndSize(NULL, 4 * len(self.members))
        cdef char* entry = PyBytes_AS_STRING(sizes)
        cdef uint64_t before
        message.add_bytes(sizes)
        for member in self.members:
            before = message.remaining
            (<InlineData>member).load(message)
            put_uint(entry, message.remaining - before, 4, False)
            entry += 4
        return 0

    cdef int unload(self, const char* data, size_t size, const mpj_step* step) except -1:
        cdef size_t start = 4 * len(self.members), length
        cdef const char* entry = data
        if size < start:
            raise garbled(step.channel.peer)
        for member in self.members:
            length = get_uint(entry, 4, False)
            if length > size - start:
                raise garbled(step.channel.peer)
            (<InlineData>member).unload(data + start, length, step)
            start += length
            entry += 4
        return 0

    cdef object join(self, lower, higher):
        return [(<Contribution>each).join(a, b) for each, a, b in zip(self.members, lower, higher)]
