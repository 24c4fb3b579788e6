# The entry points of the encoder. It copies no array, except from a device to the host.
#
# Uses: constants.pxi, value_kinds.pxi, outgoing.pxi, token_writing.pxi, shared_objects.pxi,
#   payload_walk.pxi

cdef enum:
    PLAIN_BYTES = PLAIN_FRAME_BYTES - FRAME_BYTES - OBJECT_BYTES


cpdef Outgoing encode(
    object payload, int order, bint c_order=False, bint checksum=False, bint pickle=False,
    Py_ssize_t first_number=0,
):
    """Lay out the frame of `payload` in the byte order that `wire_order` gave.

    Arrays are packed as their axes lie in memory, unless `c_order` is set. That also sorts sets,
    and keeps a container from being pickled whole. Shared objects are numbered from `first_number`.
    """
    cdef Outgoing frame = Outgoing.__new__(Outgoing)
    cdef PayloadWalk walk
    cdef bint done = False
    frame.pickle = pickle
    if type(payload) is cnp.ndarray:
        done = lay_out_array(frame, payload, -1, None, order, c_order, checksum)
    elif type(payload) is INDEXED:
        array, indexes, axis = PARTS_OF(payload)
        done = lay_out_array(frame, array, axis, indexes, order, c_order, checksum)
    elif is_buffer(payload):
        lay_out_buffer(frame, payload, order, checksum)
        done = True
    if not done:
        sharing = new_sharing(first_number) if pickle else None
        walk = walk_over(payload, order, c_order, sharing, 0)
        while pickle and walk.sharing.start_another_pass():
            walk = None  # which frees its memory for the next pass
            walk = walk_over(payload, order, c_order, sharing, 0)
        if walk.too_deep is not None:
            raise LimitError(walk.too_deep)
        if walk.arrays and is_extension(walk.output.start[0]):  # a foreign value has become one array
            return encode(walk.converted, order, c_order, checksum)
        lay_out_objects(
            frame, list_length(walk), walk.output.start, written(&walk.output), walk.arrays, order, checksum
        )
    if frame.remaining > MAX_MESSAGE:
        check_message_size(frame.remaining)
    return frame


cdef PayloadWalk walk_over(payload, int order, bint c_order, SharedObjects sharing, size_t limit):
    cdef PayloadWalk walk = PayloadWalk.__new__(PayloadWalk)
    open_output(&walk.output, limit)
    walk.order, walk.c_order, walk.payload, walk.sharing = order, c_order, payload, sharing
    walk.visit(payload, 0)
    if walk.pickler is not None:
        walk.pickler.finish()
    return walk


cdef inline Py_ssize_t list_length(PayloadWalk walk) noexcept:
    """Return the length of a payload that is sent as a list, or else -1.

    It is read from the msgpack, since another thread may have changed the payload.
    """
    cdef const char* packed = walk.output.start
    cdef unsigned char code = packed[0]
    cdef bint has_name = code == 0x93 and packed[1] == <char>0xd4 and packed[2] == MARK_EXTENSION
    if has_name or type(walk.payload) is not list:
        return -1
    return code & 15 if code < 0xdc else get_uint(packed + 1, 2 if code == 0xdc else 4, True)


cdef Py_ssize_t write_plain(char* target, payload, int order, bint checksum, bint pickle) except -1:
    """Write a frame without arrays to PLAIN_FRAME_BYTES of memory. Return its size, or 0 on failure."""
    cdef PayloadWalk walk = walk_over(payload, order, False, new_sharing(0) if pickle else None, PLAIN_BYTES)
    cdef size_t size = written(&walk.output)
    if walk.output.stopped or FRAME_BYTES + OBJECT_BYTES + size > MAX_MESSAGE or (
        pickle and (walk.sharing.needs_another_pass or walk.too_deep is not None)
    ):
        return 0
    cdef bint big = HOST_BIG if order == AS_STORED else order
    write_frame(target, Frame(big, checksum, False, OBJECT_BYTES + size))
    write_objects_header(target + FRAME_BYTES, list_length(walk), size, 0, big)
    memcpy(target + FRAME_BYTES + OBJECT_BYTES, walk.output.start, size)
    return FRAME_BYTES + OBJECT_BYTES + size


cdef Py_ssize_t write_short(char* target, payload, int order, bint pickle) except -1:
    """Like `write_plain` without a checksum, but also for a small array or Indexed of numbers."""
    cdef int axis = -1
    indexes = None
    if type(payload) is INDEXED:
        payload, indexes, axis = PARTS_OF(payload)
    elif type(payload) is not cnp.ndarray:
        return write_plain(target, payload, order, False, pickle)
    if not cnp.PyTypeNum_ISNUMBER(cnp.PyArray_TYPE(payload)) or has_metadata(
        <cnp.dtype>cnp.PyArray_DESCR(payload)
    ):
        return 0
    cdef ArrayHeader header = header_of(<cnp.ndarray>payload, axis, indexes, order, False)
    cdef uint64_t size = FRAME_BYTES + header.size + header.nbytes
    if size > min(<uint64_t>PLAIN_FRAME_BYTES, MAX_MESSAGE):
        return 0
    write_frame(target, Frame(header.big, False, False, size - FRAME_BYTES))
    memcpy(target + FRAME_BYTES, PyBytes_AS_STRING(header.to_bytes()), header.size)
    target += FRAME_BYTES + header.size
    if indexes is None:
        header.move(view_of(<cnp.ndarray>payload), target, False)
    else:
        header.layout(<cnp.ndarray>payload, axis, indexes).pack_to(target, 0, header.nbytes, 0)
    return size


def frame_bytes(payload, byteorder, bint checksum, pickle):
    """The work of `dumps`."""
    cdef int order = wire_order(byteorder)
    cdef Outgoing frame = encode(payload, order, byteorder is not None, checksum, pickle_flag(pickle))
    if checksum:
        return frame.to_checked_bytes()
    return <object>frame.parts[0].holder if frame.has_objects and frame.count == 1 else frame.to_bytes()
