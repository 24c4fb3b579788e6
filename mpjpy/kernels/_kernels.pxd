from cpython.pyport cimport PY_SSIZE_T_MAX
from cpython.ref cimport PyObject
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint64_t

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
        uint64_t grain  # a transpose is fastest in steps of this many bytes; 0 for other layouts

cdef extern from "mpjpy/kernels/shared_writes.h" nogil:
    ctypedef struct StoreChoice "mpj_store_choice":
        bint is_non_temporal

cdef extern from "mpjpy/kernels/combine.h" nogil:
    ctypedef enum Op "mpj_op":
        SUM "MPJ_SUM", PROD "MPJ_PROD", MIN "MPJ_MIN", MAX "MPJ_MAX"
        AND "MPJ_AND", OR "MPJ_OR", XOR "MPJ_XOR"
        CHECKED_SUM "MPJ_CHECKED_SUM", DIFFERENCE "MPJ_DIFFERENCE"
    ctypedef enum Type "mpj_type":
        BOOL "MPJ_BOOL", I1 "MPJ_I1", U1 "MPJ_U1", F2 "MPJ_F2", F4 "MPJ_F4", F8 "MPJ_F8"
        C8 "MPJ_C8", C16 "MPJ_C16", NO_TYPE "MPJ_TYPES"
    ctypedef struct mpj_kernels:
        pass

cdef extern from "mpjpy/kernels/float_mode.h" nogil:
    ctypedef uint64_t FloatMode "mpj_float_mode"
    FloatMode use_default_float_mode "mpj_use_default_float_mode" ()
    void restore_float_mode "mpj_restore_float_mode" (FloatMode)

cdef extern from "mpjpy/kernels/exact.h" nogil:
    ctypedef enum Term "mpj_term":
        SIGNED "MPJ_SIGNED", UNSIGNED "MPJ_UNSIGNED", DOUBLE "MPJ_DOUBLE"
        LONG_DOUBLE "MPJ_LONG_DOUBLE"
    ctypedef struct mpj_total:
        int64_t* digits
        int high
    ctypedef struct mpj_sum:
        mpj_total parts[2]


cdef class Borrowed:
    cdef Py_buffer view
    cdef char* data
    cdef size_t size


cdef Borrowed borrow(object memory, bint writable=*)


cdef class Element:
    cdef mpj_element c
    cdef readonly Py_ssize_t nbytes


cdef Element plain_element(Py_ssize_t size, Py_ssize_t unit=*)


cdef class Layout:
    cdef mpj_layout c
    cdef object owner
    cdef Element element
    cdef object indexes
    cdef readonly uint64_t nbytes
    cdef readonly uint64_t grain
    cdef char* contiguous

    cdef void pack_to(self, char* target, uint64_t start, size_t count, ptrdiff_t shift) noexcept
    cdef void unpack_from(
        self, const char* source, uint64_t start, size_t count, ptrdiff_t shift
    ) noexcept


cdef Layout make_layout(
    object owner, char* base, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides,
    Element element, int axis, object indexes,
)
cdef void move_bytes(char* target, const char* source, size_t count) noexcept nogil
cdef int copy_once(
    char* base, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides, Element element,
    char* stream, bint unpack,
) except -1
cdef bint copy_part(
    char* base, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides, const mpj_element* element,
    char* stream, uint64_t start, size_t count, bint unpack,
) noexcept nogil
cdef void copy_indexed(
    char* base, Py_ssize_t stride, const Py_ssize_t* indexes, size_t count, const mpj_element* element,
    char* stream, bint unpack, bint uncached,
) noexcept nogil
cdef bint read_indexes(
    Type type, const char* source, size_t count, Py_ssize_t length, bint from_end, Py_ssize_t* target
) noexcept nogil

cdef enum:
    LONG_COPY = 256 * 1024  # from this many bytes on, a loop releases the GIL
    FEW_PARTS = 4  # a Cursor holds this many parts without an allocation


cdef inline Py_ssize_t clamped(uint64_t size) noexcept:
    """Convert a size so that one too large for a 32-bit processor fails to allocate, and does not wrap."""
    return min(size, <uint64_t>PY_SSIZE_T_MAX)


cdef struct Part:
    # One piece of a Cursor's stream: constant bytes, or the elements of a Layout.
    PyObject* holder  # the object that owns `constant`, or the Layout if `constant` is NULL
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
    cdef Cursor parts_owner  # if not None, that cursor holds the references to the parts
    cdef object keeps  # anything else that must live as long as this cursor

    cdef void clear(self) noexcept
    cdef int share_parts(self, Cursor parts_owner, object keeps) except -1
    cdef int add_part(self, Part part) except -1
    cdef int add_constant(self, object holder, const char* data, size_t size) except -1
    cdef int add_bytes(self, bytes data) except -1
    cdef int add_zeros(self, size_t count) except -1
    cdef int add_layout(self, Layout layout) except -1
    cdef int add_memory(self, object owner, char* data, size_t size) except -1
    cdef int replace_by_copy(self, object owner, char* data) except -1
    cdef int pack_to(self, char* target, size_t count) except -1
    cdef int pack_for_other_core(self, char* target, size_t count, StoreChoice* choice) except -1
    cdef int unpack_from(self, const char* source, size_t count) except -1
    cdef void skip(self, uint64_t count) noexcept
    cdef char* rest(self) noexcept
    cdef bint matches(self, const char* source) noexcept


cdef int copy_between(Cursor source, Cursor target) except -1
cdef Type type_of(char kind, size_t itemsize) noexcept
cdef void combine(
    Op op, Type type, char* target, const char* lower, const char* higher, size_t nbytes
) noexcept
cdef bint combine_into(Op op, Type type, Layout layout, const char* stream) noexcept
cdef mpj_kernels kernel_table() noexcept
cdef int add_halves(char* values, const char* terms, size_t count, cells) except -1
cdef void divide(Type type, char* data, size_t nbytes, int divisor) noexcept
cdef double bound(Type type, const char* data, size_t nbytes) noexcept


cdef class ExactSum:
    cdef mpj_sum c
    cdef Term type

    cdef void open(self, Term type, bint is_complex, uint64_t count) noexcept
    cdef void add_run(self, const char* data, size_t count, ptrdiff_t stride) noexcept nogil
    cdef void close(self) noexcept
    cdef int add_integer(self, number) except -1
    cdef bytes packed(self)
    cdef bint add_packed(self, const char* data, size_t size, bint replaces) noexcept
    cdef double rounded(self, bint imaginary) noexcept
    cdef object integer(self)
