# The op "mean": a sum, which is divided before it is rounded to the dtype of the result.
#
# Uses: views.pxi, operators.pxi

cdef cnp.dtype INT64_DTYPE = np.dtype("i8"), FLOAT64_DTYPE = np.dtype("f8")
cdef double LARGEST_EXACT = 2.0**53  # up to here, every integer is a double


cdef int divide_in_place(cnp.ndarray total, Type type, int count) except -1:
    if count == 1:  # it may then be the caller's own array
        return 0
    if type != NO_TYPE:
        divide(type, total.data, cnp.PyArray_NBYTES(total), count)
        return 0
    parts = stretch(total, 0, cnp.PyArray_SIZE(total)).view(np.longdouble)
    with np.errstate(all="ignore"):
        parts /= count
    return 0


cdef double divided(double total, int count, bint is_single) noexcept:
    cdef float narrow = total
    if is_single:
        divide(F4, <char*>&narrow, 4, count)
        return narrow
    divide(F8, <char*>&total, 8, count)
    return total


cdef bint is_too_large_for_doubles(cnp.ndarray integers, int ranks) except -1:
    """Tell whether doubles might round a sum of so many arrays like this one."""
    if not cnp.PyArray_ISCARRAY_RO(integers):
        return magnitude(integers) >= LARGEST_EXACT / ranks
    cdef Type type = type_of(dtype_of(integers).kind, cnp.PyArray_ITEMSIZE(integers))
    return bound(type, integers.data, cnp.PyArray_NBYTES(integers)) >= LARGEST_EXACT / ranks


cdef bint is_made_for(out, cnp.dtype dtype, cnp.ndarray shaped) except -1:
    """Tell whether there is an `out`, and it takes an array of that dtype and shape."""
    cdef View view = view_of(shaped)
    view.dtype = <PyObject*>dtype
    return out is not None and fits(header_for(view, HOST_BIG, True), prepare(out))


cdef cnp.ndarray mean_of_integers(cnp.ndarray total, int count, cnp.dtype dtype, out):
    """The mean is a float64, unless `out` asks for the integers' own dtype."""
    if is_made_for(out, dtype, total):
        return means.as_integers(total, count, dtype)
    if cnp.PyArray_ITEMSIZE(total) > 8:
        return means.as_floats(total, count)
    divide_in_place(total, F8, count)
    return total


cdef object mean_of_integer(total, int count, cnp.dtype dtype, out):
    """Likewise for a Python int. `dtype` is None if no rank has given one."""
    if dtype is None and out is None:
        return total / count
    cdef cnp.ndarray mean = cnp.PyArray_FROM_O(total / count)
    dtype = INT64_DTYPE if dtype is None else dtype
    if not is_made_for(out, dtype, mean):
        return mean
    low, high = RANGES[DTYPES.index(dtype)]
    if total % count or not low <= total // count <= high:
        raise means.not_whole(mean, total / count, dtype)
    return np.array(total // count, dtype)
