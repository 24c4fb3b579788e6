# Writes the tokens of msgpack, each in its shortest form, to memory that grows.
#
# Uses: constants.pxi, packed_constants.pxi, class_codecs.pxi

cdef extern from "Python.h":
    bint PyUnicode_IS_ASCII(object text)
    const char* PyUnicode_DATA(object text)
    Py_ssize_t PyUnicode_GET_LENGTH(object text)
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL

cdef enum:
    TOKEN_BYTES = 16  # enough for any token without its text or data
    LONG_TEXT = 256  # from this length on, a text counts towards the limit on repeats
    FIRST_CAPACITY = 4096
    MAX_KEPT_CAPACITY = 1 << 22


cdef struct Output:
    char* start
    char* at
    char* end  # of the memory, or of the part that the caller wants to use
    size_t capacity
    bint is_limited  # passing `end` sets `stopped`
    bint stopped  # the bytes will be dropped, so the writer may end early

# The last message's memory, since the page faults of new memory cost as much as the encoding.
cdef Output idle_output


cdef int open_output(Output* output, size_t limit) except -1:
    """Start an output that stops after `limit` bytes, or never if that is 0."""
    output.start, output.capacity, idle_output.start = idle_output.start, idle_output.capacity, NULL
    if not output.start:
        output.start, output.capacity = <char*>PyMem_Malloc(FIRST_CAPACITY), FIRST_CAPACITY
        if not output.start:
            raise MemoryError()
    output.at, output.end = output.start, output.start + (limit or output.capacity)
    output.is_limited, output.stopped = limit != 0, False
    return 0


cdef void close_output(Output* output) noexcept:
    if idle_output.start or output.capacity > MAX_KEPT_CAPACITY:
        PyMem_Free(output.start)
    else:
        idle_output.start, idle_output.capacity = output.start, output.capacity


cdef inline Py_ssize_t written(Output* output) noexcept:
    return output.at - output.start


cdef inline int reserve(Output* output, Py_ssize_t size) except -1:
    return grow(output, size) if output.end - output.at < size else 0


