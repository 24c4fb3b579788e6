# The exact sum. Each rank adds up its part with no rounding, and the totals go inline.
#
# Dtypes are compared in the inline data and not in the signature, since an empty array or a Python number
# goes with any.
#
# Uses: views.pxi, call_state.pxi, signatures.pxi, handshake.pxi, operators.pxi, operands.pxi

cdef extern from "numpy/arrayobject.h":
    ctypedef struct NpyIter
    ctypedef int NpyIter_IterNextFunc(NpyIter*) noexcept nogil
    enum:
        NPY_ITER_READONLY, NPY_ITER_EXTERNAL_LOOP, NPY_ITER_BUFFERED, NPY_ITER_GROWINNER
    NpyIter* NpyIter_New(
        cnp.ndarray, unsigned flags, cnp.NPY_ORDER, cnp.NPY_CASTING, cnp.dtype
    ) except NULL
    NpyIter_IterNextFunc* NpyIter_GetIterNext(NpyIter*, char** error) except NULL
    char** NpyIter_GetDataPtrArray(NpyIter*)
    cnp.npy_intp* NpyIter_GetInnerStrideArray(NpyIter*)
    cnp.npy_intp* NpyIter_GetInnerLoopSizePtr(NpyIter*)
    bint NpyIter_IterationNeedsAPI(NpyIter*)
    int NpyIter_Deallocate(NpyIter*) except 0

cdef struct Runs:
    # NumPy's walk over an array, and where it keeps the facts of the present run.
    NpyIter* iterator
    NpyIter_IterNextFunc* advance
    char** data
    cnp.npy_intp* length
    cnp.npy_intp* stride

cdef enum:
    MANY_TERMS = 1 << 16  # worth releasing the GIL for, and the most that an Indexed copies at once

cdef enum:  # what a sum returns, as in `class_of`
    AN_INT = 1
    A_FLOAT = 2
    A_COMPLEX = 3

cdef enum:  # where the head of the inline data has the widest class of these, or 0 if there are none
    OF_ARRAYS, OF_NUMBERS, OF_NONZERO_NUMBERS, OF_EMPTY_ARRAYS
    HAVE_CLASHED  # whether two dtypes have
    DTYPE_AT  # a digest of the arrays' dtype
    HEAD_BYTES = DTYPE_AT + 8

# The dtypes that the accumulator takes. NumPy widens the others exactly, a buffer at a time.
cdef tuple TERMS = tuple(map(np.dtype, ["i8", "u8", "f8", "g"]))
cdef tuple COMPLEX_TERMS = (None, None, np.dtype("c16"), np.dtype("G"))


@cython.final
@cython.internal
@cython.no_gc
cdef class Terms(InlineData):
    """The total of the terms that this rank has heard of, and what kinds they were."""

    cdef ExactSum total
    cdef char head[HEAD_BYTES]

    cdef int load(self, Outgoing message) except -1:
        message.add_constant(None, self.head, HEAD_BYTES)
        return message.add_bytes(self.total.packed())

    cdef int unload(self, const char* theirs, size_t size, const mpj_step* step) except -1:
        cdef int i
        if size < HEAD_BYTES or not self.total.add_packed(
            theirs + HEAD_BYTES, size - HEAD_BYTES, step.origin == MPJ_FROM_ALL
        ):
            raise garbled(step.channel.peer)
        if theirs[OF_ARRAYS]:
            if self.head[OF_ARRAYS] and memcmp(self.head + DTYPE_AT, theirs + DTYPE_AT, 8):
                self.head[HAVE_CLASHED] = True
            memcpy(self.head + DTYPE_AT, theirs + DTYPE_AT, 8)
        for i in range(DTYPE_AT):
            self.head[i] = max(self.head[i], theirs[i])
        return 0

    cdef int add(self, given) except -1:
        if is_plain(given):
            return self.add_array(given, None)
        if type(given) in CLASSES:
            return self.add_number(given)
        return self.add_array(given.array.swapaxes(0, given.axis), given.indexes)

    cdef int add_number(self, number) except -1:
        cdef double[2] parts
        cdef int kind = max(class_of(number), AN_INT)
        self.head[OF_NUMBERS], self.head[OF_NONZERO_NUMBERS] = kind, kind if number else 0
        if kind == AN_INT:
            return self.total.add_integer(number)
        parts[0], parts[1] = number.real, number.imag
        self.total.open(DOUBLE, True, 1)
        self.total.add_run(<char*>parts, 1, 0)
        self.total.close()
        return 0

    cdef int add_array(self, cnp.ndarray array, indexes) except -1:
        """Add all of `array`, or those rows of it."""
        cdef cnp.dtype dtype = dtype_of(array)
        cdef int kind = class_of_sum(dtype)
        cdef Term term = term_for(dtype, kind)
        cdef cnp.dtype wide = (COMPLEX_TERMS if kind == A_COMPLEX else TERMS)[term]
        cdef uint64_t count = cnp.PyArray_SIZE(array), row = 0, step
        if indexes is not None and count:
            row = count // array.shape[0]
            count = row * len(indexes)
        self.head[OF_ARRAYS if count else OF_EMPTY_ARRAYS] = kind
        if not count:
            return 0
        put_uint(self.head + DTYPE_AT, digest_of(dtype, term), 8, False)
        self.total.open(term, kind == A_COMPLEX, count)
        try:
            if indexes is None:
                return add_elements(self.total, array, wide)
            step = MANY_TERMS // row or 1
            for first in range(0, len(indexes), step):
                rows = indexes[first:first + step] if step > 1 else int(indexes[first])
                add_elements(self.total, array[rows], wide)
        finally:
            self.total.close()
        return 0

    cdef bint have_clashed(self) noexcept:
        return self.head[HAVE_CLASHED] or 0 < self.head[OF_ARRAYS] < self.head[OF_NONZERO_NUMBERS]

    cdef object result(self):
        cdef int kind = self.head[OF_ARRAYS] or self.head[OF_NUMBERS] or self.head[OF_EMPTY_ARRAYS]
        if kind == AN_INT:
            return self.total.integer()
        if kind == A_FLOAT:
            return self.total.rounded(False)
        return PyComplex_FromDoubles(self.total.rounded(False), self.total.rounded(True))


