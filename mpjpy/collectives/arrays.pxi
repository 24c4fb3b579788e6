# An array as the input of a reduction.
#
# Integers are combined as they wrap. Each rank bounds the size of its own, which mostly proves that
# none can wrap. If any rank is in doubt, a second reduction in float64 tells.
#
# The executor combines little-endian numbers with the kernels' loops. It hands any other elements to a
# function here. Unless they lie in memory as in the wire format, they are converted to that and back.
#
# Uses: views.pxi, call_state.pxi, operators.pxi, operands.pxi, means.pxi, located.pxi

cdef cnp.dtype BYTE_DTYPE = np.dtype("u1"), FLOAT32_DTYPE = np.dtype("f4"), COMPLEX64_DTYPE = np.dtype("c8")
cdef cnp.dtype BOOL_DTYPE = np.dtype("?")
cdef mpj_inline VECTOR_METHODS = vector_methods()


@cython.final
@cython.internal
@cython.no_gc
cdef class Array(Contribution):
    """`value` is native and C-contiguous, and may have another dtype than the result's `dtype`.

    If it `is_inline`, the handshake reduces its `vector`. If it `sums_integers`, that is for their
    mean. If it `is_converted`, `wire` has `value` in the wire format. If it `is_private`, `value` is a
    copy that may be overwritten. For "minloc" and "maxloc" it has pairs, with values of `paired_dtype`.
    """

    cdef cnp.dtype dtype, paired_dtype
    cdef Type type
    cdef const LocatedLoops* located
    cdef mpj_reduction reduction
    cdef mpj_vector vector
    cdef cnp.ndarray wire
    cdef bytearray totals
    cdef bint is_inline, is_scalar, may_overflow, is_in_doubt, sums_integers, is_converted, is_private
    cdef double bound

    cdef inline size_t wire_bytes(self) noexcept:
        return cnp.PyArray_SIZE(<cnp.ndarray>self.value) * self.reduction.element

    cdef char* wire_data(self) except NULL:
        if not self.is_converted:
            return (<cnp.ndarray>self.value).data
        if self.wire is None:
            self.wire = scratch(BYTE_DTYPE, self.wire_bytes() + 1)
            convert(self.value, self.wire.data, False)
        return self.wire.data

    cdef inline int go_inline(self, char* totals) except -1:
        """`totals` is room for as many bytes as `value` has on the wire."""
        self.vector = mpj_vector(VECTOR_METHODS, &self.reduction, self.wire_data(), totals, self.wire_bytes())
        self.vector.base.needs_host, self.is_inline = self.reduction.function != NULL, True
        return 0

    cdef int load(self, Outgoing message) except -1:
        return message.add_constant(None, self.vector.values, self.vector.size)

    cdef int unload(self, const char* theirs, size_t size, const mpj_step* step) except -1:
        if self.vector.base.read(&self.vector.base, step, theirs, size) != MPJ_DONE:
            raise garbled(step.channel.peer)
        return 0

    cdef object inline_total(self):
        return self.inline_total_in(new_like(self.value))

    cdef inline cnp.ndarray inline_total_in(self, cnp.ndarray target):
        if self.is_converted:
            convert(target, <char*>self.vector.values, True)
        else:
            memmove(target.data, self.vector.values, self.vector.size)
        return target

    cdef object join(self, lower, higher):
        return self.combine_into(new_like(self.value), self.as_value(lower), self.as_value(higher))

    cdef inline cnp.ndarray as_value(self, cnp.ndarray array):
        """The loops need contiguous elements of one dtype, which decoded pairs may not have."""
        return cast(array, dtype_of(self.value))

    cdef cnp.ndarray combine_into(self, cnp.ndarray target, cnp.ndarray lower, cnp.ndarray higher):
        if self.type != NO_TYPE:
            combine(
                self.op.code, self.type, target.data, lower.data, higher.data,
                cnp.PyArray_NBYTES(target),
            )
        elif self.op.located:
            pick_winners(self.located, self.op, target, lower, higher)
        elif self.op.ufunc is np.add and dtype_of(target).kind == b"m":
            add_times(lower, higher, target)
        else:
            with np.errstate(all="ignore"):
                self.op.ufunc(lower, higher, out=target)
        return target

    cdef double largest_safe(self, int ranks) except -1:
        """Return a magnitude up to which the integers of so many ranks cannot leave their dtype."""
        cdef int bits = 8 * self.dtype.itemsize - (self.dtype.kind == b"i")
        cdef double limit = largest(self.dtype) if self.type == NO_TYPE else 2.0**bits - 1
        return (limit / ranks if self.op.code == SUM else pow(limit, 1.0 / ranks)) * (1 - 1e-9)

    cdef bint can_fill(self, out, cnp.ndarray part) noexcept:
        """Tell whether the result for `part`, which is `value` or a share, may be computed in `out`."""
        return (
            is_like(out, part) and dtype_of(out) is self.dtype and cnp.PyArray_ISCARRAY(out)
            and not self.is_in_doubt
            and (part is self.value and (<cnp.ndarray>out).data == part.data
                 or not arrays_overlap(out, self.value))
        )

    cdef object finished(self, total, out):
        if self.op.located:
            values, ranks = values_and_ranks(self.located, self.as_value(total), self.paired_dtype)
            return cast(values, self.dtype), ranks
        if self.sums_integers:
            return mean_of_integers(total, self.count, self.dtype, out)
        if self.op.averages:
            divide_in_place(total, self.type, self.count)
        return total if dtype_of(total) is self.dtype else cast(total, self.dtype)

    cdef object result(self, cnp.ndarray total, out):
        """Give `total` the form of the input, in `out` if there is one."""
        value = self.finished(total, out)
        if value is out:
            return out
        if out is None:
            if value is self.value and not self.is_private:  # one rank, or a scan's first
                value = total.copy()
            return as_scalars(value) if self.is_scalar else value
        if type(value) is tuple and type(out) is tuple and len(out) == 2:
            if is_plain_copy(out[0], value[0]) and is_plain_copy(out[1], value[1]):
                copy_plainly(out[0], value[0])
                copy_plainly(out[1], value[1])
                return out
        return copy_plainly(out, value) if is_plain_copy(out, value) else deliver(value, out)


