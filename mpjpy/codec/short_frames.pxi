# Decodes a short frame without a cursor: an array like an earlier one, or a payload without nodes.
#
# It runs no Python code, so the engine may call it under its lock. Any other frame, and any
# damaged one, gives NEEDS_FULL_DECODER.
#
# Uses: constants.pxi, preparing.pxi, parsing.pxi, binding.pxi

NEEDS_FULL_DECODER = object()


cdef object decode_fast(const char* frame, size_t size, object out):
    """Return the payload of a whole frame from a peer, or NEEDS_FULL_DECODER."""
    cdef const char* section = frame + FRAME_BYTES
    if size < FRAME_BYTES + OBJECT_BYTES or frame[7] or size > MAX_MESSAGE:
        return NEEDS_FULL_DECODER
    if section[0] == OBJECT_CODE:
        return unpack_plain(frame, size) if out is None else NEEDS_FULL_DECODER
    cdef ArrayHeader header = cached_header(section, size - FRAME_BYTES)
    if header is None or FRAME_BYTES + header.size + header.nbytes != size:
        return NEEDS_FULL_DECODER
    array = unpack_known(header, section + header.size, out)
    return NEEDS_FULL_DECODER if array is None else array


cdef object unpack_known(ArrayHeader header, const char* data, object out):
    """Unpack into `out` or a new array, if its dtype is the last that `header` was used with.

    Return None otherwise, since mapping another dtype may run Python code.
    """
    cdef WireType element = header.wire_type
    if type(out) is OutTarget:
        return scatter_known(header, data, <OutTarget>out)
    if out is None:
        if element.native is None or not header.nbytes or element.native is not header.last_dtype:
            return None
    elif type(out) is not cnp.ndarray or <void*>cnp.PyArray_DESCR(out) != <void*>header.last_dtype:
        return None
    cdef cnp.ndarray array = allocate(header, element.native) if out is None else <cnp.ndarray>out
    if not header.suits(view_of(array)):
        return None
    header.move(view_of(array), <char*>data, True)
    return array


cdef object scatter_known(ArrayHeader header, const char* data, OutTarget target):
    """Like `unpack_known`, for an Indexed. A long copy would release the GIL under the engine's lock."""
    if target.axis < 0 or target.deferred is not None or header.nbytes >= LONG_COPY:
        return None
    if <void*>cnp.PyArray_DESCR(target.array) != <void*>header.last_dtype or not fits(header, target):
        return None
    header.layout(target.array, target.axis, target.indexes).unpack_from(data, 0, header.nbytes, 0)
    return target.given


cdef object unpack_plain(const char* frame, size_t size):
    """Like `decode_fast`, for a frame that starts with an OBJECT section."""
    cdef const char* section = frame + FRAME_BYTES
    cdef bint big = frame[5] == c">"
    cdef ObjectTree tree
    if size > PLAIN_FRAME_BYTES or get_uint(section + 16, 8, big) or (
        get_uint(section + 8, 8, big) != size - FRAME_BYTES - OBJECT_BYTES
    ):
        return NEEDS_FULL_DECODER
    try:
        tree = read_objects(section, size - FRAME_BYTES, big, True)
    except NeedsPython:
        return NEEDS_FULL_DECODER
    return NEEDS_FULL_DECODER if tree.nodes else tree.root
