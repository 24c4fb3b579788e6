# `Domain.migrate`: finds the owner of each row, and has the collectives move the rows.
#
# Uses: positions.pxi


cdef object migrate(Comm comm, Boxes boxes, x, tuple others, timeout):
    cdef Call call = begin(comm.collectives, comm.order, "Domain.migrate", timeout)
    cdef mpj_sorted_rows sorted_rows
    cdef mpj_positions positions
    cdef list arrays, results
    try:
        arrays = checked_rows(as_positions(x, boxes.ndim), others)
        call.more = migration_signature(boxes, arrays)
        lists = sort_rows(boxes, arrays[0], call.rank, &sorted_rows)
        results = exchange_rows(call, arrays, rows_by_owner(lists, &sorted_rows, call.rank, call.size))
    except BaseException as error:
        finish_call(call, error)
        raise
    finish_call(call, None)
    positions = positions_in(results[0])
    mpj_wrap_rows(boxes.axes, &positions, sorted_rows.wrapped, sorted_rows.wrapped_count)
    mpj_wrap_rows(boxes.axes, &positions, NULL, positions.count - sorted_rows.staying_count)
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


cdef cnp.ndarray sort_rows(Boxes boxes, cnp.ndarray x, int rank, mpj_sorted_rows* sorted_rows):
    """Return the memory of the lists in `sorted_rows`, which starts with the rows that stay."""
    cdef mpj_positions positions = positions_in(x)
    cdef Py_ssize_t count = positions.count, bad
    cdef cnp.ndarray lists = scratch(INTP, 4 * count)  # of which only a part is touched
    sorted_rows.staying, sorted_rows.leaving = <ptrdiff_t*>lists.data, <ptrdiff_t*>lists.data + count
    sorted_rows.wrapped = <ptrdiff_t*>lists.data + 2 * count
    sorted_rows.dests = <int32_t*>(<ptrdiff_t*>lists.data + 3 * count)
    if count < MANY_ROWS:
        bad = mpj_sort_rows(boxes.axes, &positions, boxes.box, rank, sorted_rows)
    else:
        with nogil:
            bad = mpj_sort_rows(boxes.axes, &positions, boxes.box, rank, sorted_rows)
    if bad >= 0:
        raise misplaced(boxes, x, bad)
    return lists


cdef dict rows_by_owner(cnp.ndarray lists, mpj_sorted_rows* sorted_rows, int rank, int size):
    """Place the leaving rows behind those that stay, by a counting sort, and return each rank's."""
    cdef Py_ssize_t start = sorted_rows.staying_count, count, i
    cdef dict rows = {rank: stretch(lists, 0, start)}
    cdef Py_ssize_t* places = <Py_ssize_t*>PyMem_Calloc(size, sizeof(Py_ssize_t))
    cdef int dest
    if not places:
        raise MemoryError()
    try:
        for i in range(sorted_rows.leaving_count):
            places[sorted_rows.dests[i]] += 1
        for dest in range(size):
            count, places[dest] = places[dest], start
            if count:
                rows[dest] = stretch(lists, start, start + count)
                start += count
        for i in range(sorted_rows.leaving_count):
            sorted_rows.staying[places[sorted_rows.dests[i]]] = sorted_rows.leaving[i]
            places[sorted_rows.dests[i]] += 1
    finally:
        PyMem_Free(places)
    return rows
