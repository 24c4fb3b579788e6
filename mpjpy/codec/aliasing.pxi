# Tells whether a payload and a destination might share memory, by comparing ranges of addresses.
#
# Uses: constants.pxi, value_kinds.pxi, tree_walk.pxi, identities.pxi

cdef enum:
    MAX_PAIRS = 10000


cpdef bint overlap(object payload, object out) except -1:
    """Return False only if no array of `payload` can share memory with one of `out`."""
    if type(payload) is cnp.ndarray and type(out) is cnp.ndarray:
        return arrays_overlap(payload, out)
    cdef list sources = memory_in(payload), targets = memory_in(out)
    # A single source is always compared, which costs no more than listing the targets did.
    if (len(sources) - 1) * len(targets) > MAX_PAIRS:
        return True
    for source in sources:
        for target in targets:
            if source is None or target is None or arrays_overlap(source, target):
                return True
    return False


@cython.final
@cython.internal
cdef class MemoryWalk(TreeWalk):
    """The walk that lists each array, and None for memory that is hidden in another object."""

    cdef list found
    cdef IdentityTable seen

    cdef object visit(self, value, partner, const PathStep* path):
        if type(value) is cnp.ndarray:
            self.found.append(value)
        elif type(value) is INDEXED:
            self.found.append(PARTS_OF(value)[0])
        elif not is_container(value):
            if not is_scalar(value):
                self.found.append(foreign_values.memory_behind(value))
        elif self.depth > MAX_DEPTH:
            self.found.append(None)
        elif self.seen.state_of(value) == UNSEEN:
            self.seen.set_state(value, ENCODED)
            if not is_plain_container(value):  # the attributes of a subclass travel too
                self.visit_items(getattr(value, "__dict__", ()), None, path)
            self.visit_items(value, None, path)
        return value


cdef list memory_in(value):
    cdef MemoryWalk walk = MemoryWalk.__new__(MemoryWalk)
    walk.found, walk.seen, walk.skips_scalars = [], IdentityTable.__new__(IdentityTable), True
    walk.run(value, None, None)
    return walk.found


cdef bint arrays_overlap(cnp.ndarray one, cnp.ndarray other) noexcept:
    cdef size_t low[2]
    cdef size_t high[2]
    return address_range(one, low, high) and address_range(other, low + 1, high + 1) and (
        low[0] < high[1] and low[1] < high[0]
    )


cdef bint address_range(cnp.ndarray array, size_t* low, size_t* high) noexcept:
    """Find the first address of `array` and the address past its end. Return False if it is empty."""
    cdef Py_ssize_t reach
    cdef int i
    low[0] = <size_t>cnp.PyArray_DATA(array)
    high[0] = low[0] + cnp.PyArray_ITEMSIZE(array)
    for i in range(cnp.PyArray_NDIM(array)):
        if not cnp.PyArray_DIM(array, i):
            return False
        reach = cnp.PyArray_STRIDE(array, i) * (cnp.PyArray_DIM(array, i) - 1)
        low[0] += min(reach, 0)
        high[0] += max(reach, 0)
    return True


cdef struct AddressRange:
    size_t low, high


cdef int by_address(const void* one, const void* other) noexcept nogil:
    cdef size_t first = (<AddressRange*>one).low, second = (<AddressRange*>other).low
    return (first > second) - (first < second)


cdef bint share_memory(tuple arrays) except -1:
    """Tell whether any two of the host arrays might share memory."""
    cdef AddressRange* ranges = <AddressRange*>PyMem_Malloc(len(arrays) * sizeof(AddressRange))
    cdef Py_ssize_t count = 0, i = 1
    if not ranges:
        raise MemoryError()
    for array in arrays:
        if type(array) is cnp.ndarray:
            count += address_range(array, &ranges[count].low, &ranges[count].high)
    qsort(ranges, count, sizeof(AddressRange), by_address)
    while i < count and ranges[i - 1].high <= ranges[i].low:
        i += 1
    PyMem_Free(ranges)
    return i < count
