# The five reductions. They differ in who gets the result, which `root` says here.

cdef enum:
    EACH_A_SHARE = -2
    EACH_A_PREFIX = -3
    EACH_AN_EXCLUSIVE_PREFIX = -4


cdef object allreduce(Call call, object array, object op, object _, object out):
    return reduction(call, array, op, EVERYONE, out)


cdef object reduce(Call call, object array, object op, object root, object out):
    cdef int dest = checked_root(root, call.size)
    return reduction(call, array, op, dest, out if dest == call.rank else None)


cdef object reduce_scatter(Call call, object array, object op, object _, object out):
    return reduction(call, array, op, EACH_A_SHARE, out)


cdef object scan(Call call, object array, object op, object _, object out):
    return reduction(call, array, op, EACH_A_PREFIX, out)


cdef object exscan(Call call, object array, object op, object _, object out):
    return reduction(call, array, op, EACH_AN_EXCLUSIVE_PREFIX, out)


cdef object reduction(Call call, given, name, int root, out):
    prepare(out)
    cdef Operator op = operator_for(name)
    cdef bint is_scalar = False
    dtype = None if type(given) is cnp.ndarray else NUMBERS.get(type(given))
    if dtype is None:
        if not is_plain(given):
            given, is_scalar = foreign.as_operand(given), isinstance(given, np.generic)
        if not (<cnp.ndarray>given).ndim:
            dtype = NUMBERS.get(given.dtype.type)
    if root == EACH_A_SHARE and (dtype is not None or not (<cnp.ndarray>given).ndim):
        raise ValueError("reduce_scatter cuts along axis 0, so it needs an array with one")
    cdef Operand operand
    if op.function is not None and op.has_loop and (
        not takes(op, dtype_of(cnp.PyArray_FROM_O(given)).kind)
    ):
        op = users_operator(op.function)
    if dtype is None:
        operand = array_for(given, op, call.rank)
        (<Array>operand).is_scalar, call.form = is_scalar, given
    else:
        operand = number_for(given, dtype, op, call.rank)
    call.op, call.root = op.name, max(root, -1)
    if not op.has_loop or dtype is None and depends_on_order(call, op, (<Array>operand).dtype.kind):
        agree(call, None)
        return reduce_in_turn(call, op, given, is_scalar or type(given) is not cnp.ndarray, root, out)
    if dtype is None:
        return reduce_array(call, operand, root, out)
    return reduce_number(call, operand, given, root, out)


cdef inline bint depends_on_order(Call call, Operator op, char kind) noexcept:
    """NumPy's functions promise rank order like any other, which rounding would show."""
    return op.function is not None and op.code <= PROD and call.size > 2 and kind not in b"biu"


cdef inline bint gets_nothing(Call call, int root) noexcept:
    return root != call.rank and root >= 0 or root == EACH_AN_EXCLUSIVE_PREFIX and not call.rank


cdef object reduce_in_turn(Call call, Operator op, given, bint is_scalar, int root, out):
    value = scan_in_turn(call, op.function, given)[root != EACH_AN_EXCLUSIVE_PREFIX]
    if root >= EACH_A_SHARE:
        value = spread(call, value, call.size - 1, None)
    call.settled = True
    if gets_nothing(call, root):
        return None
    if root == EACH_A_SHARE:
        value = cut(value, 0, shares(len(value), call.size))[call.rank]
    return functions.in_form_of(given, is_scalar, value, out)


cdef object reduce_number(Call call, Number number, given, int root, out):
    cdef bint overflows
    agree(call, number)
    number.check(call, number.total)
    if depends_on_order(call, number.op, KINDS[class_of(number.total)]):
        return reduce_in_turn(call, number.op, given, not number.is_array, root, out)
    if root >= EVERYONE:
        value = number.total
        overflows = number.overflows(value)
    else:
        value = scan_by_doubling(call, number)[root == EACH_A_PREFIX]
        overflows = 0 < number.dtype < FLOAT16 and on_any_rank(
            call, value is not None and number.overflows(value)
        )
    call.settled = True
    if overflows:
        raise overflow(number.op, DTYPES[number.dtype])
    return None if gets_nothing(call, root) else number.result(value, out)


cdef object reduce_array(Call call, Array array, int root, out):
    value = reduced(call, array, root, out)
    cdef bint overflows = array.is_in_doubt() and has_wrapped(call, array, root, value)
    call.settled = True
    if overflows:
        raise overflow(array.op, array.dtype)
    return None if value is None else array.result(value, out)


cdef cnp.ndarray reduced(Call call, Array array, int root, out):
    """Return this rank's part of the result, in the dtype of the operand's value; or None."""
    cdef cnp.ndarray value = array.value, result
    cdef size_t width = cnp.PyArray_ITEMSIZE(value)
    if array.type == NO_TYPE:  # processors differ in the size of a long double
        width = wire_type(dtype_of(value)).itemsize
    array.rides = root >= EACH_A_SHARE and (
        call.size == 1 or cnp.PyArray_SIZE(value) * width <= call.seating.riding
    )
    if root == EVERYONE or root == call.rank:
        array.out = out
    agree(call, array)
    if root < EACH_A_SHARE:
        return scan_by_doubling(call, array)[root == EACH_A_PREFIX]
    if root == EACH_A_SHARE:
        result = cut(array.total, 0, shares(len(value), call.size))[call.rank]
        result = result.copy() if array.rides else new_like(result)
    elif gets_nothing(call, root):
        result = None
    else:
        result = array.total if array.rides else out if array.can_fill(out) else new_like(value)
    if not array.rides:
        reduce_by_halves(call, array, root, result)
    return result


cdef bint has_wrapped(Call call, Array array, int root, cnp.ndarray value) except -1:
    """Tell whether a result has wrapped on any rank: it is then far from its estimate."""
    cdef Array floats = array_for(array.value.astype(np.float64), array.op, call.rank)
    estimate = reduced(call, floats, root, None)
    far = 2.0 ** (8 * array.dtype.itemsize - 1)
    return on_any_rank(call, value is not None and (abs(estimate - value) > far).any())


cdef object overflow(Operator op, dtype):
    advice = f", or pass op=np.{op.ufunc.__name__} to let it wrap" * op.is_exact
    return OverflowError(f"the {op.name} does not fit in {dtype}; use a wider dtype{advice}")
