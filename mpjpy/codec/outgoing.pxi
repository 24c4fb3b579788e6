# A frame on its way out: a cursor over its headers and over the memory of its arrays.
#
# Uses: constants.pxi


@cython.final
@cython.no_gc
cdef class Outgoing(Cursor):
    """A cursor over a whole frame without its checksum. Its first part describes all the rest."""

    cdef Outgoing duplicate(self):
        """Return a second cursor over the same frame, for another rank. It borrows this one's parts."""
        cdef Outgoing duplicate = Outgoing.__new__(Outgoing)
        duplicate.has_objects, duplicate.big, duplicate.pickle = self.has_objects, self.big, self.pickle
        duplicate.share_parts(self, None)
        return duplicate

    cdef int detach(self) except -1:
        """Pack the data of a fresh frame now, so that the payload's memory may change."""
        cdef Part description = self.parts[0]
        holder = <object>description.holder
        cdef Block data = arena.take(clamped(self.remaining - description.size))
        self.skip(description.size)
        self.pack_to(data.data, data.size)
        self.clear()
        self.add_part(description)
        return self.add_memory(data, data.data, data.size)

    @property
    def description(self):
        """The frame's header, and all that comes before the first array's header or data."""
        return self.parts[0].constant[:self.parts[0].size]

    def to_bytes(self):
        """Pack all that remains."""
        cdef bytes data = PyBytes_FromStringAndSize(NULL, clamped(self.remaining))
        self.pack_to(PyBytes_AS_STRING(data), self.remaining)
        return data

    def to_checked_bytes(self):
        """Pack the whole frame and its checksum, which would cost a copy to append."""
        cdef uint64_t size = self.remaining
        cdef bytes data = PyBytes_FromStringAndSize(NULL, clamped(size + 4))
        self.pack_to(PyBytes_AS_STRING(data), size)
        put_uint(PyBytes_AS_STRING(data) + size, crc32(memoryview(data)[:size]), 4, self.big)
        return data


cdef char* add_description(Outgoing frame, Py_ssize_t size) except NULL:
    cdef bytes description = PyBytes_FromStringAndSize(NULL, size)
    frame.add_bytes(description)
    return PyBytes_AS_STRING(description)


cdef bint lay_out_array(
    Outgoing frame, cnp.ndarray array, int axis, indexes, int order, bint c_order, bint checksum
) except -1:
    """Make `frame` hold a single array. Return False if the format cannot describe its dtype."""
    cdef ArrayHeader header
    try:
        header = header_of(array, axis, indexes, order, c_order)
    except UnsupportedTypeError:
        return False
    cdef char* description = add_description(frame, FRAME_BYTES + header.size)
    frame.big = header.big
    write_frame(description, Frame(frame.big, checksum, False, header.size + header.nbytes))
    memcpy(description + FRAME_BYTES, PyBytes_AS_STRING(header.to_bytes()), header.size)
    frame.add_layout(header.layout(array, axis, indexes))
    return True


cdef int lay_out_buffer(Outgoing frame, buffer, int order, bint checksum) except -1:
    memory, frame.big = buffer._sections(None if order == AS_STORED else bool(order))
    cdef Borrowed body = borrow(memory)
    write_frame(add_description(frame, FRAME_BYTES), Frame(frame.big, checksum, True, body.size))
    return frame.add_memory(body, body.data, body.size)


cdef int write_objects_header(
    char* section, Py_ssize_t length, size_t size, size_t arrays, bint big
) except -1:
    """`length` is that of a payload that is a list, and -1 for any other payload."""
    if length > INT32_MAX:
        raise LimitError(frame_errors.LIST_TOO_LONG)
    memset(section, 0, 4)
    section[0], section[1] = OBJECT_CODE, length < 0
    put_uint(section + 4, 1 if length < 0 else length, 4, big)
    put_uint(section + 8, size, 8, big)
    put_uint(section + 16, arrays, 8, big)
    return 0


cdef int lay_out_objects(
    Outgoing frame, Py_ssize_t length, const char* packed, size_t size, list arrays, int order, bint checksum
) except -1:
    """Add an OBJECT section with the msgpack `packed`, and a section for each (header, layout)."""
    cdef char* description = add_description(frame, FRAME_BYTES + OBJECT_BYTES + size)
    frame.big = HOST_BIG if order == AS_STORED else order
    frame.has_objects = True
    write_objects_header(description + FRAME_BYTES, length, size, len(arrays) if arrays else 0, frame.big)
    memcpy(description + FRAME_BYTES + OBJECT_BYTES, packed, size)
    for header, layout in arrays or ():
        frame.add_zeros(aligned(frame.remaining) - frame.remaining)
        frame.add_bytes(header)
        frame.add_layout(layout)
    write_frame(description, Frame(frame.big, checksum, False, frame.remaining - FRAME_BYTES))
    return 0
