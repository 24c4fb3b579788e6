# Views a caller's memory as an array, which nothing may read after the call.
#
# Uses: no other file

cdef enum:
    KEPT_VIEWS = 61  # a prime, since arrays are aligned

cdef type NDARRAY = np.ndarray
cdef int64_t NOWHERE  # for an empty array, since NumPy would allocate for a null pointer
cdef list kept_views = [np.empty(0)] * KEPT_VIEWS  # by address, since a loop passes the same arrays again


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline object view(
    cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data, bint is_writable
):
    """Without `strides`, the memory is in C order."""
    cdef size_t slot = <size_t>data % KEPT_VIEWS, length = ndim * sizeof(cnp.npy_intp)
    cdef cnp.ndarray array = <cnp.ndarray>kept_views[slot]
    if (
        cnp.PyArray_DATA(array) == data
        and <PyObject*>cnp.PyArray_DESCR(array) == <PyObject*>dtype
        and cnp.PyArray_NDIM(array) == ndim
        and cnp.PyArray_ISWRITEABLE(array) == is_writable
        and memcmp(array.shape, shape, length) == 0
        and (memcmp(array.strides, strides, length) == 0 if strides else cnp.PyArray_IS_C_CONTIGUOUS(array))
    ):
        return array
    Py_INCREF(dtype)  # which the array takes
    flags = cnp.NPY_ARRAY_WRITEABLE if is_writable else 0
    array = PyArray_NewFromDescr(NDARRAY, dtype, ndim, shape, strides, data or <void*>&NOWHERE, flags, NULL)
    if ndim:  # so that memcmp never gets a null pointer
        kept_views[slot] = array
    return array
