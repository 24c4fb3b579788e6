# cython: binding=True
"""`NIOBuffer`, and the methods of `Buffer` that run for every section or write."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject
from libc.stdint cimport INT32_MAX, INT64_MAX, int32_t, int64_t, uint64_t, uintptr_t
from libc.string cimport memcpy, memset

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.kernels._kernels cimport (
    LONG_COPY, Borrowed, Cursor, Element, Type as KernelType, borrow, clamped, copy_indexed,
    copy_part, move_bytes, mpj_element, read_indexes,
)
from mpjpy.selections._indexing cimport dense_integers, is_integer_vector, is_plain, kernel_type, saturated
from mpjpy.wire._headers cimport (
    ARRAY_CODE, FRAME_BYTES, HOST_BIG, MAX_AXES, OBJECT_BYTES, OBJECT_CODE, OTHER_CODE, ArrayHeader,
    WireType, aligned, get_uint, put_uint, read_array_header, wire_order, wire_type,
)

import numpy as np

from mpjpy.arena import message_arena
from mpjpy.buffer import argument_checks, buffer_errors
from mpjpy.buffer.section_bytes import holds_buffer, nested_section, packed_elements
from mpjpy.buffer.transcode import in_order
from mpjpy.codec import bind_payload, encode, read_payload
from mpjpy.codec.pickling import checked_pickle_flag
from mpjpy.errors import TypeMismatchError, WrongStateError
from mpjpy.memory.sizes import checked_byte, checked_size
from mpjpy.selections import as_array, as_destination
from mpjpy.wire import Type, check_section_count, check_sections, read_section

cnp.import_array()

cdef extern from *:
    bint product_overflows "__builtin_mul_overflow"(int64_t one, int64_t other, int64_t* product)
    Py_ssize_t Py_REFCNT(PyObject* value)

cdef Arena process_arena = message_arena

include "arguments.pxi"
include "positions.pxi"
include "copying.pxi"
include "nio.pxi"
include "section_types.pxi"
include "object_sections.pxi"
include "writing.pxi"
include "reading.pxi"
include "messages.pxi"
