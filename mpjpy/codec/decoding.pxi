# The entry points that decode a whole frame, or copy a value within a rank as a message would.
#
# Uses: constants.pxi, aliasing.pxi, outgoing.pxi, encoding.pxi, preparing.pxi, parsing.pxi,
#   short_frames.pxi, incoming.pxi


cdef object decode(
    const char* frame, size_t size, object out, int receiver, int sender, bint pickle=False
):
    """Return the payload of a whole frame of a collective, in the prepared `out`."""
    value = decode_fast(frame, size, out)
    if value is NEEDS_FULL_DECODER:
        return receive(frame, size, out, pickle).result((receiver, sender, -1))
    return value


cdef ArrayHeader header_in(const char* prefix, size_t size):
    """Return the header of the single array whose frame starts with `prefix`, or else None."""
    if size <= FRAME_BYTES or prefix[7] or prefix[FRAME_BYTES] != ARRAY_CODE:
        return None
    return read_array_header(prefix + FRAME_BYTES, size - FRAME_BYTES)


def read_payload(sections, bint big, out=None, bint exact=False, bint pickle=False):
    """Return the payload whose ARRAY or OBJECT section starts `sections`.

    With `exact`, nothing may follow it. All is checked before `out` changes.
    """
    cdef Borrowed body = borrow(sections)
    return payload_in(body.data, body.size, big, prepare(out), exact, pickle)


cdef object payload_in(const char* body, uint64_t size, bint big, prepared, bint exact, bint pickle):
    cdef uint64_t described = description_size(body, size, big)
    cdef ObjectTree tree = None
    if described > size:
        raise FormatError(frame_errors.TRUNCATED_DESCRIPTION)
    if body[0] == OBJECT_CODE:
        tree = read_objects(body, described, big)
        if prepared is None and not tree.nodes and described == size:
            return tree.root
    cdef Incoming self = Incoming.__new__(Incoming)
    self.out, self.frame.big, self.pickle, self.description_size = prepared, big, pickle, described
    map_payload(self, body, size, exact, True, tree)
    self.unpack_from(body + self.description_size, self.remaining)
    return self.result()


def read_usual_frame(bytes data, pickle):
    """Return the payload of a whole frame without a checksum, or `data` itself for any other."""
    cdef bint may_unpickle = pickle_flag(pickle)
    cdef Frame frame
    read_frame(data, len(data), &frame)
    cdef uint64_t size = len(data)
    if frame.checksum or frame.is_buffer or FRAME_BYTES + frame.body != size or size > MAX_MESSAGE:
        return data
    return payload_in(<char*>data + FRAME_BYTES, frame.body, frame.big, None, True, may_unpickle)


def read_description_size(start, bint big):
    """Return the size of a payload's description, from the first 24 bytes of its first section."""
    cdef Borrowed section = borrow(start)
    return description_size(section.data, section.size, big)


def bind_payload(description, uint64_t size, bint big, out, bint pickle=False):
    """Start decoding a payload of `size` bytes from its `description`. Nothing is written yet.

    Return the cursor that unpacks the rest, and a tuple for each array of a container: its header,
    the size of its data, and the byte order of the Buffer that it holds or else None.
    """
    cdef Incoming self = Incoming.__new__(Incoming)
    cdef ArrayNode node
    cdef Borrowed source = borrow(description)
    self.out, self.frame.big, self.description_size = prepare(out), big, source.size
    self.pickle = pickle
    map_payload(self, source.data, size, True, False)
    return self, [
        (node.header_bytes, node.header.nbytes, node.nested_big) for node in self.arrays or ()
    ]


cpdef object assign(object value, object out=None, bint pickle=False):
    """Return a copy of `value`, in `out` if that is given, by the rules of a receive."""
    prepared = prepare(out)
    cdef Outgoing frame = encode(value, AS_STORED, False, False, pickle)
    if out is not None and overlap(value, out):
        frame.detach()
    cdef Incoming incoming = assignment(frame, prepared)
    copy_between(frame, incoming)
    return incoming.result()


cpdef object deliver(object value, object out, bint pickle=False):
    """Like `assign`, for a value that the caller no longer needs: without `out` it is not copied."""
    return value if out is None or out is value else assign(value, out, pickle)
