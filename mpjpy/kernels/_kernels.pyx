"""The Python and Cython interface of the C loops. Its types are declared in _kernels.pxd."""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS, PyBUF_SIMPLE, PyBUF_WRITABLE, PyBuffer_Release, PyObject_GetBuffer,
)
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize, PyBytes_GET_SIZE
from cpython.long cimport PyLong_AsUnsignedLongLongMask
from cpython.mem cimport PyMem_Free, PyMem_Malloc
from cpython.ref cimport Py_INCREF, Py_XDECREF, PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport uint16_t, uint64_t, uintptr_t
from libc.string cimport memcmp, memcpy

import math
import sys

from mpjpy import settings

cdef extern from "mpjpy/kernels/layout.h" nogil:
    enum: MPJ_MAX_AXES
    bint mpj_layout_init(
        mpj_layout* layout, char* base, int ndim, const ptrdiff_t* shape, const ptrdiff_t* strides,
        const mpj_element* element, int axis, const ptrdiff_t* indexes,
    )
    void mpj_nest(
        mpj_layout* layout, int ndim, const ptrdiff_t* shape, const ptrdiff_t* strides, int axis,
        const ptrdiff_t* indexes,
    )
    bint mpj_copy(const mpj_layout* target, ptrdiff_t, const mpj_layout* source, ptrdiff_t)
    void mpj_layout_free(mpj_layout* layout)
    void mpj_pack(const mpj_layout*, ptrdiff_t shift, char* target, uint64_t start, size_t count)
    void mpj_unpack(const mpj_layout*, ptrdiff_t shift, const char* source, uint64_t start, size_t count)
    bint mpj_use_simd(bint wanted)

cdef extern from "mpjpy/kernels/shared_writes.h":
    enum: MPJ_LONG_WRITE
    ctypedef const char* (*mpj_take_bytes)(void* stream, char* room, size_t* count) noexcept
    void mpj_pack_for_other_core(StoreChoice*, mpj_take_bytes, void* stream, char* target, size_t count)

cdef extern from "mpjpy/kernels/combine.h" nogil:
    void mpj_combine(Op, Type, char* target, const char* lower, const char* higher, size_t nbytes)
    bint mpj_combine_into(Op, Type, const mpj_layout*, ptrdiff_t shift, const char* stream)
    const mpj_kernels MPJ_KERNELS
    void mpj_add_halves(uint16_t*, const uint16_t* terms, const ptrdiff_t* cells, float*, size_t count)
    void mpj_divide(Type, char* data, size_t nbytes, int divisor)
    double mpj_bound(Type, const char* data, size_t nbytes)

cdef extern from "mpjpy/kernels/exact.h" nogil:
    enum: MPJ_UNIT_DIGIT, MPJ_LARGEST_EXPONENT
    void mpj_sum_clear(mpj_sum*)
    void mpj_sum_open(mpj_sum*, Term, bint is_complex, uint64_t count)
    void mpj_sum_run(mpj_sum*, Term, const char* data, size_t count, ptrdiff_t stride)
    void mpj_sum_close(mpj_sum*)
    void mpj_total_add(mpj_total*, uint64_t magnitude, int exponent, bint negative)
    double mpj_total_round(const mpj_total*)
    size_t mpj_sum_carry(mpj_sum*)
    void mpj_sum_pack(const mpj_sum*, char* target)
    bint mpj_is_packed_sum(const char* source, size_t size)
    void mpj_sum_add_packed(mpj_sum*, const char* source)

cdef extern from "mpjpy/kernels/indexes.h" nogil:
    bint mpj_read_indexes(Type, const char* source, size_t count, ptrdiff_t length, bint, ptrdiff_t* target)

cdef extern from "mpjpy/kernels/local_copies.h" nogil:
    void mpj_move_bytes(char* target, const char* source, size_t count)
    bint mpj_copy_part(
        char* base, int ndim, const ptrdiff_t* shape, const ptrdiff_t* strides, const mpj_element* element,
        char* stream, uint64_t start, size_t count, bint unpack,
    )
    void mpj_copy_indexed(char*, ptrdiff_t, const ptrdiff_t*, size_t, const mpj_element*, char*, bint, bint)

cdef bint avx2 = mpj_use_simd(settings.SIMD)


def simd_level():
    """Return the name of the copy loops in use: "avx2" or "portable"."""
    return "avx2" if avx2 else "portable"


def use_simd(bint wanted):
    """Switch the whole process between the portable loops and the best that it can run."""
    global avx2
    avx2 = mpj_use_simd(wanted)


@cython.final
@cython.no_gc
@cython.freelist(4)
cdef class Borrowed:
    """The address and size of a contiguous Python buffer, which stays exported while this lives."""

    def __dealloc__(self):
        PyBuffer_Release(&self.view)


cdef Borrowed borrow(object memory, bint writable=False):
    cdef Borrowed borrowed = Borrowed.__new__(Borrowed)
    PyObject_GetBuffer(memory, &borrowed.view, PyBUF_WRITABLE if writable else PyBUF_SIMPLE)
    borrowed.data, borrowed.size = <char*>borrowed.view.buf, borrowed.view.len
    return borrowed


include "layouts.pxi"
include "cursors.pxi"
include "combining.pxi"
include "summing.pxi"
