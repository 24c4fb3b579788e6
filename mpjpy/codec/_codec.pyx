"""Encodes payloads as frames, and decodes frames into their destinations.

Each included file uses only the files before it. The types that other extensions see are declared
in _codec.pxd, and the texts of the errors are in frame_errors.py.
"""

cimport cython
cimport numpy as cnp
from cpython cimport datetime as dates
from cpython.buffer cimport PyBUF_READ
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.complex cimport PyComplex_FromDoubles, PyComplex_ImagAsDouble, PyComplex_RealAsDouble
from cpython.dict cimport PyDict_Next, PyDict_SetItem
from cpython.float cimport PyFloat_AS_DOUBLE, PyFloat_FromDouble
from cpython.list cimport PyList_GET_ITEM, PyList_New
from cpython.long cimport PyLong_AsLongLongAndOverflow, PyLong_FromLongLong
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc, PyMem_Realloc
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.object cimport PyObject_TypeCheck, PyTypeObject
from cpython.ref cimport Py_INCREF, Py_XDECREF, Py_XINCREF, PyObject
from cpython.sequence cimport PySequence_Fast_GET_SIZE, PySequence_Fast_ITEMS
from cpython.set cimport PySet_Add
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_GET_SIZE, PyTuple_New
from cpython.unicode cimport PyUnicode_DecodeUTF8
from libc.stdint cimport INT32_MAX, uint32_t, uint64_t
from libc.stdlib cimport qsort
from libc.string cimport memcmp, memcpy, memmove, memset

from mpjpy.arena._arena cimport Arena, Block
from mpjpy.kernels._kernels cimport (
    LONG_COPY, Borrowed, Cursor, FloatMode, Layout, Part, borrow, clamped, copy_between, restore_float_mode,
    use_default_float_mode,
)
from mpjpy.memory._metadata cimport has_metadata
from mpjpy.wire._headers cimport (
    ARRAY_CODE, AS_STORED, FRAME_BYTES, HOST_BIG, OBJECT_BYTES, OBJECT_CODE, ArrayHeader, Frame,
    WireType, aligned, array_header_size, cached_header, get_uint, header_of, put_uint,
    read_array_header, read_frame, view_of, wire_order, write_frame,
)

import enum
from collections import deque
from functools import partial

import numpy as np

from mpjpy import settings
from mpjpy.arena import message_arena
from mpjpy.codec import (
    extensions, foreign_values, frame_errors, pickling, registry, staging, standard, struct_encoding,
    tokens, trees,
)
from mpjpy.codec.frame_errors import NeedsPython
from mpjpy.codec.mismatch import Mismatch, summary
from mpjpy.codec.registry import codec_for
from mpjpy.codec.section_holder import SectionHolder, new_buffer
from mpjpy.codec.staging import NeedsStaging
from mpjpy.errors import (
    BufferOverflowError, Error, FormatError, LimitError, ShapeMismatchError, TypeMismatchError,
    UnsupportedTypeError, WrongStateError,
)
from mpjpy.kernels import crc32
from mpjpy.selections import (
    Indexed, check_writable, combine_all, parts_of, reordering, structs_in, with_totals, writer,
)
from mpjpy.wire import check_message_size, check_section_count, check_sections

cnp.import_array()
dates.import_datetime()

# Both directions
include "constants.pxi"
include "value_kinds.pxi"
include "key_paths.pxi"
include "tree_walk.pxi"
include "leaves.pxi"
include "identities.pxi"
include "aliasing.pxi"
include "packed_constants.pxi"
include "class_codecs.pxi"

# Sending
include "outgoing.pxi"
include "token_writing.pxi"
include "held_items.pxi"
include "shared_objects.pxi"
include "picklers.pxi"
include "payload_walk.pxi"
include "encoding.pxi"

# Receiving
include "preparing.pxi"
include "deferred_writes.pxi"
include "token_reading.pxi"
include "parsing.pxi"
include "token_stream.pxi"
include "binding.pxi"
include "building.pxi"
include "matching.pxi"
include "short_frames.pxi"
include "incoming.pxi"
include "decoding.pxi"
