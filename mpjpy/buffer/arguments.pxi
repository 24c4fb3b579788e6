# Converts the arguments of buffers' methods. Plain ones pass here, and Python checks all others.
#
# Uses: no other file


cdef inline Py_ssize_t size_from(value, str name) except -1:
    cdef Py_ssize_t size = saturated(value)
    return size if size >= 0 else saturated(checked_size(value, name))


cdef inline int64_t bounded_product(int64_t one, int64_t other) noexcept:
    """Multiply two numbers that are not negative. A result that is too large becomes INT64_MAX."""
    cdef int64_t product
    return INT64_MAX if product_overflows(one, other, &product) else product


cdef inline Py_ssize_t length_of(cnp.ndarray array) noexcept:
    cdef Py_ssize_t length = 1
    cdef int axis
    for axis in range(cnp.PyArray_NDIM(array)):
        length *= cnp.PyArray_DIM(array, axis)
    return length


cdef inline cnp.ndarray source_array(source, str where):
    return <cnp.ndarray>source if is_plain(source) else as_array(source, where)


cdef inline cnp.ndarray destination_array(dest, str where):
    cdef int axis
    if not is_plain(dest) or not cnp.PyArray_ISWRITEABLE(dest):
        return as_destination(dest, where)
    for axis in range(cnp.PyArray_NDIM(dest)):
        if not cnp.PyArray_STRIDE(dest, axis) and cnp.PyArray_DIM(dest, axis) > 1:
            return as_destination(dest, where)
    return <cnp.ndarray>dest


cdef Borrowed raw_bytes(memory, str where, bint writable):
    """Return the bytes of contiguous `memory`."""
    if type(memory) is bytearray or type(memory) is Block or type(memory) is bytes and not writable:
        return borrow(memory, writable)
    if type(memory) is memoryview and not writable and memory.c_contiguous and memory.format == "B":
        return borrow(memory, False)
    cdef cnp.ndarray array = destination_array(memory, where) if writable else source_array(memory, where)
    if not cnp.PyArray_IS_C_CONTIGUOUS(array) or not cnp.PyArray_ISNUMBER(array):
        argument_checks.check_raw_bytes(array, where)
    return borrow(array, writable)


cdef inline bint is_dense_vector(indexes) noexcept:
    return is_integer_vector(indexes) and cnp.PyArray_ISCARRAY_RO(indexes)


cdef inline cnp.ndarray integers_of(indexes):
    """Return `indexes` as a contiguous array of native integers."""
    cdef cnp.ndarray integers = dense_integers(indexes)
    return dense_integers(argument_checks.as_integers(indexes)) if integers is None else integers


cdef inline Py_ssize_t start_of_entries(values, start, Py_ssize_t count, str name) except -1:
    """Return `start`, if the sequence `values` has `count` entries from there on."""
    cdef Py_ssize_t first = saturated(start)
    if not 0 <= first <= len(values) - count:
        raise buffer_errors.entries_outside(name, len(values), start, count)
    return first


cdef inline object entry_of(values, Py_ssize_t number):
    """Return `values[number]`, without the cost of a NumPy scalar."""
    if is_integer_vector(values) and number < cnp.PyArray_DIM(values, 0):
        return cnp.PyArray_GETITEM(values, cnp.PyArray_GETPTR1(values, number))
    return values[number]


cdef inline object as_sequence(values):
    is_ready = type(values) is tuple or type(values) is list or is_integer_vector(values)
    return values if is_ready else list(values)