cdef int grow(Output* output, size_t size) except -1:
    cdef size_t used = written(output)
    cdef char* larger
    output.stopped |= output.is_limited
    if used + size > output.capacity:
        size += used + max(used // 2, <size_t>256)
        larger = <char*>PyMem_Realloc(output.start, size) if size > used else NULL
        if not larger:
            raise MemoryError()
        output.start, output.at, output.capacity = larger, larger + used, size
    output.end = output.start + output.capacity
    return 0


cdef inline void put_token(Output* output, int code, uint64_t value, int width) noexcept:
    """Write a code and `width` bytes of `value`. The caller has reserved TOKEN_BYTES."""
    cdef char* at = output.at
    at[0] = code
    put_uint(at + 1, value, width, True)
    output.at = at + 1 + width


cdef inline int put_bytes(Output* output, const char* data, Py_ssize_t size) except -1:
    reserve(output, size)
    output.at += size
    memcpy(output.at - size, data, size)
    return 0


cdef inline int put_packed(Output* output, bytes tokens) except -1:
    return put_bytes(output, PyBytes_AS_STRING(tokens), PyBytes_GET_SIZE(tokens))


cdef int insert_packed(Output* output, Py_ssize_t offset, bytes tokens) except -1:
    reserve(output, len(tokens))
    memmove(output.start + offset + len(tokens), output.start + offset, written(output) - offset)
    memcpy(output.start + offset, PyBytes_AS_STRING(tokens), len(tokens))
    output.at += len(tokens)
    return 0


cdef inline uint64_t bits_of(double value) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline void put_reserved_integer(Output* output, long long number) noexcept:
    cdef uint64_t magnitude = <uint64_t>number if number > 0 else ~<uint64_t>number << 1
    cdef int power = (magnitude >> 8 != 0) + (magnitude >> 16 != 0) + (magnitude >> 32 != 0)
    cdef char* at = output.at
    if -32 <= number < 128:
        put_token(output, number, 0, 0)
    else:
        at[0] = (0xcc if number > 0 else 0xd0) + power
        put_uint(at + 1, <uint64_t>number << 64 - (8 << power), 8, True)
        output.at = at + 1 + (1 << power)


cdef inline int put_integer(Output* output, long long number) except -1:
    reserve(output, TOKEN_BYTES)
    put_reserved_integer(output, number)
    return 0


cdef int put_long_length(Output* output, int code, uint64_t length) except -1:
    """Write a length in 16 bits after `code`, or in 32 bits after the next code."""
    if length >> 32:
        raise LimitError(frame_errors.PAST_MSGPACK_LIMIT)
    if length >> 16:
        put_token(output, code + 1, length, 4)
    else:
        put_token(output, code, length, 2)
    return 0


cdef inline int put_count(Output* output, int short_code, int long_code, Py_ssize_t count) except -1:
    reserve(output, TOKEN_BYTES)
    if count < 16:
        put_token(output, short_code + count, 0, 0)
        return 0
    if output.is_limited and count > output.end - output.at:
        output.stopped = True
    return put_long_length(output, long_code, count)


cdef inline int start_list(Output* output, Py_ssize_t count) except -1:
    return put_count(output, 0x90, 0xdc, count)


cdef inline int start_map(Output* output, Py_ssize_t count) except -1:
    return put_count(output, 0x80, 0xde, count)


cdef inline int start_marked(Output* output, int mark, Py_ssize_t count) except -1:
    """Start a list of a mark and `count` further items."""
    start_list(output, count + 1)
    put_token(output, 0xd4, MARK_EXTENSION << 8 | mark, 2)
    return 0


cdef inline int put_size(Output* output, int code, Py_ssize_t size) except -1:
    """Start a str, bin or ext, given the code of its form with a length of 8 bits."""
    reserve(output, TOKEN_BYTES)
    if code == 0xd9 and size < 32:
        put_token(output, 0xa0 + size, 0, 0)
    elif size < 256:
        put_token(output, code, size, 1)
    else:
        put_long_length(output, code + 1, size)
    return 0


cdef int start_extension(Output* output, int kind, Py_ssize_t size) except -1:
    cdef int code = 0xd4
    if 0 < size <= 16 and not size & size - 1:
        while size > 1:
            code, size = code + 1, size >> 1
        reserve(output, TOKEN_BYTES)
        put_token(output, code, 0, 0)
    else:
        put_size(output, 0xc7, size)
    put_token(output, kind, 0, 0)
    return 0


cdef int put_extension(Output* output, int kind, bytes data) except -1:
    start_extension(output, kind, len(data))
    return put_packed(output, data)


cdef inline void copy_short(char* target, const char* data, size_t size) noexcept:
    """Two moves that may overlap are faster than a call of memcpy."""
    if size > 16 or size < 2:
        memcpy(target, data, size)
    elif size >= 8:
        memcpy(target, data, 8)
        memcpy(target + size - 8, data + size - 8, 8)
    elif size >= 4:
        memcpy(target, data, 4)
        memcpy(target + size - 4, data + size - 4, 4)
    else:
        memcpy(target, data, 2)
        target[size - 1] = data[size - 1]


cdef Py_ssize_t put_simple(Output* output, PyObject** items, Py_ssize_t count) except -1:
    """Write the leading items that are simple, and return how many those are.

    A simple value is a number of 64 bits, a short ASCII text or bytes, a bool or None. No Python code
    and no garbage collection can run here, so the references may be borrowed.
    """
    cdef long long number
    cdef int overflow
    cdef Py_ssize_t size, done
    cdef PyObject* item
    for done in range(count):
        item = items[done]
        reserve(output, TOKEN_BYTES)
        if type(<object>item) is int:
            number = PyLong_AsLongLongAndOverflow(<object>item, &overflow)
            if overflow:
                return done
            put_reserved_integer(output, number)
        elif type(<object>item) is float:
            put_token(output, 0xcb, bits_of(PyFloat_AS_DOUBLE(<object>item)), 8)
        elif type(<object>item) is str:
            if not PyUnicode_IS_ASCII(<object>item) or PyUnicode_GET_LENGTH(<object>item) >= LONG_TEXT:
                return done
            size = PyUnicode_GET_LENGTH(<object>item)
            if size < 32:
                put_token(output, 0xa0 + size, 0, 0)
            else:
                put_token(output, 0xd9, size, 1)
            reserve(output, size)
            copy_short(output.at, PyUnicode_DATA(<object>item), size)
            output.at += size
        elif <object>item is None or type(<object>item) is bool:
            put_token(output, 0xc0 if <object>item is None else 0xc2 + (<object>item is True), 0, 0)
        elif type(<object>item) is bytes and PyBytes_GET_SIZE(<object>item) < LONG_TEXT:
            put_token(output, 0xc4, PyBytes_GET_SIZE(<object>item), 1)
            put_packed(output, <bytes>item)
        else:
            return done
    return count


cdef inline bint put_if_simple(Output* output, value) except -1:
    cdef PyObject* item = <PyObject*>value
    return put_simple(output, &item, 1)


cdef inline bint put_if_constant(Output* output, PyObject* item, int depth) except -1:
    """Write a value of packed_constants.pxi. Those are stale while CLASS_CODECS is empty."""
    cdef PyObject* packed = constant_slot(item).packed if kept_constants else NULL
    if not packed or not CLASS_CODECS or depth + 1 >= MAX_DEPTH:
        return False
    put_packed(output, <bytes>packed)
    return True


cdef inline Py_ssize_t put_leaves(Output* output, PyObject** items, Py_ssize_t count, int depth) except -1:
    """Like `put_simple`, but also for constants, which cannot be the keys of a map."""
    cdef Py_ssize_t done = put_simple(output, items, count)
    while done < count and put_if_constant(output, items[done], depth):
        done += 1
        if done < count and items[done].ob_type != items[done - 1].ob_type:
            done += put_simple(output, items + done, count - done)
    return done


cdef int put_text(Output* output, str text) except -1:
    cdef Py_ssize_t size
    cdef const char* data = NULL
    if len(text) < LONG_TEXT or PyUnicode_IS_ASCII(text):  # any other text would keep a long copy
        try:
            data = PyUnicode_AsUTF8AndSize(text, &size)
        except UnicodeEncodeError:
            pass
    if not data:
        encoded = text.encode("utf-8", "surrogatepass")
        data, size = PyBytes_AS_STRING(encoded), len(encoded)
    put_size(output, 0xd9, size)
    return put_bytes(output, data, size)


cdef int put_long_integer(Output* output, value) except -1:
    """Write an int that no `long long` holds. `signed=True` would double the time of `to_bytes`."""
    cdef Py_ssize_t bits = bit_length(value), size = bits // 8 + 1
    cdef int sign
    PyLong_AsLongLongAndOverflow(value, &sign)
    if sign > 0 and bits <= 64:
        reserve(output, TOKEN_BYTES)
        put_token(output, 0xcf, value, 8)
        return 0
    put_extension(output, INTEGER_EXTENSION, int_to_bytes(value if sign > 0 else ~value, size))
    if sign < 0:
        invert(output.at - size, output.at - size, size)
    return 0


cdef int put_built_in_scalar(Output* output, value) except -1:
    """Write a str, bytes, complex or int that `put_simple` has declined."""
    if type(value) is complex:
        start_extension(output, COMPLEX_EXTENSION, 16)
        reserve(output, 16)
        put_uint(output.at, bits_of(PyComplex_RealAsDouble(value)), 8, True)
        put_uint(output.at + 8, bits_of(PyComplex_ImagAsDouble(value)), 8, True)
        output.at += 16
    elif type(value) is int:
        put_long_integer(output, value)
    elif output.is_limited and len(value) > output.end - output.at:
        output.stopped = True
    elif type(value) is str:
        put_text(output, value)
    else:
        put_size(output, 0xc4, len(value))
        put_packed(output, value)
    return 0


cdef int put_numpy_number(Output* output, value) except -1:
    cdef cnp.ndarray array = cnp.PyArray_FROM_O(value)
    cdef ArrayHeader header = header_of(array, -1, None, True, True)
    start_extension(output, SCALAR_EXTENSION, header.size + header.nbytes)
    put_packed(output, header.to_bytes())
    reserve(output, header.nbytes)
    header.move(view_of(array), output.at, False)
    output.at += header.nbytes
    return 0


cdef int put_date_numbers(Output* output, Form form, value) except -1:
    """Write the parts of a date, time, datetime or timedelta, up to its time zone."""
    if form == TIMEDELTA:
        put_integer(output, dates.timedelta_days(value))
        put_integer(output, dates.timedelta_seconds(value))
        put_integer(output, dates.timedelta_microseconds(value))
    elif form == TIME:
        put_integer(output, dates.time_hour(value))
        put_integer(output, dates.time_minute(value))
        put_integer(output, dates.time_second(value))
        put_integer(output, dates.time_microsecond(value))
    else:
        put_integer(output, dates.date_year(value))
        put_integer(output, dates.date_month(value))
        put_integer(output, dates.date_day(value))
    if form == DATETIME:
        put_integer(output, dates.datetime_hour(value))
        put_integer(output, dates.datetime_minute(value))
        put_integer(output, dates.datetime_second(value))
        put_integer(output, dates.datetime_microsecond(value))
    return 0
