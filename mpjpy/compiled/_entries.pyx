"""The entries from numba and from XLA."""

cimport cython
cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.pycapsule cimport PyCapsule_New
from cpython.pystate cimport PyGILState_Ensure
from cpython.ref cimport Py_INCREF, PyObject
from cpython.tuple cimport PyTuple_New, PyTuple_SET_ITEM
from cpython.unicode cimport PyUnicode_DATA, PyUnicode_FromKindAndData, PyUnicode_KIND
from libc.stdint cimport int64_t, uintptr_t
from libc.string cimport memcmp

from mpjpy.engine._engine cimport set_in_xla

import sys
import traceback

import numpy as np

cdef extern from "Python.h":
    object PyObject_Vectorcall(object function, PyObject** arguments, size_t count, PyObject* keywords)
    PyObject** PySequence_Fast_ITEMS(object items)

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(
        type cls, cnp.dtype dtype, int ndim, cnp.npy_intp* shape, cnp.npy_intp* strides, void* data,
        int flags, PyObject* owner,
    )
    object PyArray_Scalar(void* data, cnp.dtype dtype, PyObject* owner)

cnp.import_array()

include "views.pxi"
include "from_numba.pxi"
include "from_xla.pxi"
