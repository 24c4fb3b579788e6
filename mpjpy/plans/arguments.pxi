# Loops over the arguments of a plan, which a particle code makes anew at every step.
#
# Uses: no other file

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type subtype, cnp.dtype descr, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* parent,
    )

cdef enum:
    KEY_DEPTH = 4

cdef object NO_KEY = object()


def as_key(value):
    """Return nested lists and tuples of whole numbers, slices, text, `...` and None as tuples, or else None.

    Anything else could be equal to such a key, as 16.0 is to 16, and yet be an invalid argument.
    """
    key = frozen(value, KEY_DEPTH)
    return None if key is NO_KEY else key


cdef object frozen(value, int depth):
    if type(value) is int or type(value) is str or value is None or value is ...:
        return value
    if type(value) is bool:
        return bool, value
    if type(value) is slice:
        key = frozen((value.start, value.stop, value.step), depth) if depth else NO_KEY
        return key if key is NO_KEY else (slice, key)
    if type(value) is not tuple and type(value) is not list:
        return value if type(value) is np.int64 or type(value) is np.int32 else NO_KEY
    cdef list items = []
    for item in value:
        key = frozen(item, depth - 1) if depth else NO_KEY
        if key is NO_KEY:
            return key
        items.append(key)
    return tuple(items)


cdef bint starts_with(value, tuple leading) except -1:
    """Tell whether `value` is an ndarray whose shape starts with `leading`."""
    cdef int i
    if type(value) is not cnp.ndarray or (<cnp.ndarray>value).ndim < len(leading):
        return False
    for i in range(len(leading)):
        if (<cnp.ndarray>value).shape[i] != <Py_ssize_t>leading[i]:
            return False
    return True


def plain_rows(indexes):
    """Copy a list or a vector of signed integers, none negative. Return None for any other `indexes`.

    Return the copy, the same rows as a slice if they are consecutive, and the length that they need.
    """
    if type(indexes) is list:
        for index in <list>indexes:
            if type(index) is not int:
                return None
    elif type(indexes) is not cnp.ndarray or (<cnp.ndarray>indexes).ndim != 1 or not (
        cnp.PyArray_ISSIGNED(indexes) and <size_t>cnp.PyArray_ITEMSIZE(indexes) <= sizeof(Py_ssize_t)
    ):
        return None
    cdef cnp.ndarray positions
    try:
        positions = cnp.PyArray_FROM_OTF(
            indexes, cnp.NPY_INTP, cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY
        )
    except OverflowError:
        return None
    cdef const size_t* at = <size_t*>positions.data  # so a negative index is larger than any other
    cdef size_t count = positions.shape[0], highest = 0, i = 1
    while i < count and at[i] - at[0] == i:
        i += 1
    cdef bint is_range = i == count
    for i in range(count):
        highest = max(highest, at[i])
    if highest >= <size_t>PY_SSIZE_T_MAX:
        return None
    return positions, slice(at[0], highest + 1) if is_range else positions, highest + (count > 0)


def overlaps_of_rows(list sent not None, list received not None, Py_ssize_t length):
    """Tell whether any row is both sent and received, and whether two peers fill one row.

    Each peer has a list of one item: a slice, or contiguous intp indexes below `length`.
    """
    cdef char* is_written = <char*>PyMem_Calloc(length + 1, 1)
    cdef bint collides = False, repeats = False
    if not is_written:
        raise MemoryError()
    try:
        for rows, in received:
            repeats |= visit_rows(rows, is_written, length, False)
            visit_rows(rows, is_written, length, True)
        for rows, in sent:
            collides |= visit_rows(rows, is_written, length, False)
    finally:
        PyMem_Free(is_written)
    return collides, repeats


cdef bint visit_rows(rows, char* flags, Py_ssize_t length, bint sets) except -1:
    """Either set the flags of `rows`, or tell whether any of them is set."""
    cdef Py_ssize_t start = 0, stop, step = 0, count, i, row
    cdef const Py_ssize_t* indexes = NULL
    cdef char found = 0
    if type(rows) is slice:
        PySlice_GetIndicesEx(rows, length, &start, &stop, &step, &count)
    else:
        indexes, count = <Py_ssize_t*>(<cnp.ndarray?>rows).data, len(rows)
    for i in range(count):
        row = indexes[i] if indexes else start + i * step
        if sets:
            flags[row] = True
        else:
            found |= flags[row]
    return found


def distance(cnp.ndarray array not None, cnp.ndarray view not None):
    """Return the bytes from the first cell of `array` to that of `view`."""
    return <Py_ssize_t>(<uintptr_t>view.data - <uintptr_t>array.data)


def view_into(cnp.ndarray field not None, cnp.dtype dtype, tuple shape, tuple strides, Py_ssize_t offset):
    """Return a writable view of `field`. The caller has checked that it lies inside."""
    cdef cnp.npy_intp extents[MAX_AXES]
    cdef cnp.npy_intp steps[MAX_AXES]
    cdef int i
    for i in range(len(shape)):
        extents[i], steps[i] = shape[i], strides[i]
    Py_INCREF(dtype)  # NumPy steals the reference
    cdef cnp.ndarray view = PyArray_NewFromDescr(
        cnp.ndarray, dtype, len(shape), extents, steps, field.data + offset, cnp.NPY_ARRAY_WRITEABLE, NULL
    )
    cnp.set_array_base(view, field)
    return view
