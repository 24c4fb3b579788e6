# Arrays and their views, made without Python's indexing.
#
# Uses: no other file

cdef extern from "numpy/arrayobject.h":
    enum: NPY_USERDEF
    bint PyDataType_REFCHK(cnp.dtype)
    object PyArray_NewFromDescr(
        type subtype, cnp.dtype descr, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
        void* data, int flags, void* parent,
    )

cdef enum:
    MAX_AXES = 64
    POOLED_BYTES = 1 << 17


cdef inline cnp.dtype dtype_of(cnp.ndarray array):
    return <cnp.dtype>cnp.PyArray_DESCR(array)


cdef inline bint is_plain(value) noexcept:
    return type(value) is cnp.ndarray and not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(value))


cdef inline bint is_like(out, value) noexcept:
    return type(out) is cnp.ndarray and type(value) is cnp.ndarray and (
        dtype_of(out) is dtype_of(value) and cnp.PyArray_SAMESHAPE(out, value)
        and not PyDataType_REFCHK(dtype_of(out))
    )


cdef bint is_same_view(View one, View other) noexcept:
    """Tell whether the two have each element in the same place."""
    cdef int i
    if one.data != other.data or one.dtype != other.dtype or one.ndim != other.ndim:
        return False
    for i in range(one.ndim):
        if one.shape[i] != other.shape[i] or one.strides[i] != other.strides[i] and one.shape[i] > 1:
            return False
    return True


cdef inline bint is_view_of_out(value, out) noexcept:
    """Tell whether `value` is `out` in all but its identity, as in `bcast(a[0], out=a[0])`."""
    return value is not out and type(value) is cnp.ndarray and type(out) is cnp.ndarray and (
        is_same_view(view_of(value), view_of(out))
    )


cdef cnp.ndarray array_over(
    owner, char* data, cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides,
    int flags,
):
    """Return an array over the memory of `owner`, or over new memory if `data` is NULL."""
    Py_INCREF(dtype)  # NumPy steals the reference
    cdef cnp.ndarray array = PyArray_NewFromDescr(
        cnp.ndarray, dtype, ndim, shape, strides, data, flags, NULL
    )
    if data:
        cnp.set_array_base(array, owner)
    return array


cdef inline cnp.ndarray new_like(cnp.ndarray array):
    return array_over(None, NULL, dtype_of(array), array.ndim, array.shape, NULL, 0)


cdef cnp.ndarray cast(cnp.ndarray array, cnp.dtype dtype):
    """Return a C-contiguous, aligned array of that dtype: a copy, unless `array` is one."""
    if dtype_of(array) is dtype and cnp.PyArray_ISCARRAY_RO(array):
        return array
    cdef cnp.ndarray copy = array_over(None, NULL, dtype, array.ndim, array.shape, NULL, 0)
    cnp.PyArray_CopyInto(copy, array)
    return copy


cdef cnp.ndarray scratch(cnp.dtype dtype, cnp.npy_intp length):
    """Return a vector in pooled memory, whose pages need no first touch."""
    cdef Block block = arena.take(length * dtype.itemsize)
    return array_over(block, block.data, dtype, 1, &length, NULL, cnp.NPY_ARRAY_WRITEABLE)


cdef cnp.ndarray new_rows(cnp.ndarray like, Py_ssize_t count):
    """Return `count` uninitialised rows like those of `like`, for a result that is made at every step.

    Large ones are pooled, since malloc would return their pages to the system each time.
    """
    cdef cnp.npy_intp shape[MAX_AXES]
    memcpy(shape, like.shape, like.ndim * sizeof(cnp.npy_intp))
    shape[0] = count
    cdef double nbytes = cnp.PyArray_ITEMSIZE(like)
    cdef int axis
    for axis in range(like.ndim):
        nbytes *= shape[axis]
    if nbytes < POOLED_BYTES or PyDataType_REFCHK(dtype_of(like)):
        return array_over(None, NULL, dtype_of(like), like.ndim, shape, NULL, 0)
    cdef Block block = arena.take(clamped(<uint64_t>min(nbytes, 2.0**63)))
    return array_over(block, block.data, dtype_of(like), like.ndim, shape, NULL, cnp.NPY_ARRAY_WRITEABLE)


