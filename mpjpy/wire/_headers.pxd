cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t
from libc.string cimport memcpy

from mpjpy.kernels._kernels cimport Element, Layout

cdef enum:
    FRAME_BYTES = 16
    OBJECT_BYTES = 24
    OBJECT_CODE = 8
    ARRAY_CODE = 18
    OTHER_CODE = 19
    MAX_AXES = 64
    AS_STORED = -1


cdef struct Frame:
    # The fields of a frame's header. `body` is the size of all its sections.
    bint big
    bint checksum
    bint is_buffer
    uint64_t body


cdef struct View:
    # An array or a part of one, without a Python object. All its pointers are borrowed.
    PyObject* dtype
    char* data
    int ndim
    const Py_ssize_t* shape
    const Py_ssize_t* strides


cdef inline View view_of(cnp.ndarray array) noexcept:
    return View(
        <PyObject*>cnp.PyArray_DESCR(array), cnp.PyArray_BYTES(array), cnp.PyArray_NDIM(array),
        <Py_ssize_t*>cnp.PyArray_DIMS(array), <Py_ssize_t*>cnp.PyArray_STRIDES(array),
    )


cdef extern from *:
    const bint HOST_BIG "(__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__)"
    uint64_t swapped "__builtin_bswap64"(uint64_t value)


cdef inline void put_uint(char* target, uint64_t value, int width, bint big) noexcept:
    value = value if (big != 0) == HOST_BIG else swapped(value)
    memcpy(target, <char*>&value + (8 - width if big else 0), width)


cdef inline uint64_t get_uint(const char* source, int width, bint big) noexcept:
    cdef uint64_t stored = 0
    if big:
        memcpy(<char*>&stored + 8 - width, source, width)
    else:
        memcpy(&stored, source, width)
    return stored if (big != 0) == HOST_BIG else swapped(stored)


cdef inline uint64_t aligned(uint64_t size) noexcept:
    return (size + 7) & ~<uint64_t>7


cdef class WireType:
    cdef readonly bytes description
    cdef readonly uint64_t itemsize
    cdef uint64_t digest  # of the description, the same on every processor
    cdef object tree
    cdef object native
    cdef dict elements
    cdef object last_dtype
    cdef bint last_big
    cdef Element last_element

    cpdef Element element(self, object dtype, bint big)


cdef class ArrayHeader:
    cdef readonly WireType wire_type
    cdef readonly int code
    cdef readonly bint big
    cdef readonly uint64_t size
    cdef readonly uint64_t nbytes
    cdef int ndim
    cdef Py_ssize_t extents[MAX_AXES]
    cdef unsigned char order[MAX_AXES]
    cdef bytes encoded
    # The last mapping of this header's elements. A rank may send a type in one order and receive the other.
    cdef object last_dtype
    cdef Element last_element

    cdef int measure(self) except -1
    cdef Element element_for(self, object dtype)
    cpdef bytes to_bytes(self)
    cpdef Layout layout(self, cnp.ndarray array, int axis=*, object indexes=*)
    cdef Layout layout_of(self, object owner, View view, int axis=*, object indexes=*)
    cdef bint suits(self, View view) except -1
    cdef int move(self, View view, char* stream, bint unpack) except -1


cpdef int wire_order(object byteorder) except -2
cpdef WireType wire_type(object dtype)
cdef ArrayHeader header_of(cnp.ndarray array, int axis, object indexes, int order, bint c_order)
cdef ArrayHeader header_for(View view, int order, bint c_order)
cdef uint64_t array_header_size(const char* source) noexcept
cdef ArrayHeader cached_header(const char* source, uint64_t available)
cdef ArrayHeader read_array_header(const char* source, uint64_t available)
cdef void write_frame(char* target, Frame frame) noexcept
cdef int read_frame(const char* source, uint64_t available, Frame* frame) except -1
