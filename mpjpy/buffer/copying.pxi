# Packs the selected elements of an array into a buffer's bytes, or unpacks them from there.
#
# Uses: positions.pxi

cdef enum:
    BATCH = 1024  # this many positions stay in the first-level cache
    CACHED_BYTES = 1 << 20  # prefetching slows a gather from an array of up to this size


cdef enum Outcome:
    COPIED, NO_MEMORY, BAD_INDEX


cdef struct Elements:
    # The elements of an array that is not empty. Those of each axis lie `strides` bytes apart.
    char* data
    Nest axes
    const mpj_element* element
    char* lowest
    size_t span  # the bytes from `lowest` to the end of the highest element


cdef inline void describe(Elements* elements, cnp.ndarray array) noexcept:
    """Use the fewest axes, so that an array with a single stride has just one."""
    cdef Nest* axes = &elements.axes
    cdef Py_ssize_t extent, stride
    cdef int axis, last = 0
    elements.data = elements.lowest = cnp.PyArray_BYTES(array)
    elements.span = cnp.PyArray_ITEMSIZE(array)
    axes.extents[0], axes.strides[0] = 1, elements.span
    for axis in range(cnp.PyArray_NDIM(array)):
        extent, stride = cnp.PyArray_DIM(array, axis), cnp.PyArray_STRIDE(array, axis)
        if extent == 1:
            continue
        if axes.extents[last] > 1 and axes.strides[last] != stride * extent:
            last += 1
            axes.extents[last] = 1
        axes.extents[last] *= extent
        axes.strides[last] = stride
        elements.lowest += min(stride, 0) * (extent - 1)
        elements.span += max(stride, -stride) * (extent - 1)
    axes.ndim = last + 1


cdef inline bint overlaps(const char* one, size_t size, const char* other, size_t other_size) noexcept:
    return <uintptr_t>one < <uintptr_t>other + other_size and <uintptr_t>other < <uintptr_t>one + size


cdef inline void copy_bytes(char* target, const char* source, size_t count) noexcept:
    if count < LONG_COPY:
        move_bytes(target, source, count)
    else:
        with nogil:
            move_bytes(target, source, count)


cdef Outcome copy_in_batches(
    const Positions* positions, const Elements* array, char* stream, bint unpack
) noexcept nogil:
    """Serve indexes that are not intp, and arrays whose elements are not evenly spaced."""
    cdef Py_ssize_t batch[BATCH]
    cdef Py_ssize_t i, count, done = 0
    while done < positions.count:
        count = min(positions.count - done, <int64_t>BATCH)
        if not list_positions(positions, batch, done, count):
            return BAD_INDEX
        if array.axes.ndim > 1:
            for i in range(count):
                batch[i] = offset_in(&array.axes, batch[i])
        copy_indexed(
            array.data, array.axes.strides[0] if array.axes.ndim == 1 else 1, batch, count, array.element,
            stream + done * array.element.nbytes, unpack, array.span > CACHED_BYTES,
        )
        done += count
    return COPIED


cdef inline Outcome copy_disjoint(
    const Positions* positions, const Elements* array, char* stream, size_t nbytes, bint unpack
) noexcept nogil:
    cdef const Nest* region = &positions.region
    cdef Py_ssize_t strides[MAX_AXES]
    cdef Py_ssize_t step = array.axes.strides[0]
    cdef bint is_copied = True
    cdef int axis
    if not positions.indexes and not region.ndim:
        is_copied = copy_part(
            array.data, array.axes.ndim, array.axes.extents, array.axes.strides, array.element, stream,
            <uint64_t>positions.first * array.element.nbytes, nbytes, unpack,
        )
    elif array.axes.ndim == 1 and positions.index_size == sizeof(Py_ssize_t):
        copy_indexed(
            array.data, step, <const Py_ssize_t*>positions.indexes, positions.count, array.element, stream,
            unpack, array.span > CACHED_BYTES,
        )
    elif array.axes.ndim == 1 and not positions.indexes:
        for axis in range(region.ndim):
            strides[axis] = region.strides[axis] * step
        is_copied = copy_part(
            array.data + positions.first * step, region.ndim, region.extents, strides, array.element, stream,
            0, nbytes, unpack,
        )
    else:
        return copy_in_batches(positions, array, stream, unpack)
    return COPIED if is_copied else NO_MEMORY


cdef int copy_selected(
    Positions* positions, cnp.ndarray array, Element element, char* stream, bint unpack
) except -1:
    """Copy between the selected elements and all of `stream`, in order, so the last write wins.

    The array, the indexes and the stream may overlap. The caller keeps the stream's memory alive.
    """
    cdef size_t nbytes = positions.count * element.nbytes
    cdef Elements elements
    cdef Block staged = None
    cdef char* packed = stream
    cdef Outcome outcome
    if not nbytes:
        return 0
    describe(&elements, array)
    elements.element = &element.c
    if positions.indexes and overlaps(
        positions.indexes, positions.count * positions.index_size,
        elements.lowest if unpack else stream, elements.span if unpack else nbytes,
    ):
        copy = position_array(positions)
        set_indexes(positions, copy, 0)
    if overlaps(elements.lowest, elements.span, stream, nbytes):
        staged = process_arena.take(nbytes)
        packed = staged.data
        if unpack:
            copy_bytes(packed, stream, nbytes)
    if nbytes < LONG_COPY:
        outcome = copy_disjoint(positions, &elements, packed, nbytes, unpack)
    else:
        with nogil:
            outcome = copy_disjoint(positions, &elements, packed, nbytes, unpack)
    if outcome != COPIED:
        raise MemoryError() if outcome == NO_MEMORY else IndexError(buffer_errors.INDEXES_CHANGED)
    if staged is not None and not unpack:
        copy_bytes(stream, packed, nbytes)
    return 0
