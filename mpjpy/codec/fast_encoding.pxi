# The encoder's fast path, which writes a small payload of numbers, text and containers in one pass.
#
# The bytes are those that msgpack would write. Calling msgpack, with a walk over the payload
# before it, takes longer than sending such a message. Other payloads take the full encoder.
#
# Uses: constants.pxi, identities.pxi, outgoing.pxi

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size)
    void PyErr_Clear()

cdef enum:
    PLAIN_BYTES = PLAIN_FRAME_BYTES - 128
    PLAIN_DEPTH = 8
    SHORT_CONTAINER = 32  # items; a longer one may not fit, and then `encode` would write it again in vain

cdef frozenset NUMPY_NUMBERS = frozenset([np.dtype(code).type for code in "?bBhHiIlLqQefdFD"])


cdef struct PlainStream:
    # A position in the msgpack that a fast path writes or reads.
    char* at
    char* end
    PyObject* seen  # an IdentityTable if pickle is on, since shared objects need the full encoder


cdef inline void put_token(PlainStream* stream, int code, uint64_t value, int width) noexcept:
    stream.at[0] = code
    put_uint(stream.at + 1, value, width, True)
    stream.at += 1 + width


cdef inline uint64_t bits_of(double value) noexcept:
    cdef uint64_t bits
    memcpy(&bits, &value, 8)
    return bits


cdef inline bint put_bytes(PlainStream* stream, const char* data, Py_ssize_t size) noexcept:
    if size > stream.end - stream.at:
        return False
    memcpy(stream.at, data, size)
    stream.at += size
    return True


cdef void put_integer(PlainStream* stream, long long number) noexcept:
    cdef int power = 0
    if -32 <= number < 128:
        put_token(stream, number, 0, 0)
        return
    while power < 3 and (<uint64_t>number if number > 0 else ~<uint64_t>number << 1) >> (8 << power):
        power += 1
    put_token(stream, (0xcc if number > 0 else 0xd0) + power, number, 1 << power)


cdef inline void put_length(PlainStream* stream, Py_ssize_t length, int short_code, int long_code) noexcept:
    put_token(stream, short_code + length if length < 16 else long_code, length, 2 * (length >= 16))


cdef bint put_plain(PlainStream* stream, value, int depth) except -1:
    """Write `value`, and tell whether that was possible. A token may pass the end by 64 bytes."""
    cdef long long number
    cdef int overflow
    cdef Py_ssize_t size
    cdef const char* text
    if stream.at > stream.end:
        return False
    if type(value) is float:
        put_token(stream, 0xcb, bits_of(value), 8)
    elif type(value) is int:
        number = PyLong_AsLongLongAndOverflow(value, &overflow)
        put_integer(stream, number)
        return not overflow
    elif type(value) is str:
        text = PyUnicode_AsUTF8AndSize(value, &size) if len(<str>value) < PLAIN_BYTES else NULL
        if not text:
            PyErr_Clear()
            return False
        if size < 32:
            put_token(stream, 0xa0 + size, 0, 0)
        else:
            put_token(stream, 0xd9 + (size > 255), size, 1 + (size > 255))
        return put_bytes(stream, text, size)
    elif value is None or type(value) is bool:
        put_token(stream, 0xc0 if value is None else 0xc2 + (value is True), 0, 0)
    elif type(value) is dict or type(value) is list or type(value) is tuple:
        return depth < min(PLAIN_DEPTH, MAX_DEPTH) and put_container(stream, value, depth + 1)
    elif type(value) is complex:
        put_token(stream, 0xd8, COMPLEX_EXTENSION, 1)
        put_uint(stream.at, bits_of(value.real), 8, True)
        put_uint(stream.at + 8, bits_of(value.imag), 8, True)
        stream.at += 16
    else:
        return type(value) in NUMPY_NUMBERS and type(value) not in BY_CLASS and not (
            BY_BASE and inherited_codec(type(value))
        ) and put_scalar(stream, value)
    return True


