# cython: binding=True, nonecheck=True
"""What runs at every access to native memory: the checks, and the loads and stores.

The public classes derive from the base classes here, and add the rest in Python.
"""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from cpython.memoryview cimport PyMemoryView_FromObject, PyMemoryView_GET_BUFFER
from cpython.number cimport PyNumber_Index
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport Py_INCREF, PyObject
from cpython.weakref cimport PyWeakref_NewRef
from libc.float cimport FLT_MAX
from libc.math cimport fabs
from libc.stdint cimport (
    SIZE_MAX,
    int8_t,
    int16_t,
    int32_t,
    int64_t,
    uint8_t,
    uint16_t,
    uint32_t,
    uint64_t,
)
from libc.string cimport memchr, memcmp, memcpy, memmove, memset

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.memory._metadata cimport has_metadata

cdef object np, current_thread, local, message_arena, take, access_errors
cdef object array_for_pointer, plain_dtype, checked_byte, checked_size
from threading import current_thread, local

import numpy as np

from mpjpy.arena import message_arena, take
import mpjpy.memory.access_errors as access_errors
from mpjpy.memory.foreign_memory import array_for_pointer, plain_dtype
from mpjpy.memory.sizes import checked_byte, checked_size

cnp.import_array()

include "numbers.pxi"
include "ranges.pxi"
include "pointers.pxi"
include "byte_loops.pxi"
include "slots.pxi"
include "structs.pxi"
include "stacks.pxi"
