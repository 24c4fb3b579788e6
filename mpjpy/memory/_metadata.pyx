"""Finds a dtype's `metadata`. Equality and hashing ignore it, so no cache can hold the answer."""

cimport numpy as cnp
from cpython.ref cimport PyObject

cnp.import_array()


cdef inline bint has_own(cnp.dtype dtype) except -1:
    cdef PyObject* metadata = cnp.PyDataType_METADATA(dtype)
    return metadata != NULL and bool(<object>metadata)


cpdef bint has_metadata(cnp.dtype dtype) except -1:
    """Tell whether `dtype`, or the type of a field at any depth, has metadata."""
    cdef list pending
    if dtype.type_num != cnp.NPY_VOID:
        return has_own(dtype)
    # A list and not recursion, since nothing bounds how deep records nest.
    pending = [dtype]
    while pending:
        dtype = pending.pop()
        if has_own(dtype):
            return True
        if cnp.PyDataType_HASSUBARRAY(dtype):
            pending.append(dtype.base)
        elif cnp.PyDataType_HASFIELDS(dtype):
            for field in (<dict>cnp.PyDataType_FIELDS(dtype)).values():
                pending.append((<tuple>field)[0])
    return False


def is_plain_array(value):
    """Tell whether `value` is a NumPy array that means no more than its elements."""
    return type(value) is cnp.ndarray and not has_metadata(<cnp.dtype>cnp.PyArray_DESCR(value))
