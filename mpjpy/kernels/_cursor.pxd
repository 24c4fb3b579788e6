from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from mpjpy.kernels._layout cimport Layout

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