cdef bint put_container(PlainStream* stream, value, int depth) except -1:
    """Also return False if another thread changes its length. The full encoder works on a copy."""
    cdef Py_ssize_t remaining = len(value)
    if stream.seen and depth > 1 and type(value) is not tuple:
        if (<IdentityTable>stream.seen).state_of(value) != UNSEEN:
            return False
        (<IdentityTable>stream.seen).set_state(value, ENCODED)
    if type(value) is dict:
        put_length(stream, remaining, 0x80, 0xde)
        for key, item in (<dict>value).items():
            if not (put_plain(stream, key, depth) and put_plain(stream, item, depth)):
                return False
            remaining -= 1
        return not remaining
    put_length(stream, remaining + (type(value) is tuple), 0x90, 0xdc)
    if type(value) is tuple and not put_bytes(stream, PACKED_TUPLE_MARK, len(PACKED_TUPLE_MARK)):
        return False
    for item in value:
        if not put_plain(stream, item, depth):
            return False
        remaining -= 1
    return not remaining


cdef bint put_scalar(PlainStream* stream, value) except -1:
    cdef cnp.ndarray array = cnp.PyArray_FROM_O(value)
    cdef ArrayHeader header = header_of(array, -1, None, True, True)
    put_token(stream, 0xc7, (header.size + header.nbytes) << 8 | SCALAR_EXTENSION, 2)
    memcpy(stream.at, PyBytes_AS_STRING(header.to_bytes()), header.size)
    header.move(view_of(array), stream.at + header.size, False)
    stream.at += header.size + header.nbytes
    return True


cdef Py_ssize_t write_plain(char* target, payload, int order, bint checksum, bint pickle) except -1:
    """Write the frame of `payload` to PLAIN_FRAME_BYTES of memory. Return its size, or 0 on failure."""
    cdef char* packed = target + FRAME_BYTES + OBJECT_BYTES
    cdef PlainStream stream = PlainStream(packed, packed + PLAIN_BYTES, NULL)
    if pickle:
        seen = IdentityTable.__new__(IdentityTable)
        stream.seen = <PyObject*>seen
    # No other thread runs before `put_container` reads the same length.
    cdef Py_ssize_t length = len(<list>payload) if type(payload) is list else -1
    if not put_plain(&stream, payload, 0) or <uint64_t>(stream.at - target) > MAX_MESSAGE:
        return 0
    cdef bint big = HOST_BIG if order == AS_STORED else order
    write_frame(target, Frame(big, checksum, False, stream.at - target - FRAME_BYTES))
    write_objects_header(target + FRAME_BYTES, length, stream.at - packed, 0, big)
    return stream.at - target


cdef Py_ssize_t write_short(char* target, payload, int order, bint pickle) except -1:
    """Like `write_plain` without a checksum, but also for a small array of numbers."""
    if type(payload) in (list, tuple, dict) and len(payload) > SHORT_CONTAINER:
        return 0
    if type(payload) is not cnp.ndarray:
        return write_plain(target, payload, order, False, pickle)
    if not cnp.PyTypeNum_ISNUMBER(cnp.PyArray_TYPE(payload)) or has_metadata(
        <cnp.dtype>cnp.PyArray_DESCR(payload)
    ):
        return 0
    cdef ArrayHeader header = header_of(<cnp.ndarray>payload, -1, None, order, False)
    cdef uint64_t size = FRAME_BYTES + header.size + header.nbytes
    if size > min(<uint64_t>PLAIN_FRAME_BYTES, MAX_MESSAGE):
        return 0
    write_frame(target, Frame(header.big, False, False, size - FRAME_BYTES))
    memcpy(target + FRAME_BYTES, PyBytes_AS_STRING(header.to_bytes()), header.size)
    header.move(view_of(<cnp.ndarray>payload), target + FRAME_BYTES + header.size, False)
    return size


cdef bint lay_out_plain(Outgoing frame, payload, int order, bint checksum) except -1:
    cdef char whole[PLAIN_FRAME_BYTES]
    cdef Py_ssize_t size = write_plain(whole, payload, order, checksum, frame.pickle)
    if size:
        frame.add_bytes(whole[:size])
        frame.has_objects, frame.big = True, HOST_BIG if order == AS_STORED else order
    return size > 0
