# The interface of the loops of reductions. combine.h says what they do.
#
# Uses: layouts.pxi


cdef Type type_of(char kind, size_t itemsize) noexcept:
    """Return the type that NumPy gives that kind and size, or NO_TYPE if it has no loops."""
    cdef int power = 0
    while <size_t>1 << power < itemsize:
        power += 1
    if kind == b"b":
        return BOOL
    if kind == b"i" or kind == b"u":
        return <Type>(<int>(I1 if kind == b"i" else U1) + power)
    if kind == b"f" and itemsize in (2, 4, 8):
        return <Type>(<int>F2 + power - 1)
    if kind == b"c" and itemsize in (8, 16):
        return C8 if itemsize == 8 else C16
    return NO_TYPE


cdef void combine(
    Op op, Type type, char* target, const char* lower, const char* higher, size_t nbytes
) noexcept:
    if nbytes < LONG_COPY:
        mpj_combine(op, type, target, lower, higher, nbytes)
    else:
        with nogil:
            mpj_combine(op, type, target, lower, higher, nbytes)


cdef bint combine_into(Op op, Type type, Layout layout, const char* stream) noexcept:
    return layout.nbytes and mpj_combine_into(op, type, &layout.c, 0, stream)


cdef mpj_kernels kernel_table() noexcept:
    return MPJ_KERNELS


cdef int add_halves(char* values, const char* terms, size_t count, cells) except -1:
    """Add float16 `terms` to `values`, and round each cell's total once.

    `cells` has an intp for each value, which numbers its cell and is less than `count`.
    """
    cdef const ptrdiff_t* numbers = index_address(cells, count)
    cdef bytearray totals = bytearray(count * sizeof(float))
    mpj_add_halves(<uint16_t*>values, <const uint16_t*>terms, numbers, <float*><char*>totals, count)
    return 0


cdef void divide(Type type, char* data, size_t nbytes, int divisor) noexcept:
    if nbytes < LONG_COPY:
        mpj_divide(type, data, nbytes, divisor)
    else:
        with nogil:
            mpj_divide(type, data, nbytes, divisor)


cdef double bound(Type type, const char* data, size_t nbytes) noexcept:
    return mpj_bound(type, data, nbytes)
