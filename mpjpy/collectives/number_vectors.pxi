# A container that holds nothing but ordinary numbers, reduced as one vector of doubles.
#
# That needs no object for a leaf, and gives each leaf what numbers.pxi would. Integers are so small
# that their sums are exact as doubles, and a float32 is rounded after each step. Ranks may mix Python's
# numbers. If they differ in anything else, such as the order of a dict's keys, their signatures
# differ, and containers.pxi goes on leaf by leaf.
#
# Uses: call_state.pxi, schedules.pxi, signatures.pxi, handshake.pxi, blocks.pxi, operators.pxi,
#       operands.pxi, means.pxi

cdef extern from "numpy/arrayobject.h":
    object PyArray_Scalar(void* data, cnp.dtype dtype, void* base)

cdef enum NumberKind:
    # A sum has the higher kind of its two terms.
    PYTHON_BOOL, PYTHON_INT, PYTHON_FLOAT, NUMPY_INT64, NUMPY_FLOAT32, NUMPY_FLOAT64

cdef enum:
    # The check for repeated containers is far slower than reading numbers, so it is put off for longer.
    MORE_ITEMS_BEFORE_A_CHECK = 1 << 21

cdef int MAX_DEPTH = settings.MAX_DEPTH
cdef object INT64_SCALAR = np.int64, FLOAT32_SCALAR = np.float32, FLOAT64_SCALAR = np.float64


cdef struct Numbers:
    double* values
    unsigned char* kinds


