# The arrays of one dtype in a container, which are reduced as one vector.
#
# A large vector is never made: it is packed, reduced and unpacked a slab at a time. Each element
# takes the same tree as in an array of its own, and so gets the same bits.

cdef enum:
    MOST_COMPARISONS = 1 << 22  # of two arrays' addresses
    FULL_SLAB_RANKS = 16  # with fewer a slab is shorter, and stays in the cache while it is reduced
    FINISHED_AT_ONCE = 1 << 15  # elements, which stay in the cache until they are unpacked

cdef dict ELEMENTS = {}


cdef int add_native(Cursor cursor, cnp.ndarray array) except -1:
    """Add the elements of `array`, as the bytes that a native, contiguous one would have."""
    cdef cnp.dtype dtype = dtype_of(array)
    cdef Py_ssize_t unit = 1
    if not cnp.PyArray_ISNOTSWAPPED(array):
        unit = dtype.itemsize // (1 + (kind_of(dtype) == b"c"))
    element = ELEMENTS.get(dtype.itemsize << 8 | unit)
    if element is None:
        element = ELEMENTS[dtype.itemsize << 8 | unit] = Element([(0, dtype.itemsize, unit)])
    return cursor.add_layout(make_layout(
        array, array.data, array.ndim, <Py_ssize_t*>array.shape, <Py_ssize_t*>array.strides,
        element, -1, None,
    ))


@cython.final
@cython.internal
cdef class Batch:
    """`array` is the whole vector if that `is_small`. Otherwise it is empty, but bounds them all.

    `total` is the whole result, unless that `streams`. `root` is never EACH_A_SHARE: a slab would
    have few ranks' shares, so each rank picks its own from all of it.
    """

    cdef list leaves
    cdef Call call
    cdef int root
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

    cdef Array operand(self, cnp.ndarray vector):
        cdef Array array = array_for(vector, self.array.op, self.call.rank)
        array.count = self.array.count
        return array

    cdef Array whole(self):
        cdef cnp.npy_intp length = self.length
        cdef cnp.ndarray vector = array_over(None, NULL, self.dtype, 1, &length, NULL, 0)
        self.source().pack_to(vector.data, cnp.PyArray_NBYTES(vector))
        return self.operand(vector)

    cdef Array next_slab(self, Cursor source):
        cdef uint64_t left = source.remaining // self.dtype.itemsize
        cdef uint64_t most = slab_length(self.array) * min(self.call.size, FULL_SLAB_RANKS) // FULL_SLAB_RANKS
        cdef cnp.ndarray slab = scratch(self.dtype, min(most, left))
        source.pack_to(slab.data, cnp.PyArray_NBYTES(slab))
        return self.operand(slab)

    cdef Array cargo(self):
        """Return what the opening rounds must carry."""
        cdef Cursor source
        self.is_small = self.length * self.wire_type.itemsize <= self.call.seating.riding
        if self.is_small:
            self.array = self.whole()
            self.array.rides = self.root >= EVERYONE
        elif self.array.may_overflow:
            source = self.source()
            while source.remaining:
                self.array.bound = max(self.array.bound, self.next_slab(source).bound)
        return self.array

    cdef bint streams(self) noexcept:
        """After the opening: tell whether a slab's result can be stored before the next is known."""
        cdef Array array = self.array
        return not (self.is_small or array.op.located or array.sums_integers or array.is_in_doubt())

    cdef cnp.ndarray reduced(self, Array array, cnp.ndarray result):
        """Return `result`, filled; or another vector with the same; or None if this rank gets none."""
        if self.root < EVERYONE:
            return scan_by_doubling(self.call, array)[self.root == EACH_A_PREFIX]
        if self.call.size == 1:
            return array.value
        result = None if gets_nothing(self.call, self.root) else result
        reduce_by_halves(self.call, array, self.root, result)
        return result

    cdef int reduce_whole(self) except -1:
        cdef double bound = self.array.bound
        self.array = self.whole()
        self.array.bound = bound
        self.total = self.reduced(self.array, new_like(self.array.value))
        return 0

    cdef Leaf first_wrapped(self):
        """Return the first leaf in which this rank sees that an integer has wrapped, or None."""
        cdef Leaf leaf
        wrapped = wrapped_in(self.call, self.array, self.root, self.total)
        cdef Py_ssize_t position = wrapped.argmax() if wrapped.any() else self.length
        for leaf in self.leaves:
            position -= cnp.PyArray_SIZE(leaf.given)
            if position < 0:
                return leaf

    cdef int stream(self, Cursor target) except -1:
        cdef Cursor source = self.source()
        cdef Array slab
        cdef cnp.ndarray total, part
        cdef Py_ssize_t start, stop
        while source.remaining:
            slab = self.next_slab(source)
            total = self.reduced(slab, slab.value)
            stop = 0
            while total is not None and stop < total.shape[0]:
                start, stop = stop, min(stop + FINISHED_AT_ONCE, total.shape[0])
                part = slab.finished(stretch(total, start, stop), None)
                target.unpack_from(part.data, cnp.PyArray_NBYTES(part))
            slab = total = part = None  # so that the next slab gets the same memory
        return 0


