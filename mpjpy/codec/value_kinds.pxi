# Tests for the kinds of values that both the encoder and the decoder tell apart.
#
# Uses: constants.pxi


cdef inline bint is_buffer(value) except -1:
    return PyObject_TypeCheck(value, <PyTypeObject*>BUFFER)


cdef inline bint is_built_in_scalar(value) noexcept:
    return (
        type(value) is float or type(value) is int or type(value) is str or value is None
        or type(value) is bool or type(value) is bytes or type(value) is complex
    )


cdef inline bint is_scalar(value) except -1:
    return is_built_in_scalar(value) or isinstance(value, cnp.generic)


cdef inline bint holds_objects(value) except -1:
    return type(value) is cnp.ndarray and value.dtype.hasobject
