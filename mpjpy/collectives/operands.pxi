# What all inputs of reductions have in common, and who gets the result.
#
# Uses: views.pxi, call_state.pxi, handshake.pxi, operators.pxi

cdef enum:
    # A reduction's `dest`, unless that is a rank or EVERYONE.
    EACH_A_SHARE = -2
    EACH_A_PREFIX = -3
    EACH_AN_EXCLUSIVE_PREFIX = -4


@cython.internal
@cython.no_gc
cdef class Contribution(InlineData):
    """One rank's input to a reduction, as a `value` in the form in which it is combined.

    If it goes inline with the handshake, it becomes the total of all ranks. This rank's result is
    over `count` ranks.
    """

    cdef Operator op
    cdef object value
    cdef int count

    cdef object inline_total(self):
        raise NotImplementedError

    cdef object join(self, lower, higher):
        raise NotImplementedError

    cdef object finished(self, total, out):
        """Return the result that is to go into `out`, which is not written. `total` is used up."""
        raise NotImplementedError


cdef inline int class_of(number) noexcept:
    return 2 if type(number) is float else 1 if type(number) is int else 3 * (type(number) is complex)


cdef inline bint is_scalar(value) except -1:
    return type(value) is not cnp.ndarray and (type(value) in NUMBERS or isinstance(value, np.generic))


cdef inline int axes_of(given) noexcept:
    return (<cnp.ndarray>given).ndim if type(given) is cnp.ndarray else 0


cdef inline object operand_of(Call call, item):
    """Return one of the NUMBERS, or a plain array. A non-blocking call gets a copy."""
    given = item if is_plain(item) or class_of(item) or type(item) in NUMBERS else foreign.as_operand(item)
    if call.dest == EACH_A_SHARE and not axes_of(given):
        raise ValueError("reduce_scatter cuts along axis 0, so it needs an array with one")
    if not call.is_blocking and type(given) is cnp.ndarray:
        return cnp.PyArray_NewCopy(given, cnp.NPY_CORDER)
    return given


cdef inline object number_type(given):
    """Return its index in DTYPES, or None if it is reduced as an array."""
    if type(given) is not cnp.ndarray:
        return PYTHON if class_of(given) else NUMBERS[type(given)]
    return None if axes_of(given) else NUMBERS.get(given.dtype.type)


cdef inline Operator suited_to(given, Operator op):
    """A function of NumPy's is called like any other where it has no loop here."""
    if op.function is None:
        return op
    if not op.has_loop:
        return LOGICAL_UFUNCS.get(op.function, op) if axes_of(given) and dtype_of(given).kind == b"b" else op
    if takes(op, dtype_of(cnp.PyArray_FROM_O(given)).kind):
        return op
    return users_operator(op.function)


cdef inline int ranks_in_result(Call call) noexcept:
    return call.size if call.dest >= EACH_A_SHARE else call.rank + (call.dest == EACH_A_PREFIX)


cdef cnp.ndarray own_share(Call call, cnp.ndarray value):
    """Return this rank's part of an array along axis 0, as a view."""
    cdef Py_ssize_t shape[MAX_AXES]
    cdef View view = share_of(value, 0, call.size, call.rank, shape)
    return array_over(
        value, view.data, dtype_of(value), view.ndim, <cnp.npy_intp*>shape, <cnp.npy_intp*>view.strides,
        cnp.PyArray_FLAGS(value) & cnp.NPY_ARRAY_WRITEABLE,
    )


cdef inline bint depends_on_order(Call call, Operator op, char kind) noexcept:
    """NumPy's functions promise rank order like any other, which rounding would show."""
    return op.function is not None and op.code <= PROD and call.size > 2 and kind not in b"biu"


cdef inline bint gets_nothing(Call call) noexcept:
    return call.rank == 0 if call.dest == EACH_AN_EXCLUSIVE_PREFIX else 0 <= call.dest != call.rank


cdef inline object written(Call call, result):
    """Return `result` as the program's `out` had it."""
    given, call.tensors = call.tensors, None
    return result if given is None else tensors.written(result, given)


cdef object overflow_error(Operator op, dtype):
    advice = f", or pass op=np.{op.ufunc.__name__} to let it wrap" * op.is_exact
    return OverflowError(f"the {op.name} does not fit in {dtype}; use a wider dtype{advice}")