cdef int class_of_sum(cnp.dtype dtype) except -1:
    cdef char kind = dtype.kind
    if cnp.PyTypeNum_ISNUMBER(dtype.type_num):
        return A_COMPLEX if kind == b"c" else A_FLOAT if kind == b"f" else AN_INT
    scalar = <object>dtype.typeobj
    if scalar.__module__ != "ml_dtypes":
        raise ValueError(f"exact_sum takes real, complex, integer and boolean dtypes, not {dtype}")
    name = scalar.__name__
    return A_COMPLEX if "complex" in name else A_FLOAT if "float" in name else AN_INT


cdef inline Term term_for(cnp.dtype dtype, int kind) noexcept:
    if kind == AN_INT:
        return UNSIGNED if dtype.kind == b"u" else SIGNED
    return LONG_DOUBLE if dtype.type_num in (cnp.NPY_LONGDOUBLE, cnp.NPY_CLONGDOUBLE) else DOUBLE


cdef inline uint64_t digest_of(cnp.dtype dtype, Term term) except? 0:
    """Leave out the byte order, and the format that a processor gives its long double."""
    if dtype.type_num >= NPY_USERDEF:
        return with_text(0, (<object>dtype.typeobj).__name__)
    return dtype.kind << 8 | (0 if term == LONG_DOUBLE else dtype.itemsize)


cdef int add_elements(ExactSum total, cnp.ndarray array, cnp.dtype wide) except -1:
    cdef Py_ssize_t count = cnp.PyArray_SIZE(array)
    if count < MANY_TERMS and dtype_of(array) is wide and cnp.PyArray_ISONESEGMENT(array):
        total.add_run(array.data, count, wide.itemsize)
        return 0
    cdef NpyIter* iterator = NpyIter_New(
        array, NPY_ITER_READONLY | NPY_ITER_EXTERNAL_LOOP | NPY_ITER_BUFFERED | NPY_ITER_GROWINNER,
        cnp.NPY_KEEPORDER, cnp.NPY_UNSAFE_CASTING, wide,
    )
    cdef Runs runs
    try:
        runs = Runs(
            iterator, NpyIter_GetIterNext(iterator, NULL), NpyIter_GetDataPtrArray(iterator),
            NpyIter_GetInnerLoopSizePtr(iterator), NpyIter_GetInnerStrideArray(iterator),
        )
        if count < MANY_TERMS or NpyIter_IterationNeedsAPI(iterator):
            add_runs(total, &runs)
        else:
            with nogil:
                add_runs(total, &runs)
    finally:
        NpyIter_Deallocate(iterator)
    return 0


cdef void add_runs(ExactSum total, Runs* runs) noexcept nogil:
    while True:
        total.add_run(runs.data[0], runs.length[0], runs.stride[0])
        if not runs.advance(runs.iterator):
            return


cdef inline Terms new_terms():
    cdef Terms terms = Terms.__new__(Terms)
    terms.total = ExactSum.__new__(ExactSum)
    return terms


cdef inline object as_terms(given):
    """Return a plain array, a Python number or an Indexed."""
    if is_plain(given) or type(given) in CLASSES or type(given) is INDEXED:
        return given
    return cnp.PyArray_FROM_O(given) if is_numeric_scalar(given) else foreign.as_operand(given)


cdef int open_exact_sum(Call call, given) except -1:
    cdef Terms terms = new_terms()
    call.payload = as_terms(given)
    terms.add(call.payload)
    return open_handshake(call, hooks_of(call, terms), exact_result)


cdef object exact_result(Call call):
    if (<Terms>call.data).have_clashed():
        call.coroutine = raise_disagreement(call, f"{call.name}({terms_in_words(call.payload)})")
        return None
    call.settled = True
    return (<Terms>call.data).result()


cdef inline bint is_numeric_scalar(given) except -1:
    return isinstance(given, cnp.generic) and type(given) is given.dtype.type is not np.void


cdef str terms_in_words(given):
    if type(given) in CLASSES:
        return f"a Python {type(given).__name__}"
    dtype = (given.array if type(given) is INDEXED else given).dtype
    return f"empty {dtype.name}" if 0 in given.shape else dtype.name
