# Reductions of one number. Integers are exact until the end, and floats round as arrays do.
#
# A Python number has no dtype of its own, and takes that of the other ranks if it fits.
#
# Uses: call_state.pxi, operators.pxi, operands.pxi, means.pxi

cdef enum:
    NUMBER_BYTES = 8  # before the value: its dtype, its class, whether two have clashed, its rank


@cython.final
@cython.internal
@cython.no_gc
cdef class Number(Contribution):
    """Values are Python numbers, or (number, rank). `dtype` indexes DTYPES, as does its `own`."""

    cdef object total
    cdef int dtype, own
    cdef bint clashed, is_array
    cdef char packed[NUMBER_BYTES + 16]

    cdef Number started(self):
        """Forget what other ranks have added."""
        self.total, self.dtype, self.clashed = self.value, self.own, False
        return self

    cdef int load(self, Outgoing message) except -1:
        number = self.total[0] if self.op.located else self.total
        cdef char* head = self.packed
        cdef Py_ssize_t size = NUMBER_BYTES + (16 if type(number) is complex else 8)
        cdef int overflow = 0
        head[0], head[1], head[2], head[3] = self.dtype, class_of(number), self.clashed, 0
        put_uint(head + 4, self.total[1] if self.op.located else 0, 4, False)
        if head[1] < 2:
            put_uint(head + NUMBER_BYTES, PyLong_AsLongLongAndOverflow(number, &overflow), 8, False)
        else:
            put_float(head + NUMBER_BYTES, number if head[1] == 2 else number.real)
            put_float(head + NUMBER_BYTES + 8, 0 if head[1] == 2 else number.imag)
        if not overflow:
            return message.add_constant(None, head, size)
        message.add_constant(None, head, NUMBER_BYTES)
        return message.add_bytes(number.to_bytes(number.bit_length() // 8 + 2, "little", signed=True))

    cdef int unload(self, const char* head, size_t size, const mpj_step* step) except -1:
        if not is_number(<unsigned char*>head, size, self.op):
            raise garbled(step.channel.peer)
        if head[1] > 1:
            theirs = get_float(head + NUMBER_BYTES)
            if head[1] == 3:
                theirs = complex(theirs, get_float(head + NUMBER_BYTES + 8))
        elif size > NUMBER_BYTES + 8:
            theirs = int.from_bytes(head[NUMBER_BYTES:size], "little", signed=True)
        else:
            theirs = <long long>get_uint(head + NUMBER_BYTES, 8, False)
            theirs = theirs if head[1] else bool(theirs)
        if self.op.located:
            theirs = theirs, get_uint(head + 4, 4, False)
        if step.origin == MPJ_FROM_ALL:
            self.total, self.dtype, self.clashed = theirs, head[0], head[2]
            return 0
        self.clashed |= head[2] or self.dtype and head[0] and self.dtype != head[0]
        self.dtype = self.dtype or head[0]
        if step.origin == MPJ_FROM_LOWER:
            self.total = self.join(theirs, self.total)
        else:
            self.total = self.join(self.total, theirs)
        return 0

    cdef object inline_total(self):
        return self.total

    cdef object join(self, lower, higher):
        if self.clashed:
            return lower
        try:
            if not self.op.located:
                return self.combined(self.adopted(lower), self.adopted(higher))
            if higher[1] < lower[1]:
                lower, higher = higher, lower
            lower, higher = (self.adopted(lower[0]), lower[1]), (self.adopted(higher[0]), higher[1])
            return higher if wins(self.op, lower[0], higher[0]) else lower
        except (OverflowError, ValueError, TypeError):
            self.clashed = True
            return lower

    cdef object adopted(self, number):
        """Return `number` as a value of the dtype, or raise."""
        if self.dtype == PYTHON or self.dtype == FLOAT64 and type(number) is not int:
            return number
        if self.dtype >= FLOAT16:
            if type(number) is not complex or self.dtype < COMPLEX64:
                number = float(number)
            if LARGEST[self.dtype - FLOAT16] < abs(number) < np.inf and self.op.code in (MIN, MAX):
                return number * np.inf
            return number
        if type(number) is float and not (isinf(number) and self.op.code in (MIN, MAX)):
            if not number.is_integer():
                raise ValueError
            return int(number)
        return number

    cdef object combined(self, lower, higher):
        cdef Operator op = self.op
        if op.code == MIN or op.code == MAX:
            return higher if wins(op, lower, higher) else lower
        if op.logical:
            return type(lower)(op.on_numbers(bool(lower), bool(higher)))
        if op.function is not None and type(lower) is bool and type(higher) is bool:
            return bool(op.on_numbers(lower, higher))
        if op.code > PROD or class_of(lower) < 2 and class_of(higher) < 2:
            return op.on_numbers(lower, higher)
        return rounded(op.code, lower, higher, self.dtype in (FLOAT16, FLOAT32, COMPLEX64))

    cdef bint has_clashed(self) except -1:
        """After the handshake: tell, as every rank does, that the numbers have not fitted together."""
        number = self.total[0] if self.op.located else self.total
        return self.clashed or 0 < self.dtype < FLOAT16 and type(number) in (float, complex)

    cdef str clash(self, Call call, str where):
        """Return this rank's call in words."""
        own = self.value[0] if self.op.located else self.value
        kind = DTYPES[self.own] if self.own else f"the Python {type(own).__name__} {own!r:.30}"
        return f"{call.name}(op={self.op.name}, {kind}{where})"

    cdef bint overflows(self, value) except -1:
        if not 0 < self.dtype < FLOAT16 or self.op.code <= PROD and not self.op.is_exact:
            return False
        low, high = RANGES[self.dtype]
        return not low <= (value[0] if self.op.located else value) <= high

    cdef object finished(self, value, out):
        cdef int dtype = self.dtype
        cdef bint is_single = dtype in (FLOAT16, FLOAT32, COMPLEX64)
        if self.op.averages:
            value = self.adopted(value)
            if type(value) is complex:
                real = divided(value.real, self.count, is_single)
                value = complex(real, divided(value.imag, self.count, is_single))
            elif type(value) is float or dtype >= FLOAT16:
                value = divided(value, self.count, is_single)
            else:
                value = mean_of_integer(value, self.count, DTYPES[dtype], out)
                return value[()] if dtype and out is None and not self.is_array else value
        if out is None and not self.own and self.dtype in (PYTHON, FLOAT64):
            return value
        number, rank = value if self.op.located else (value, 0)
        if dtype == FLOAT64 and type(number) is complex:
            dtype = COMPLEX128
        if dtype == PYTHON:
            dtype = (BOOLEAN, INT64, FLOAT64, COMPLEX128)[class_of(number)]
        elif BOOLEAN < dtype < FLOAT16:
            low, high = RANGES[dtype]
            number = (self.adopted(number) - low) % (high - low + 1) + low  # for the ops that wrap
        value = DTYPES[dtype].type(number)
        if self.is_array or out is not None:
            value = np.asarray(value)
            return (value, np.asarray(rank, "i4")) if self.op.located else value
        return (value, np.int32(rank)) if self.op.located else value


cdef Number number_for(given, int dtype, Operator op, int rank):
    cdef Number number = Number.__new__(Number)
    number.is_array = type(given) is cnp.ndarray
    if dtype != PYTHON:
        given = CLASSES[0 if dtype == BOOLEAN else 1 + (dtype >= FLOAT16) + (dtype > FLOAT64)](given)
    if op.has_loop and not takes(op, KINDS[class_of(given)]):
        raise ValueError(f"op {op.name!r} is not defined for {DTYPES[dtype] or type(given).__name__}")
    if dtype == BOOLEAN and op.is_exact and op.code == SUM:
        dtype, given = INT64, int(given)
    if op.logical:
        given = type(given)(bool(given))
    number.op, number.own, number.value = op, dtype, (given, rank) if op.located else given
    return number.started()


cdef inline bint is_number(const unsigned char* head, size_t size, Operator op) noexcept:
    """Tell whether `Number.load` could have written these bytes."""
    if size < NUMBER_BYTES + 8 or head[0] > COMPLEX128 or head[1] > 3 or head[2] > 1:
        return False
    if not takes(op, KINDS[head[1]]):
        return False
    if head[1] == 3:
        return size == NUMBER_BYTES + 16 and (head[2] or not FLOAT16 <= head[0] <= FLOAT32)
    return size == NUMBER_BYTES + 8 or head[1] == 1


cdef inline bint wins(Operator op, lower, higher) except -1:
    """Tell whether the higher rank's value wins: NaN beats all, and a tie stays with the lower."""
    return op.on_numbers(higher, lower) or higher != higher and lower == lower


cdef object rounded(Op code, lower, higher, bint is_single):
    """Add or multiply with the loops of arrays, which give the same bits on every processor."""
    cdef bint is_complex = type(lower) is complex or type(higher) is complex
    cdef double wide[4]
    cdef float narrow[4]
    cdef int i
    if is_complex:
        wide[0], wide[1], wide[2], wide[3] = lower.real, lower.imag, higher.real, higher.imag
    else:
        wide[0], wide[1], wide[2], wide[3] = lower, 0, higher, 0
    if is_single:
        for i in range(4):
            narrow[i] = wide[i]
        combine(code, C8 if is_complex else F4, <char*>narrow, <char*>narrow, <char*>(narrow + 2), 8)
        wide[0], wide[1] = narrow[0], narrow[1]
    else:
        combine(code, C16 if is_complex else F8, <char*>wide, <char*>wide, <char*>(wide + 2), 16)
    return complex(wide[0], wide[1]) if is_complex else wide[0]


cdef inline void put_float(char* target, double value) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    put_uint(target, bits, 8, False)


cdef inline double get_float(const char* source) noexcept:
    cdef uint64_t bits = get_uint(source, 8, False)
    cdef double value
    memcpy(&value, &bits, 8)
    return value
