# Views a caller's memory as an array, which must not outlive the call.
#
# Uses: no other file

cdef type NDARRAY = np.ndarray
cdef int64_t NOWHERE  # for an empty array, since NumPy would allocate for a null pointer


cdef inline object view(
    cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data, bint is_writable
):
    Py_INCREF(dtype)  # which the array takes
    flags = cnp.NPY_ARRAY_WRITEABLE if is_writable else 0
    return PyArray_NewFromDescr(NDARRAY, dtype, ndim, shape, strides, data or <void*>&NOWHERE, flags, NULL)
