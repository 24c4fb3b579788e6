# The reader's position in msgpack, and the tokens that hold no other values.
#
# Uses: constants.pxi

cdef extern from "Python.h":
    bint PyGC_Disable()
    bint PyGC_Enable()

cdef enum:
    CACHED_TEXTS = 512
    MAX_CACHED_TEXT = 1024  # bytes
    NO_TOKEN = 0xc1  # the code that msgpack never uses

# For each code of msgpack, the bytes of the number that follows it, or else the number that it implies.
cdef unsigned char WIDTHS[256]
cdef unsigned char IMPLIED[256]
WIDTHS[:] = [
    *bytes(0xc4),
    1, 2, 4,  1, 2, 4,  4, 8,  # bin, ext, float
    1, 2, 4, 8,  1, 2, 4, 8,  # uint, int
    0, 0, 0, 0, 0,  1, 2, 4,  # fixext, str
    2, 4,  2, 4,  # array, map
    *bytes(32),
]
IMPLIED[:] = [
    *range(128), *range(16), *range(16), *range(32),  # fixint, fixmap, fixarray, fixstr
    *bytes(20),  1, 2, 4, 8, 16,  *bytes(7),  # fixext
    *range(0xe0, 0x100),  # negative fixint
]


cdef struct Token:
    unsigned char code
    uint64_t number  # a length, or the bits of a value


cdef struct Input:
    const char* at
    const char* end
    bint is_locked  # no Python code may run
    bint has_paused_gc


cdef struct CachedText:
    # The first and last 8 bytes are all of a text of up to 16 bytes. A longer one is ASCII.
    uint64_t head, tail
    Py_ssize_t size
    PyObject* text

# Keys and labels repeat within a message and between messages. Finding one here saves making it,
# hashing it and freeing it.
cdef CachedText cached_texts[CACHED_TEXTS]


cdef inline void pause_gc(Input* source) noexcept:
    """The collector would visit the new containers again and again, though none is garbage."""
    source.has_paused_gc = PyGC_Disable()


cdef inline void resume_gc(Input* source) noexcept:
    if source.has_paused_gc:
        PyGC_Enable()
    source.has_paused_gc = False


cdef int allow_python(Input* source) except -1:
    """Call this before any Python code, in which other threads run and must not see the pause."""
    if source.is_locked:
        raise NeedsPython()
    resume_gc(source)
    return 0


cdef int refuse(Input* source, str fault) except -1:
    allow_python(source)
    raise FormatError(fault)


cdef int refuse_msgpack(Input* source) except -1:
    return refuse(source, frame_errors.MALFORMED_MSGPACK)


cdef inline const char* take_bytes(Input* source, uint64_t size) except NULL:
    cdef const char* start = source.at
    if size > <uint64_t>(source.end - start):
        refuse_msgpack(source)
    source.at = start + size
    return start


cdef inline unsigned char next_code(Input* source) noexcept:
    """Return the first byte of the next token, or NO_TOKEN at the end."""
    return source.at[0] if source.at < source.end else NO_TOKEN


cdef inline Token take_token(Input* source) noexcept:
    """Take a token up to its text, data or items. One that is cut off has the code NO_TOKEN."""
    cdef const char* at = source.at
    if source.end - at < 9:
        return take_last_token(source)
    cdef unsigned char code = at[0]
    cdef int width = WIDTHS[code]
    source.at = at + 1 + width
    return Token(code, get_uint(at + 1, 8, True) >> (64 - 8 * width) if width else IMPLIED[code])


cdef Token take_last_token(Input* source) noexcept:
    cdef Token token = Token(next_code(source), 0)
    cdef const char* end = source.at + min(1 + WIDTHS[token.code], source.end - source.at)
    if end - source.at <= WIDTHS[token.code]:
        return Token(NO_TOKEN, 0)
    token.number = IMPLIED[token.code]
    for byte in source.at[1:end - source.at]:
        token.number = token.number << 8 | <unsigned char>byte
    source.at = end
    return token


cdef inline double as_double(uint64_t bits) noexcept:
    cdef double value
    memcpy(&value, &bits, 8)
    return value


