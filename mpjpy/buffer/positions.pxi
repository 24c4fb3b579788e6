# Selections of an array's elements, or of a list's items, by their positions in logical C order.
#
# A selection is checked against the length when it is made, so a copy cannot fail halfway.
#
# Uses: arguments.pxi


cdef struct Nest:
    # Nested loops, the last of them innermost.
    int ndim
    Py_ssize_t extents[MAX_AXES]
    Py_ssize_t strides[MAX_AXES]


cdef inline Py_ssize_t offset_in(const Nest* nest, size_t number) noexcept nogil:
    """Return the sum of each loop's counter times its stride, in the step with this `number`."""
    cdef Py_ssize_t offset = 0
    cdef int axis
    for axis in range(nest.ndim - 1, 0, -1):
        offset += <Py_ssize_t>(number % <size_t>nest.extents[axis]) * nest.strides[axis]
        number //= <size_t>nest.extents[axis]
    return offset + <Py_ssize_t>number * nest.strides[0]


cdef struct Positions:
    # A sequence of `count` positions below `length`. A count of INT64_MAX stands for any larger one.
    # They are the integers at `indexes`, unless that is NULL. Then they are `first` plus the offsets of
    # `region`, or consecutive from `first` on if that has no loops.
    int64_t count
    Py_ssize_t length, first
    const char* indexes  # borrowed from an array
    Py_ssize_t index_size
    KernelType index_type
    Nest region


cdef inline bint list_positions(
    const Positions* positions, Py_ssize_t* target, Py_ssize_t start, Py_ssize_t count
) noexcept nogil:
    """Write `count` of the positions, from number `start` on. Return False if one is outside."""
    cdef const Nest* region = &positions.region
    cdef Py_ssize_t i
    if positions.indexes:
        return read_indexes(
            positions.index_type, positions.indexes + start * positions.index_size, count, positions.length,
            False, target,
        )
    for i in range(count):
        target[i] = positions.first + (offset_in(region, start + i) if region.ndim else start + i)
    return True


cdef cnp.ndarray position_array(const Positions* positions):
    cdef cnp.npy_intp count = positions.count
    cdef cnp.ndarray array = cnp.PyArray_SimpleNew(1, &count, cnp.NPY_INTP)
    if not list_positions(positions, <Py_ssize_t*>cnp.PyArray_DATA(array), 0, count):
        raise IndexError(buffer_errors.INDEXES_CHANGED)
    return array


cdef inline void set_range(Positions* positions, Py_ssize_t length, Py_ssize_t first, int64_t count) noexcept:
    positions.length, positions.first, positions.count = length, first, count
    positions.indexes, positions.index_size, positions.region.ndim = NULL, 0, 0


cdef inline void set_indexes(Positions* positions, cnp.ndarray integers, Py_ssize_t first) noexcept:
    positions.index_type, positions.index_size = kernel_type(integers), cnp.PyArray_ITEMSIZE(integers)
    positions.indexes = cnp.PyArray_BYTES(integers) + first * positions.index_size


cdef inline int select_range(Positions* positions, Py_ssize_t length, offset, count) except -1:
    """Select `count` elements from `offset` on. With None, all that follow."""
    cdef Py_ssize_t first = saturated(offset)
    cdef Py_ssize_t wanted = 0 if count is None else size_from(count, "count")
    if not 0 <= first <= length - wanted:
        raise buffer_errors.range_outside(length, offset, count)
    set_range(positions, length, first, length - first if count is None else wanted)
    return 0


cdef inline int select_indexed(
    Positions* positions, Py_ssize_t length, cnp.ndarray integers, Py_ssize_t first, Py_ssize_t count
) except -1:
    """Select by `count` entries of what `integers_of` gave, from `first` on. The caller keeps that alive."""
    set_range(positions, length, 0, count)
    set_indexes(positions, integers, first)
    if not list_positions(positions, NULL, 0, count):
        raise buffer_errors.indexes_outside(length, integers[first:first + count])
    return 0


cdef int select_region(
    Positions* positions, Py_ssize_t length, offset, Py_ssize_t ndim, extents, Py_ssize_t first_extent,
    strides, Py_ssize_t first_stride,
) except -1:
    """Select the positions `offset + sum(i[d] * strides[d])`, the last index varying fastest."""
    set_range(positions, length, saturated(offset), 1)
    cdef Nest* region = &positions.region
    cdef Py_ssize_t axis, extent, stride
    cdef int64_t span, below = 0, above = 0  # the room that the axes so far have left on each side
    cdef bint is_inside = 0 <= positions.first < length
    if is_inside:
        below, above = positions.first, length - 1 - positions.first
    for axis in range(ndim):
        extent = size_from(entry_of(extents, first_extent + axis), "an extent")
        stride = saturated(entry_of(strides, first_stride + axis))
        positions.count = bounded_product(positions.count, extent)
        if extent < 2 or not is_inside:
            continue
        if product_overflows(extent - 1, stride, &span) or not -below <= span <= above:
            is_inside = False
        elif span < 0:
            below += span
        else:
            above -= span
        if region.ndim < MAX_AXES:  # with more, the count is too large for any copy
            region.extents[region.ndim], region.strides[region.ndim] = extent, stride
            region.ndim += 1
    if positions.count and not is_inside:
        raise buffer_errors.region_outside(
            length, offset, extents[first_extent:first_extent + ndim],
            strides[first_stride:first_stride + ndim],
        )
    return 0