@cython.final
@cython.internal
cdef class NumberVector(InlineData):
    """The numbers of the container `given` at first, and then their `total`.

    In a scan, `before` has the result over the lower ranks.
    """

    cdef Operator op
    cdef object given
    cdef Numbers total, theirs, before, result
    cdef Py_ssize_t count, capacity
    cdef uint64_t digest
    cdef double largest_integer
    cdef bint is_scan, has_before

    def __dealloc__(self):
        PyMem_Free(self.total.values)
        PyMem_Free(self.total.kinds)
        PyMem_Free(self.theirs.values)

    cdef int add_container(self, Py_ssize_t length, bint is_dict) except -1:
        self.digest = mixed(mixed(self.digest, self.count), 2 * length + is_dict)
        return self.grow(length) if self.count + length > self.capacity else 0

    cdef inline bint add_key(self, key) except -1:
        cdef int overflow = 0
        if type(key) is int:
            self.digest = mixed(~self.digest, PyLong_AsLongLongAndOverflow(key, &overflow))
            return not overflow
        if type(key) is not str:
            return False
        try:
            self.digest = with_text(self.digest, key)
        except UnicodeEncodeError:
            return False
        return True

    cdef inline bint add_number(self, item) except -1:
        """Return False if `item` is no ordinary number."""
        cdef NumberKind kind
        cdef double value
        cdef long long whole
        cdef float narrow
        cdef int overflow = 0
        if type(item) is float:
            kind, value = PYTHON_FLOAT, item
        elif type(item) is int or type(item) is bool:
            kind = PYTHON_INT if type(item) is int else PYTHON_BOOL
            value = PyLong_AsLongLongAndOverflow(item, &overflow)
        elif type(item) is FLOAT64_SCALAR:
            kind, value = NUMPY_FLOAT64, PyFloat_AS_DOUBLE(item)
        elif type(item) is FLOAT32_SCALAR:
            cnp.PyArray_ScalarAsCtype(item, &narrow)
            kind, value = NUMPY_FLOAT32, narrow
        elif type(item) is INT64_SCALAR:
            cnp.PyArray_ScalarAsCtype(item, &whole)
            kind, value = NUMPY_INT64, whole
        else:
            return False
        if is_integer(kind) and (overflow or not fabs(value) < self.largest_integer):
            return False
        if kind > PYTHON_FLOAT:
            self.digest = mixed(self.digest, ~(<uint64_t>self.count << 3 | kind))
        if self.count == self.capacity:
            self.grow(1)
        self.total.values[self.count] = value != 0 if self.op.logical else value
        self.total.kinds[self.count] = kind
        self.count += 1
        return True

    cdef int grow(self, Py_ssize_t more) except -1:
        cdef Py_ssize_t capacity = self.count + max(more, self.count)
        self.total.values = <double*>resized(self.total.values, capacity * sizeof(double))
        self.total.kinds = <unsigned char*>resized(self.total.kinds, capacity)
        self.capacity = capacity
        return 0

    cdef int make_room(self) except -1:
        """Allocate `theirs` and `before`, once all numbers are known."""
        self.theirs.values = <double*>resized(NULL, 2 * self.count * (sizeof(double) + 1))
        self.before.values = self.theirs.values + self.count
        self.theirs.kinds = <unsigned char*>(self.before.values + self.count)
        self.before.kinds = self.theirs.kinds + self.count
        return 0

    cdef int load(self, Outgoing message) except -1:
        message.add_constant(None, <char*>self.total.values, self.count * sizeof(double))
        return message.add_constant(None, <char*>self.total.kinds, self.count)

    cdef int unload(self, const char* data, size_t size, const mpj_step* step) except -1:
        if size != self.count * (sizeof(double) + 1):
            raise garbled(step.channel.peer)
        self.copy(self.theirs, Numbers(<double*>data, <unsigned char*>data + size - self.count))
        if not self.could_have_sent(self.theirs):
            raise garbled(step.channel.peer)
        if self.has_before:
            self.join(self.before, self.theirs, self.before)
        elif self.is_scan:
            self.copy(self.before, self.theirs)
            self.has_before = True
        if step.origin == MPJ_FROM_ALL:
            self.copy(self.total, self.theirs)
        elif step.origin == MPJ_FROM_LOWER:
            self.join(self.total, self.theirs, self.total)
        else:
            self.join(self.total, self.total, self.theirs)
        return 0

    cdef inline void copy(self, Numbers target, Numbers source) noexcept:
        memcpy(target.values, <void*>source.values, self.count * sizeof(double))
        memcpy(target.kinds, source.kinds, self.count)

    cdef bint could_have_sent(self, Numbers theirs) noexcept:
        cdef Py_ssize_t i
        for i in range(self.count):
            kind, value = theirs.kinds[i], theirs.values[i]
            if kind != self.total.kinds[i] and max(kind, self.total.kinds[i]) > PYTHON_FLOAT:
                return False
            if is_integer(kind) and not (fabs(value) < LARGEST_EXACT and value == <long long>value):
                return False
        return True

    cdef void join(self, Numbers target, Numbers lower, Numbers higher) noexcept:
        cdef Op code = self.op.code
        cdef Py_ssize_t i
        cdef double a, b
        if code <= PROD:
            combine(code, F8, <char*>target.values, <char*>lower.values, <char*>higher.values, 8 * self.count)
            for i in range(self.count):
                target.kinds[i] = max(lower.kinds[i], higher.kinds[i], <unsigned char>PYTHON_INT)
                if target.kinds[i] == NUMPY_FLOAT32:
                    target.values[i] = <float>target.values[i]
            return
        for i in range(self.count):
            a, b = lower.values[i], higher.values[i]
            if self.op.logical:
                target.values[i] = a + b == 2 if code == AND else a + b != 0 if code == OR else a != b
                target.kinds[i] = lower.kinds[i]
            elif (b < a if code == MIN else b > a) or b != b and a == a:
                target.values[i], target.kinds[i] = b, higher.kinds[i]
            else:
                target.values[i], target.kinds[i] = a, lower.kinds[i]

    cdef void divide_result(self, int count) noexcept:
        cdef Py_ssize_t i
        divide(F8, <char*>self.result.values, 8 * self.count, count)
        for i in range(self.count):
            kind = self.result.kinds[i]
            if is_integer(kind):
                self.result.kinds[i] = NUMPY_FLOAT64 if kind == NUMPY_INT64 else PYTHON_FLOAT

    cdef object filled(self, model, bint in_place):
        """Return `model` or a copy of it, with the `result` in place of its numbers."""
        cdef FillingWalk walk = FillingWalk.__new__(FillingWalk)
        walk.numbers, walk.left, walk.copying = self.result, self.count, NEVER if in_place else ALWAYS
        return walk.run(model, None, None)


@cython.final
@cython.internal
cdef class ReadingWalk(TreeWalk):
    """The walk that adds numbers to its `vector`. It stops at anything else."""

    cdef NumberVector vector

    cdef object visit(self, item, partner, const PathStep* path):
        if path and path.key and not self.vector.add_key(<object>path.key):
            self.stopped = True
        elif not is_plain_container(item) or self.depth >= MAX_DEPTH:
            self.stopped = not self.vector.add_number(item)
        else:
            self.vector.add_container(len(item), type(item) is dict)
            self.visit_items(item, None, NULL)
        return item