cdef object take_text(Input* source, uint64_t size):
    cdef const char* data = take_bytes(source, size)
    cdef uint64_t head, tail = 0
    if size >= 8:
        head, tail = get_uint(data, 8, False), get_uint(data + size - 8, 8, False)
    elif source.end - data >= 8:
        head = get_uint(data, 8, True) >> 8 >> 56 - 8 * size
    else:
        head = 0
        for byte in data[:size]:
            head = head << 8 | <unsigned char>byte
    cdef CachedText* entry = &cached_texts[spread(head + 31 * (tail ^ tail >> 29) + size) % CACHED_TEXTS]
    if entry.head == head and entry.tail == tail and <uint64_t>entry.size == size and entry.text and (
        size <= 16 or not memcmp(PyUnicode_DATA(<object>entry.text), data, size)
    ):
        return <object>entry.text
    text = PyUnicode_DecodeUTF8(data, size, "surrogatepass")
    if size <= 16 or size <= MAX_CACHED_TEXT and PyUnicode_IS_ASCII(text):
        Py_INCREF(text)
        Py_XDECREF(entry.text)
        entry[0] = CachedText(head, tail, size, <PyObject*>text)
    return text


cdef inline bint is_text(unsigned char code) noexcept:
    return 0xa0 <= code < 0xc0 or 0xd9 <= code <= 0xdb


cdef inline bint is_integer(unsigned char code) noexcept:
    return code < 0x80 or code >= 0xe0 or 0xcc <= code <= 0xd3


cdef inline bint is_list(unsigned char code) noexcept:
    return 0x90 <= code < 0xa0 or code == 0xdc or code == 0xdd


cdef inline bint is_map(unsigned char code) noexcept:
    return 0x80 <= code < 0x90 or code == 0xde or code == 0xdf


cdef inline bint is_binary(unsigned char code) noexcept:
    return 0xc4 <= code <= 0xc6


cdef object other_scalar(Input* source, Token token):
    """Return the value of a token that is not a container, an extension, a text, an int or a double."""
    cdef uint32_t bits = token.number
    cdef float single
    if token.code == 0xc0:
        return None
    if token.code == 0xc2 or token.code == 0xc3:
        return token.code == 0xc3
    if token.code == 0xcf:
        return token.number
    if is_binary(token.code):
        return PyBytes_FromStringAndSize(take_bytes(source, token.number), token.number)
    if token.code != 0xca:
        refuse_msgpack(source)
    memcpy(&single, &bits, 4)
    return single


cdef inline int take_mark(Input* source) noexcept:
    """Take the next token if it is a mark, and otherwise return -1."""
    cdef const char* start = source.at
    if is_extension(next_code(source)) and take_token(source).number == 1 and (
        source.end - source.at >= 2 and source.at[0] == MARK_EXTENSION
        and <unsigned char>source.at[1] <= BUFFER_MARK
    ):
        source.at += 2
        return source.at[-1]
    source.at = start
    return -1


cdef object scalar_in_extension(Input* source, int kind, const char* data, Py_ssize_t size):
    if kind == COMPLEX_EXTENSION and size == 16:
        return PyComplex_FromDoubles(
            as_double(get_uint(data, 8, True)), as_double(get_uint(data + 8, 8, True))
        )
    if kind == INTEGER_EXTENSION:
        if not size or not data[0] & 0x80:
            return int_from_bytes(data[:size])
        inverse = PyBytes_FromStringAndSize(NULL, size)  # `signed=True` would double the time
        invert(PyBytes_AS_STRING(inverse), data, size)
        return ~int_from_bytes(inverse)
    if kind == SCALAR_EXTENSION and size >= 8 and (value := known_numpy_number(data, size)) is not None:
        return value
    allow_python(source)
    value = extensions.unpack(kind, data[:size])
    if kind == MARK_EXTENSION:
        raise FormatError(frame_errors.UNKNOWN_VALUE)
    pause_gc(source)
    return value


cdef object known_numpy_number(const char* data, size_t size):
    """Return None unless such a scalar has been read before, since a new type needs Python code."""
    cdef ArrayHeader header = cached_header(data, size)
    if header is None or header.ndim or header.size + header.nbytes != size:
        return None
    dtype = header.wire_type.native
    if dtype is None or dtype is not header.last_dtype or (
        not cnp.PyTypeNum_ISNUMBER((<cnp.dtype>dtype).type_num)
    ):
        return None
    cdef cnp.ndarray array = cnp.PyArray_ZEROS(0, NULL, (<cnp.dtype>dtype).type_num, 0)
    if <void*>cnp.PyArray_DESCR(array) != <void*>dtype:
        return None
    header.move(view_of(array), <char*>data + header.size, True)
    return array[()]
