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
    ctypedef struct mpj_layout:
        char* contiguous
        uint64_t nbytes
        uint64_t grain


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
cdef bint can_export() noexcept
cdef void export(char* target, const char* source, size_t count) noexcept
cdef void flush() noexcept
