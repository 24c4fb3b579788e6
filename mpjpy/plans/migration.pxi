# `Domain.migrate`: finds the owner of each row, and has the collectives move the rows.
#
# Uses: positions.pxi


cdef object migrate(Comm comm, Boxes boxes, x, tuple others, timeout):
    cdef Call call = begin(comm.collectives, comm.order, "Domain.migrate", timeout)
    cdef mpj_sorted_rows rows
    cdef mpj_positions positions
    cdef Py_ssize_t staying
    cdef list arrays, results
    try:
        arrays = checked_rows(as_positions(x, boxes.ndim), others)
        call.more = migration_signature(boxes, arrays)
        lists = sort_rows(boxes, arrays[0], call.rank, &rows)
        staying = len(arrays[0]) - rows.leaving_count
        results = exchange_rows(call, arrays, rows_by_owner(&rows, call.size), staying)
    except BaseException as error:
        finish_call(call, error)
        raise
    finish_call(call, None)
    for array, result in zip(arrays, results):
        copy_staying_rows(array, result, &rows)
    positions = positions_in(results[0])
    mpj_wrap_rows(boxes.axes, &positions, rows.wrapped, rows.wrapped_count)
    mpj_wrap_rows(boxes.axes, &positions, NULL, positions.count - staying)
    del lists
    return tuple(results) if others else results[0]


cdef list checked_rows(cnp.ndarray x, tuple others):
    cdef list arrays = [x]
    cdef cnp.dtype dtype
    for number, array in enumerate(others):
        if type(array) is cnp.ndarray and cnp.PyArray_NDIM(array) and cnp.PyArray_DIM(array, 0) == x.shape[0]:
            dtype = <cnp.dtype>cnp.PyArray_DESCR(array)
            if not has_metadata(dtype) and (cnp.PyArray_ISNUMBER(array) or not (<object>dtype).hasobject):
                arrays.append(array)
                continue
        arrays.append(particle_arguments.checked_rows(array, x.shape[0], f"arrays[{number}]"))
    return arrays


cdef str migration_signature(Boxes boxes, list arrays):
    cdef list types = []
    cdef cnp.ndarray array
    cdef int axis
    for array in arrays:
        types.append(wire_type(<object>cnp.PyArray_DESCR(array)))
        for axis in range(1, array.ndim):
            types.append(array.shape[axis])
    if types != boxes.last_types:
        boxes.last_signature = particle_arguments.migration_in_words(boxes.geometry, arrays)
        boxes.last_types = types
    return boxes.last_signature


cdef cnp.ndarray sort_rows(Boxes boxes, cnp.ndarray x, int rank, mpj_sorted_rows* rows):
    """Return the memory of the lists in `rows`."""
    cdef mpj_positions positions = positions_in(x)
    cdef Py_ssize_t count = positions.count, bad
    cdef cnp.ndarray lists = scratch(INTP, 3 * count)  # of which only a part is touched
    rows.leaving, rows.wrapped = <ptrdiff_t*>lists.data, <ptrdiff_t*>lists.data + count
    rows.dests = <int32_t*>(<ptrdiff_t*>lists.data + 2 * count)
    if count < MANY_ROWS:
        bad = mpj_sort_rows(boxes.axes, &positions, boxes.box, rank, rows)
    else:
        with nogil:
            bad = mpj_sort_rows(boxes.axes, &positions, boxes.box, rank, rows)
    if bad >= 0:
        raise misplaced(boxes, x, bad)
    return lists


cdef dict rows_by_owner(const mpj_sorted_rows* rows, int size):
    """Return the leaving rows of each rank that gets any, by a counting sort."""
    cdef cnp.ndarray ordered = scratch(INTP, rows.leaving_count)
    cdef Py_ssize_t start = 0, count, i
    cdef dict by_owner = {}
    cdef Py_ssize_t* places = <Py_ssize_t*>PyMem_Calloc(size, sizeof(Py_ssize_t))
    cdef int dest
    if not places:
        raise MemoryError()
    try:
        for i in range(rows.leaving_count):
            places[rows.dests[i]] += 1
        for dest in range(size):
            count, places[dest] = places[dest], start
            if count:
                by_owner[dest] = stretch(ordered, start, start + count)
                start += count
        for i in range(rows.leaving_count):
            (<ptrdiff_t*>ordered.data)[places[rows.dests[i]]] = rows.leaving[i]
            places[rows.dests[i]] += 1
    finally:
        PyMem_Free(places)
    return by_owner


cdef int copy_staying_rows(cnp.ndarray array, cnp.ndarray result, const mpj_sorted_rows* rows) except -1:
    """Few rows leave in one step, so those between them are copied as runs."""
    if not cnp.PyArray_NBYTES(array):
        return 0
    cdef Py_ssize_t itemsize = cnp.PyArray_ITEMSIZE(array), start = 0, stop, i
    cdef View view = view_of(array)
    cdef Layout layout = make_layout(
        array, view.data, view.ndim, view.shape, view.strides, plain_element(itemsize), -1, None
    )
    cdef uint64_t row_bytes = layout.nbytes // view.shape[0]
    for i in range(rows.leaving_count + 1):
        stop = rows.leaving[i] if i < rows.leaving_count else view.shape[0]
        if start < stop:
            layout.pack_to(
                result.data + (start - i) * row_bytes, start * row_bytes, (stop - start) * row_bytes, 0
            )
        start = stop + 1
    return 0