cdef int join_batch(list batches, Leaf leaf, Operator op, Call call, int root) except -1:
    cdef cnp.dtype dtype = dtype_of(leaf.given)
    cdef WireType element = wire_type(dtype)
    cdef Batch batch
    for batch in batches:
        if batch.wire_type.digest == element.digest:
            break
    else:
        batch = Batch.__new__(Batch)
        batch.leaves, batch.call, batch.wire_type = [], call, element
        batch.root = EVERYONE if root == EACH_A_SHARE else root
        batch.dtype = dtype if cnp.PyArray_ISNOTSWAPPED(leaf.given) else dtype.newbyteorder("=")
        batch.array = array_for(scratch(batch.dtype, 0), op, call.rank)
        batch.array.count = ranks_in_result(call, root)
        batches.append(batch)
    batch.leaves.append(leaf)
    batch.length += cnp.PyArray_SIZE(leaf.given)
    return 0


cdef int protect_inputs(list leaves) except -1:
    """Copy each input that another's result might overwrite, as with a model's tied weights.

    A leaf's `value` is where its result will be streamed, or None.
    """
    cdef Leaf leaf, other
    cdef list arrays = [leaf.value for leaf in leaves]
    arrays += [leaf.given for leaf in leaves if not is_in_place(leaf)]
    if not share_memory(tuple(arrays)):
        return 0
    for leaf in leaves:
        for other in leaves:
            if len(leaves) * <uint64_t>len(leaves) > MOST_COMPARISONS or other.value is not None and (
                arrays_overlap(leaf.given, other.value) and not (other is leaf and is_in_place(leaf))
            ):
                leaf.given = leaf.given.copy()
                break
    return 0


cdef bint is_in_place(Leaf leaf) noexcept:
    """Tell whether each element's result goes where that element lies."""
    cdef cnp.ndarray given = <cnp.ndarray>leaf.given, target = <cnp.ndarray>leaf.value
    return target is not None and given.data == target.data and (
        cnp.PyArray_SAMESHAPE(given, target)
        and cnp.PyArray_ITEMSIZE(given) == cnp.PyArray_ITEMSIZE(target)
        and not memcmp(given.strides, target.strides, given.ndim * sizeof(cnp.npy_intp))
    )


@cython.final
@cython.internal
cdef class Bundle(Operand):
    """Several operands in one message. As cargo it starts with the size of each."""

    cdef list operands

    def __init__(self, list operands):
        self.operands, self.value = operands, [(<Operand>operand).value for operand in operands]

    cdef int load(self, Outgoing message, Hop* hop) except -1:
        cdef bytes sizes = PyBytes_FromStringAndSize(NULL, 4 * len(self.operands))
        cdef char* entry = PyBytes_AS_STRING(sizes)
        cdef uint64_t before
        message.add_bytes(sizes)
        for operand in self.operands:
            before = message.remaining
            (<Operand>operand).load(message, hop)
            put_uint(entry, message.remaining - before, 4, False)
            entry += 4
        return 0

    cdef int unload(self, char* entry, size_t size, Hop* hop) except -1:
        cdef size_t start = 4 * len(self.operands), length
        cdef char* cargo = entry
        if size < start:
            raise garbled(hop.partner)
        for operand in self.operands:
            length = get_uint(entry, 4, False)
            if length > size - start:
                raise garbled(hop.partner)
            (<Operand>operand).unload(cargo + start, length, hop)
            start += length
            entry += 4
        return 0

    cdef object join(self, lower, higher):
        return [(<Operand>each).join(a, b) for each, a, b in zip(self.operands, lower, higher)]