@cython.final
@cython.internal
cdef class FillingWalk(TreeWalk):
    """The walk that puts the next of `numbers` in place of each leaf."""

    cdef Numbers numbers
    cdef Py_ssize_t left

    cdef object visit(self, item, partner, const PathStep* path):
        if is_plain_container(item):
            return self.visit_items(item, None, NULL)
        if not self.left:
            raise RuntimeError("the container has changed during its reduction")
        cdef double value = self.numbers.values[0]
        cdef unsigned char kind = self.numbers.kinds[0]
        self.numbers, self.left = Numbers(self.numbers.values + 1, self.numbers.kinds + 1), self.left - 1
        if kind == PYTHON_FLOAT:
            return value
        if kind < PYTHON_FLOAT:
            return <object>(<long long>value) if kind == PYTHON_INT else <object>(value != 0)
        return numpy_scalar(kind, value)


cdef inline bint is_integer(unsigned char kind) noexcept:
    return kind < PYTHON_FLOAT or kind == NUMPY_INT64


cdef object numpy_scalar(unsigned char kind, double value):
    cdef long long whole
    cdef float narrow
    if kind == NUMPY_INT64:
        whole = <long long>value
        return PyArray_Scalar(&whole, DTYPES[INT64], NULL)
    if kind == NUMPY_FLOAT32:
        narrow = value
        return PyArray_Scalar(&narrow, DTYPES[FLOAT32], NULL)
    return PyArray_Scalar(&value, DTYPES[FLOAT64], NULL)


cdef void* resized(void* memory, size_t size) except NULL:
    memory = PyMem_Realloc(memory, size)
    if not memory:
        raise MemoryError()
    return memory


cdef NumberVector numbers_in(container, Operator op, int ranks):
    """Return None unless `container` holds some numbers, and nothing else."""
    cdef NumberVector vector = NumberVector.__new__(NumberVector)
    vector.op, vector.given = op, container
    vector.largest_integer = 0 if op.code == PROD else LARGEST_EXACT / ranks
    cdef ReadingWalk walk = ReadingWalk.__new__(ReadingWalk)
    walk.vector, walk.items = vector, -MORE_ITEMS_BEFORE_A_CHECK
    walk.run(container, None, "the container")
    return vector if vector.count and not walk.stopped else None


cdef NumberVector number_vector(Call call, given, Operator op, out):
    """Return None if the container has to be reduced leaf by leaf."""
    cdef NumberVector vector, places
    if HOST_BIG or call.dest == EACH_A_SHARE or op.function is not None or op.located or (
        op.code > MAX and not op.logical
    ):
        return None
    vector = numbers_in(given, op, call.size)
    if vector is None:
        return None
    if out is not None and out is not given:
        places = numbers_in(out, NAMED["sum"], 1)
        if places is None or places.digest != vector.digest:
            return None
    vector.make_room()
    if not call.is_blocking:  # the program may change its own container
        vector.result = vector.total
        vector.given = vector.filled(given, False)
    return vector


cdef int start_vector(Call call, NumberVector vector) except -1:
    call.then = vector_result if call.dest >= EVERYONE else scan_vector
    return start_inline(
        call, call.owner.handshake, mixed(~signature_of(call), vector.digest) | 2,
        hooks_of(call, vector if call.dest >= EVERYONE else None),
    )


cdef object scan_vector(Call call):
    cdef NumberVector vector = <NumberVector>call.payload
    vector.is_scan, call.then = True, vector_result
    start_inline(call, schedule_for(call.owner, INLINE_SCAN, 0), FOLLOW_UP, hooks_of(call, vector))


cdef object vector_result(Call call):
    cdef NumberVector vector = <NumberVector>call.payload
    call.settled = True
    if gets_nothing(call):
        return None
    vector.result = vector.before if call.dest == EACH_AN_EXCLUSIVE_PREFIX else vector.total
    if vector.op.averages:
        vector.divide_result(ranks_in_result(call))
    return vector.filled(vector.given if call.out is None else call.out, call.out is not None)
