# The function that numba's code calls. numba_calls.py generates the call.
#
# Uses: views.pxi

cpdef enum ArgumentKind:
    ARRAY
    READ_ONLY_ARRAY
    NUMBER
    TEXT  # its type number is the size of a character, and its ndim is its length
    NONE


cdef struct Argument:
    int64_t kind, type_number, ndim
    void* data
    cnp.npy_intp* shape
    cnp.npy_intp* strides


cdef list subsets_of(str text):
    """Return each subset of the words, at the index that has a bit for each of its members."""
    words = text.split()
    return [
        tuple([sys.intern(word) for bit, word in enumerate(words) if members >> bit & 1])
        for members in range(1 << len(words))
    ]


# Each method's name, and the keywords of its last arguments. One that is None is left to its default.
METHODS = {
    "barrier": "timeout",
    "allreduce": "out timeout",
    "exact_sum": "timeout",
    "bcast": "out timeout",
    "send": "sync timeout",
    "recv": "out timeout",
    "sendrecv": "sendtag recvtag out timeout",
    "exchange": "corners width timeout",
    "accumulate": "op timeout",
    "run": "timeout",
    "reverse": "op timeout",
}
cdef tuple names = tuple(METHODS)
cdef str last_text = "sum"
cdef tuple keywords = tuple([subsets_of(each) for each in METHODS.values()])
cdef tuple dtypes = tuple([cnp.PyArray_DescrFromType(number) for number in range(cnp.NPY_CLONGDOUBLE + 1)])


@cython.boundscheck(False)
@cython.wraparound(False)
cdef int call_from_numba(
    PyObject* target, int64_t method, int64_t count, int64_t results, Argument* arguments
) except -1 with gil:
    """Call a method with `count` arguments. What it returns goes into the `results` that follow them."""
    cdef list subsets = <list>keywords[method]
    cdef Py_ssize_t index, used = 1, given = 0, positional = count - len(<tuple>subsets[len(subsets) - 1])
    cdef tuple values = PyTuple_New(1 + count)
    Py_INCREF(<object>target)
    PyTuple_SET_ITEM(values, 0, <object>target)
    for index in range(count):
        if index >= positional:
            if arguments[index].kind == NONE:
                continue
            given |= 1 << index - positional
        value = value_of(&arguments[index])
        Py_INCREF(value)
        PyTuple_SET_ITEM(values, used, value)
        used += 1
    PyErr_CheckSignals()  # as the interpreter would between two calls
    function = getattr(type(<object>target), names[method])
    result = PyObject_Vectorcall(
        function, PySequence_Fast_ITEMS(values), 1 + positional, <PyObject*>subsets[given] if given else NULL
    )
    for index in range(results):
        store(result if results == 1 else result[index], &arguments[count + index])
    return 0


@cython.boundscheck(False)
@cython.wraparound(False)
cdef inline object value_of(Argument* given):
    if given.kind == NONE:
        return None
    if given.kind == TEXT:
        return text_of(given)
    cdef cnp.dtype dtype = <cnp.dtype>dtypes[given.type_number]
    if given.kind != NUMBER:
        return view(dtype, given.ndim, given.shape, given.strides, given.data, given.kind == ARRAY)
    if given.type_number == cnp.NPY_INT64:
        return (<int64_t*>given.data)[0]
    if given.type_number == cnp.NPY_DOUBLE:
        return (<double*>given.data)[0]
    if given.type_number == cnp.NPY_BOOL:
        return <bint>(<char*>given.data)[0]
    return PyArray_Scalar(given.data, dtype, NULL)


cdef inline str text_of(Argument* given):
    """Return an interned string, since a warm call recognizes its `op` by identity."""
    global last_text
    if not (
        given.type_number == PyUnicode_KIND(last_text)
        and given.ndim == len(last_text)
        and memcmp(given.data, PyUnicode_DATA(last_text), given.type_number * given.ndim) == 0
    ):
        last_text = sys.intern(PyUnicode_FromKindAndData(given.type_number, given.data, given.ndim))
    return last_text


cdef inline int store(value, Argument* target) except -1:
    if target.kind == NUMBER and target.type_number == cnp.NPY_DOUBLE and isinstance(value, float):
        (<double*>target.data)[0] = value
    elif target.kind == NUMBER and target.type_number == cnp.NPY_INT64 and type(value) is int:
        (<int64_t*>target.data)[0] = value
    else:
        array = view(dtypes[target.type_number], target.ndim, target.shape, target.strides, target.data, True)
        array[...] = np.asarray(value, array.dtype if type(value) is int else None).astype(
            array.dtype, casting="same_kind"
        )
    return 0


def numba_entry():
    """Return the address of the function that numba's code calls."""
    return <uintptr_t>&call_from_numba