cdef cnp.ndarray stretch(cnp.ndarray array, Py_ssize_t start, Py_ssize_t stop):
    """Return `array.flat[start:stop]` as a view. The array is C-contiguous."""
    cdef cnp.npy_intp length = stop - start
    return array_over(
        array, array.data + start * cnp.PyArray_ITEMSIZE(array), dtype_of(array), 1, &length, NULL,
        cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE,
    )


cdef list rows_of(cnp.ndarray array):
    cdef list rows = []
    cdef Py_ssize_t row
    for row in range(array.shape[0]):
        rows.append(array_over(
            array, array.data + row * array.strides[0], dtype_of(array), array.ndim - 1,
            array.shape + 1, array.strides + 1, cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE,
        ))
    return rows


cdef list cut(whole, int axis, list lengths):
    """Return consecutive parts of an array or an Indexed along `axis`, without copying data."""
    if type(whole) is not cnp.ndarray:
        return foreign.cut(whole, axis, lengths)
    cdef cnp.ndarray array = <cnp.ndarray>whole
    cdef cnp.npy_intp shape[MAX_AXES]
    cdef char* data = array.data
    cdef list parts = []
    memcpy(shape, array.shape, array.ndim * sizeof(cnp.npy_intp))
    for shape[axis] in lengths:
        parts.append(array_over(
            array, data, dtype_of(array), array.ndim, shape, array.strides,
            cnp.PyArray_FLAGS(array) & cnp.NPY_ARRAY_WRITEABLE,
        ))
        data += shape[axis] * array.strides[axis]
    return parts


cdef inline Py_ssize_t share_start(Py_ssize_t length, int parts, int index) noexcept:
    """Return where a part starts, as `np.array_split` cuts."""
    return index * (length // parts) + min(<Py_ssize_t>index, length % parts)


cdef inline View part_at(
    cnp.ndarray whole, int axis, Py_ssize_t start, Py_ssize_t length, Py_ssize_t* shape
) noexcept:
    """Return a stretch along `axis`, or a row if that is below 0. `shape` is room for its own."""
    cdef View view = view_of(whole)
    view.data += start * view.strides[max(axis, 0)]
    if axis < 0:
        return View(view.dtype, view.data, view.ndim - 1, view.shape + 1, view.strides + 1)
    memcpy(shape, view.shape, view.ndim * sizeof(Py_ssize_t))
    shape[axis], view.shape = length, shape
    return view


cdef inline View share_of(
    cnp.ndarray whole, int axis, int parts, int index, Py_ssize_t* shape
) noexcept:
    if axis < 0:
        return part_at(whole, axis, index, 1, shape)
    cdef Py_ssize_t start = share_start(whole.shape[axis], parts, index)
    return part_at(whole, axis, start, share_start(whole.shape[axis], parts, index + 1) - start, shape)


cdef list shares(Py_ssize_t length, int parts):
    cdef int index
    return [length // parts + (index < length % parts) for index in range(parts)]


cdef int checked_axis(axis, selection, str name) except -1:
    cdef bint is_array = type(selection) is cnp.ndarray
    cdef int ndim = (<cnp.ndarray>selection).ndim if is_array else len(selection.shape)
    cdef int overflow
    cdef long long number = PyLong_AsLongLongAndOverflow(PyNumber_Index(axis), &overflow)
    if overflow or not -ndim <= number < ndim:
        raise ValueError(f"{name} {axis} does not exist in an array of shape {selection.shape}")
    return number + ndim if number < 0 else number


cdef tuple with_length(tuple shape, int axis, length):
    cdef list changed = list(shape)
    changed[axis] = length
    return tuple(changed)


cdef inline object selection_of(value, str where):
    return value if is_plain(value) else foreign.as_selection(value, where)
