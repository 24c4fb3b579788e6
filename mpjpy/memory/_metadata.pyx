"""Finds what NumPy's equality and hashing ignore in a dtype: `metadata`, and the units of times.

A cache that is keyed by the dtype alone cannot hold these answers.
"""

cimport numpy as cnp
from cpython.dict cimport PyDict_Next
from cpython.ref cimport PyObject

from numpy import datetime_data

cnp.import_array()

# On borrowed references, since every message of records pays for these walks.
cdef extern from *:
    """
    #define METADATA_OF(dtype) PyDataType_METADATA((PyArray_Descr *)(dtype))
    #define FIELDS_OF(dtype) PyDataType_FIELDS((PyArray_Descr *)(dtype))
    #define SUBARRAY_OF(dtype) PyDataType_SUBARRAY((PyArray_Descr *)(dtype))
    #define IS_VOID(dtype) (((PyArray_Descr *)(dtype))->type_num == NPY_VOID)
    """
    ctypedef struct Subarray "PyArray_ArrayDescr":
        void* base
    PyObject* METADATA_OF(PyObject* dtype)
    PyObject* FIELDS_OF(PyObject* dtype)
    Subarray* SUBARRAY_OF(PyObject* dtype)
    bint IS_VOID(PyObject* dtype)
    bint PyDict_Check(PyObject* value)
    Py_ssize_t PyDict_GET_SIZE(PyObject* entries)
    PyObject* PyTuple_GET_ITEM(PyObject* items, Py_ssize_t index)

cdef enum:
    MAX_NESTING = 64  # it bounds the C stack; the format refuses records half as deep


cdef bint found_in(PyObject* dtype, int depth) noexcept:
    cdef PyObject* entries = METADATA_OF(dtype)
    cdef PyObject* field
    cdef Py_ssize_t position = 0
    if entries != NULL and PyDict_Check(entries) and PyDict_GET_SIZE(entries) > 0:
        return True
    if not IS_VOID(dtype) or depth > MAX_NESTING:
        return False
    if SUBARRAY_OF(dtype):
        return found_in(<PyObject*>SUBARRAY_OF(dtype).base, depth + 1)
    entries = FIELDS_OF(dtype)
    if entries != NULL and PyDict_Check(entries):
        while PyDict_Next(<object>entries, &position, NULL, &field):
            if found_in(PyTuple_GET_ITEM(field, 0), depth + 1):
                return True
    return False


cpdef bint has_metadata(cnp.dtype dtype) noexcept:
    """Tell whether `dtype`, or the type of a field at any depth, has metadata."""
    return found_in(<PyObject*>dtype, 0)


cdef tuple units_in(PyObject* dtype, int depth):
    cdef PyObject* fields = FIELDS_OF(dtype)
    cdef PyObject* field
    cdef Py_ssize_t position = 0
    cdef tuple units = ()
    if depth > MAX_NESTING:
        return units
    if SUBARRAY_OF(dtype):
        return units_in(<PyObject*>SUBARRAY_OF(dtype).base, depth + 1)
    if fields == NULL or not PyDict_Check(fields):
        is_time = (<cnp.dtype>dtype).type_num in (cnp.NPY_DATETIME, cnp.NPY_TIMEDELTA)
        return datetime_data(<object>dtype) if is_time else units
    while PyDict_Next(<object>fields, &position, NULL, &field):
        units += units_in(PyTuple_GET_ITEM(field, 0), depth + 1)
    return units


cdef tuple time_units(cnp.dtype dtype):
    """Return the units of all the times in `dtype`. To NumPy, M8[1000ms] equals M8[s]."""
    return units_in(<PyObject*>dtype, 0)


def is_plain_array(value):
    """Tell whether `value` is a NumPy array that means no more than its elements."""
    return type(value) is cnp.ndarray and not found_in(<PyObject*>cnp.PyArray_DESCR(value), 0)
