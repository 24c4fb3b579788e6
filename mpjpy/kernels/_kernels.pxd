from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint64_t

cdef extern from "mpjpy/kernels/layout.h" nogil:
    ctypedef struct mpj_piece:
        ptrdiff_t offset
        size_t length
        size_t unit
    ctypedef struct mpj_element:
        mpj_piece* pieces
        size_t count
        size_t nbytes
        size_t span
    ctypedef struct mpj_axis:
        size_t extent
        ptrdiff_t stride
        const ptrdiff_t* indexes
    ctypedef struct mpj_layout:
        char* base
        mpj_element item
        mpj_axis* axes
        int ndim
        char* contiguous
        uint64_t nbytes
        uint64_t grain


cdef class Borrowed:
    cdef Py_buffer view
    cdef char* data
    cdef size_t size


cdef Borrowed borrow(object memory, bint writable=*)


cdef class Element:
    cdef mpj_element c
    cdef readonly Py_ssize_t nbytes


cdef class Layout:
    cdef mpj_layout c
    cdef object owner
    cdef Element element
    cdef object indexes
    cdef readonly uint64_t nbytes
    cdef readonly uint64_t grain
    cdef char* contiguous

    cdef void pack_to(self, char* target, uint64_t start, size_t count) noexcept
    cdef void unpack_from(self, const char* source, uint64_t start, size_t count) noexcept


cdef Layout make_layout(
    object owner, char* base, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides,
    Element element, int axis, object indexes,
)

cdef enum:
    FEW_PARTS = 2  # a header and an array, which need no allocation


cdef inline Py_ssize_t clamped(uint64_t size) noexcept:
    """A size that a 32-bit processor cannot hold must fail to allocate, and not wrap."""
    return min(size, <uint64_t>PY_SSIZE_T_MAX)


cdef struct Part:
    PyObject* holder  # keeps `constant` alive, or is a Layout if that is NULL
    const char* constant
    uint64_t size


cdef class Cursor:
    cdef Part few[FEW_PARTS]
    cdef Part* parts
    cdef Py_ssize_t count, capacity
    cdef Py_ssize_t index
    cdef uint64_t offset
    cdef readonly uint64_t remaining
    cdef uint64_t grain

    cdef void clear(self) noexcept
    cdef int add_bytes(self, bytes data) except -1
    cdef int add_zeros(self, size_t count) except -1
    cdef int add_layout(self, Layout layout) except -1
    cdef int add_memory(self, object owner, char* data, size_t size) except -1
    cdef int replace_by_copy(self, object owner, char* data) except -1
    cdef int pack_to(self, char* target, size_t count) except -1
    cdef int export_to(self, char* target, size_t count) except -1
    cdef int unpack_from(self, const char* source, size_t count) except -1
    cdef void skip(self, uint64_t count) noexcept
    cdef char* rest(self) noexcept
    cdef bint matches(self, const char* source) noexcept


cdef int pour(Cursor source, Cursor target) except -1
