# Appends sections to growing memory. An append that fails leaves the message as it was.
#
# Uses: arguments.pxi, positions.pxi, copying.pxi, section_types.pxi, object_sections.pxi

cdef enum:
    UNBOUNDED = -1
    SMALLEST_BLOCK = 128


cdef inline int check_capacity(uint64_t size, Py_ssize_t capacity) except -1:
    if capacity != UNBOUNDED and size > <uint64_t>capacity:
        raise buffer_errors.past_capacity(size, capacity)
    return 0


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class SectionWriter:
    """The writer of a Buffer's sections, until the Buffer is committed.

    The last section is open, and gets its count when it closes. An OBJECT section is written only
    then, since its items precede its arrays. Room is reserved earlier, so closing cannot fail.
    """

    cdef Arena arena
    cdef Block block
    cdef Py_ssize_t capacity, size
    cdef bint big
    # Of the open section:
    cdef int code
    cdef Py_ssize_t start
    cdef int64_t count
    cdef WireType element_type
    cdef list parts  # for OBJECT, the section that each write has encoded
    cdef ObjectSizes sizes  # of those together

    cdef int reserve(self, uint64_t size) except -1:
        """Make room for the message to grow to `size` bytes."""
        if size <= (0 if self.block is None else <uint64_t>self.block.size):
            return 0
        check_capacity(size, self.capacity)
        if size > <uint64_t>PY_SSIZE_T_MAX // 2 + 1:
            raise buffer_errors.past_address_space(size)
        cdef size_t wanted = SMALLEST_BLOCK
        while wanted < size:
            wanted *= 2
        cdef Block block = self.arena.take(wanted if self.capacity == UNBOUNDED else self.capacity)
        if self.size:
            memcpy(block.data, self.block.data, self.size)
        self.block = block
        return 0

    cdef int open(self, described) except -1:
        """Start an empty section of a `Type` or a dtype."""
        cdef int code
        cdef WireType element_type = element_type_of(described, &code)
        cdef ObjectSizes sizes = ObjectSizes(0, 0, 0, 0)
        cdef Py_ssize_t size = PLAIN_HEADER_BYTES
        cdef bytes header = None
        cdef list parts = None
        if code == OBJECT_CODE:
            parts, size = [], object_section_size(sizes)
        elif code == OTHER_CODE:
            header = ArrayHeader(element_type, (0,), self.big, code).to_bytes()
            size = len(header)
        cdef Py_ssize_t start = self.next_start(size)
        if header is None:
            put_uint(self.block.data + start, code, PLAIN_HEADER_BYTES, False)
        else:
            memcpy(self.block.data + start, <char*>header, size)
        self.code, self.element_type, self.parts, self.sizes = code, element_type, parts, sizes
        self.start, self.count, self.size = start, 0, start + size
        return 0

    cdef int add(self, source, Positions* positions, bint pickle) except -1:
        """Add elements of an array, or items of a list, to the open section."""
        if self.element_type is None:
            return self.add_items(source, positions, pickle)
        cdef Element element = element_for(self.element_type, source, self.big, "source")
        cdef uint64_t end = <uint64_t>self.size + bounded_product(positions.count, element.nbytes)
        self.check_growth(end, positions.count)
        self.reserve(end)
        cdef Block block = self.block  # for a copy that releases the GIL
        copy_selected(positions, source, element, block.data + self.size, False)
        self.size = end
        self.count += positions.count
        return 0

    cdef int add_items(self, source, Positions* positions, bint pickle) except -1:
        self.check_growth(<uint64_t>self.start + positions.count, positions.count)  # an item takes a byte
        items = [source[at] for at in position_array(positions).tolist()]
        # The numbers of shared objects must differ from those of earlier calls in this section.
        # Each of those took at least a byte, so the count of bytes is a number that is still free.
        cdef Cursor frame = encode(items, self.big, True, False, pickle, self.sizes.item_bytes)
        frame.skip(FRAME_BYTES)
        check_capacity(frame.remaining, self.capacity)
        cdef bytes part = PyBytes_FromStringAndSize(NULL, clamped(frame.remaining))
        frame.pack_to(PyBytes_AS_STRING(part), frame.remaining)
        if self.code != OBJECT_CODE:  # an item's own encoder has written to this buffer
            raise WrongStateError(buffer_errors.NOT_WRITING)
        cdef ObjectSizes sizes = joined_sizes(self.sizes, sizes_of(part, self.big))
        cdef uint64_t end = self.start + object_section_size(sizes)
        self.reserve(end)
        self.parts.append(part)
        self.size, self.sizes = end, sizes
        self.count += positions.count
        return 0

    cdef inline int check_growth(self, uint64_t end, int64_t more) except -1:
        cdef int64_t most = INT64_MAX - 1 if self.code == OTHER_CODE else INT32_MAX
        check_capacity(end, self.capacity)
        if more > most - self.count:
            raise buffer_errors.too_many_elements(most, self.count, more)
        return 0

    cdef int append(self, bytes head, Cursor rest) except -1:
        """Append whole sections: the bytes `head`, and then what `rest` packs."""
        cdef uint64_t size = len(head) + rest.remaining
        cdef Py_ssize_t start = self.next_start(size)
        cdef Block block = self.block  # for a copy that releases the GIL
        memcpy(block.data + start, <char*>head, len(head))
        rest.pack_to(block.data + start + len(head), rest.remaining)
        self.size = start + size
        return 0

    cdef Py_ssize_t next_start(self, uint64_t nbytes) except -1:
        """Close the open section, and return where the next has room for `nbytes`."""
        cdef Py_ssize_t end = self.size, start = aligned(end)
        self.reserve(start + nbytes)
        self.close()
        memset(self.block.data + end, 0, start - end)
        return start

    cdef int close(self) except -1:
        if self.code == OBJECT_CODE:
            join_objects(self.block.data + self.start, self.parts, self.sizes, self.big)
        elif self.code == OTHER_CODE:
            put_uint(self.block.data + self.start + 8, self.count, 8, self.big)
        elif self.code != NO_SECTION:
            put_uint(self.block.data + self.start + 4, self.count, 4, self.big)
        self.code, self.element_type, self.parts = NO_SECTION, None, None
        return 0


cdef SectionWriter new_writer(Arena arena, Py_ssize_t capacity, bint big, Block block):
    cdef SectionWriter writer = SectionWriter.__new__(SectionWriter)
    writer.arena, writer.capacity, writer.big, writer.block = arena, capacity, big, block
    writer.code = NO_SECTION
    return writer
