cimport numpy as cnp
from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.pyport cimport PY_SSIZE_T_MAX

from mpjpy.kernels._kernels cimport Type, type_of
from mpjpy.memory._metadata cimport has_metadata


cdef inline Py_ssize_t saturated(value) except? -1:
    """Convert like `operator.index`. An integer that is too long becomes +-PY_SSIZE_T_MAX."""
    cdef int overflow
    cdef long number = PyLong_AsLongAndOverflow(value, &overflow)
    return overflow * PY_SSIZE_T_MAX if overflow else number


cdef inline bint is_plain(value) noexcept:
    """Tell whether `value` is a NumPy array that means no more than its elements."""
    return type(value) is cnp.ndarray and not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(value))


cdef inline bint is_integer_vector(value) noexcept:
    return type(value) is cnp.ndarray and cnp.PyArray_NDIM(value) == 1 and cnp.PyArray_ISINTEGER(value)


cdef inline Type kernel_type(cnp.ndarray array) noexcept:
    return type_of((<cnp.dtype>cnp.PyArray_DESCR(array)).kind, cnp.PyArray_ITEMSIZE(array))


cdef class CheckedSelection:
    cdef public tuple _parts
    cdef public object _op


cdef cnp.ndarray dense_integers(indexes)