cdef inline bint is_plain_copy(out, value) noexcept:
    return is_like(out, value) and cnp.PyArray_ISCARRAY(out) and cnp.PyArray_IS_C_CONTIGUOUS(value)


cdef inline cnp.ndarray copy_plainly(cnp.ndarray out, cnp.ndarray value):
    memmove(out.data, value.data, cnp.PyArray_NBYTES(value))
    return out


cdef object as_scalars(value):
    """Return the element of a 0-d array, or of each of a pair."""
    return (value[0][()], value[1][()]) if type(value) is tuple else value[()]


cdef inline char kind_of(cnp.dtype dtype) except 0:
    return ord(foreign_kind_of(dtype)) if dtype.type_num >= NPY_USERDEF else dtype.kind


cdef Array array_for(cnp.ndarray given, Operator op, Call call, bint fits_doubles=False):
    """For a mean, `fits_doubles` says that doubles can sum 64-bit integers exactly."""
    cdef cnp.ndarray original = given
    cdef Array array = Array.__new__(Array)
    cdef cnp.dtype dtype = dtype_of(given)
    if not cnp.PyArray_ISCARRAY_RO(given):
        given = cast(given, dtype if cnp.PyArray_ISNOTSWAPPED(given) else dtype.newbyteorder("="))
        dtype = dtype_of(given)
    array.op, array.dtype = op, dtype
    array.value = given
    if not op.has_loop:
        return array
    cdef bint is_foreign = dtype.type_num >= NPY_USERDEF
    cdef char kind = kind_of(dtype)
    if not takes(op, kind):
        raise ValueError(f"op {op.name!r} is not defined for {dtype}")
    if op.logical:
        given = np.asarray(given != 0) if is_foreign else cast(given, BOOL_DTYPE)
    elif kind == b"f" and dtype.itemsize < 4:  # computed in float32, and rounded once
        given = cast(given, FLOAT32_DTYPE)
    elif kind == b"b" and op.is_exact and op.code == SUM:
        given, array.dtype = cast(given, INT64_DTYPE), INT64_DTYPE
    elif op.averages and kind in b"biu":
        array.sums_integers = True
        given = cast(given, FLOAT64_DTYPE) if fits_doubles or dtype.itemsize < 8 else means.in_halves(given)
    elif kind == b"c" and is_foreign:
        given = cast(given, COMPLEX64_DTYPE)
    dtype = dtype_of(given)
    array.type = NO_TYPE if dtype.type_num >= NPY_USERDEF else type_of(dtype.kind, dtype.itemsize)
    if op.located:
        array.paired_dtype, array.located, array.type = dtype, located_loops_for(array.type), NO_TYPE
        given = paired(array.located, given, call.rank)
        dtype = dtype_of(given)
    array.value, array.is_private = given, given is not original
    array.reduction = mpj_reduction(op.code, array.type, dtype.itemsize, NULL, <void*>array)
    array.is_converted = HOST_BIG or array.type == NO_TYPE and not array.located
    if array.is_converted:
        array.reduction.element, array.reduction.function = wire_type(dtype).itemsize, combine_converted
    elif array.located:
        array.reduction.function = combine_pairs
    cdef int most_terms = call.size - (call.dest == EACH_AN_EXCLUSIVE_PREFIX)
    array.may_overflow = op.is_exact and kind in b"ium" and most_terms > 1
    if array.may_overflow and array.type == NO_TYPE:
        array.bound = magnitude(given)
    elif array.may_overflow:
        array.bound = bound(array.type, given.data, cnp.PyArray_NBYTES(given))
    return array


cdef int convert(cnp.ndarray array, char* wire, bint from_wire) except -1:
    """Copy between `array` and its little-endian wire format."""
    return header_of(array, -1, None, False, True).move(view_of(array), wire, from_wire)


cdef mpj_result combine_pairs(
    const mpj_reduction* reduction, char* target, const char* lower, const char* higher, size_t nbytes
) except MPJ_RAISED:
    cdef FloatMode mode = use_default_float_mode()
    (<Array>reduction.owner).located.pick_winners(
        reduction.op, target, lower, higher, nbytes // reduction.element
    )
    restore_float_mode(mode)
    return MPJ_DONE


cdef mpj_result combine_converted(
    const mpj_reduction* reduction, char* target, const char* lower, const char* higher, size_t nbytes
) except MPJ_RAISED:
    cdef Array array = <Array>reduction.owner
    cdef cnp.npy_intp count = nbytes // reduction.element
    cdef cnp.ndarray first = scratch(dtype_of(array.value), count), second = scratch(dtype_of(first), count)
    convert(first, <char*>lower, True)
    convert(second, <char*>higher, True)
    cdef FloatMode mode = use_default_float_mode()
    try:
        convert(array.combine_into(first, first, second), target, False)
    finally:
        restore_float_mode(mode)
    return MPJ_DONE
