"""What runs at every call of mpi4py's. wrappers.py chooses a handler from here for each method."""

cimport cython
from cpython.ref cimport PyObject

import functools
import os
import pickle
from collections import Counter
from collections.abc import Sequence
from weakref import ref

import numpy
from mpi4py import MPI

from mpjpy.diagnostics.tracing import EventKind
from mpjpy.engine import is_library
from mpjpy_mpi4py.buffers import as_bytes, size_of

cdef extern from "Python.h":
    PyObject* current_frame "(PyObject*)PyEval_GetFrame"()
    object PyMethod_New(object function, object instance)

cdef object Status = MPI.Status, Datatype = MPI.Datatype, ndarray = numpy.ndarray, partial = functools.partial
cdef int ANY_SOURCE = MPI.ANY_SOURCE

include "operations.pxi"
include "profiler.pxi"
include "observers.pxi"
include "wrapper.pxi"
include "requests.pxi"
include "starting.pxi"
include "completing.pxi"
