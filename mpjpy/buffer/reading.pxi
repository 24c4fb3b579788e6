# Reads a Buffer's sections. A read that fails moves neither the cursor nor any data.
#
# Uses: positions.pxi, copying.pxi, section_types.pxi


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class SectionSpan:
    """Where a section lies in its message. For OBJECT, `end` is past the last of its arrays."""

    cdef int code
    cdef bint big
    cdef bint is_transposed  # its elements are not stored in C order
    cdef int64_t count
    cdef uint64_t start, data, end
    cdef WireType element_type  # None for OBJECT


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class SectionReader:
    """The read cursor of a committed Buffer. The `size` bytes at `data` never change."""

    cdef object memory  # which holds them
    cdef const char* data
    cdef uint64_t size
    cdef bint big
    cdef SectionSpan section  # the one whose header was read last
    cdef bint is_open
    cdef int64_t remaining
    cdef list items  # of an open OBJECT section, once they are decoded

    cdef object body(self):
        return memoryview(b"" if self.memory is None else self.memory)[:self.size]

    cdef int check(self) except -1:
        """Raise FormatError unless the bytes are valid sections."""
        cdef SectionSpan section
        cdef uint64_t end = 0, count = 0
        while end < self.size:
            section = self.span_after(end)
            if section is None or section.code == OBJECT_CODE:
                check_sections(self.body(), self.big)
                return 0
            end, count = section.end, count + 1
        check_section_count(count)
        return 0

    cdef SectionSpan span_after(self, uint64_t end):
        """Return the section that follows byte `end`, without an OBJECT's arrays; None if it is damaged."""
        cdef SectionSpan section = SectionSpan.__new__(SectionSpan)
        cdef uint64_t start = aligned(end), nbytes
        cdef ArrayHeader header
        cdef int axis
        if start + PLAIN_HEADER_BYTES > self.size:
            return None
        section.code, section.big, section.start = <unsigned char>self.data[start], self.big, start
        section.count = <int32_t>get_uint(self.data + start + 4, 4, self.big)
        if section.code == ARRAY_CODE or section.code == OTHER_CODE:
            header = read_array_header(self.data + start, self.size - start)
            section.element_type, section.big, section.count = header.wire_type, header.big, 1
            for axis in range(header.ndim):
                section.count *= header.extents[axis]
                section.is_transposed |= header.order[axis] != axis
            section.data, nbytes = start + header.size, header.nbytes
        elif section.code < OBJECT_CODE and section.count >= 0:
            section.element_type = <WireType>JAVA_TYPES[section.code]
            section.data, nbytes = start + PLAIN_HEADER_BYTES, section.count * section.element_type.itemsize
        elif section.code == OBJECT_CODE and start + OBJECT_BYTES <= self.size:
            section.data, nbytes = start + OBJECT_BYTES, get_uint(self.data + start + 8, 8, self.big)
        else:
            return None
        section.end = section.data + nbytes
        return section if nbytes <= self.size - section.data else None

    cdef SectionSpan following(self):
        """Return the next section, without moving."""
        if self.remaining:
            raise buffer_errors.unread_elements(self.remaining, self.section.code)
        cdef uint64_t end = 0 if self.section is None else self.section.end
        if end == self.size:
            raise buffer_errors.no_further_section()
        cdef SectionSpan section = self.valid_span_after(end)
        if section.code == OBJECT_CODE:
            for _ in range(get_uint(self.data + section.start + 16, 8, self.big)):
                section.end = self.valid_span_after(section.end).end
        return section

    cdef inline SectionSpan valid_span_after(self, uint64_t end):
        cdef SectionSpan section = self.span_after(end)
        if section is None:
            raise WrongStateError(buffer_errors.SECTIONS_CHANGED)
        return section

    cdef inline SectionSpan current(self):
        if self.section is None:
            raise WrongStateError(buffer_errors.NOT_READING)
        return self.section

    cdef inline void move_to(self, SectionSpan section, bint is_open) noexcept:
        """Move to the first element of `section`, or else past its end."""
        self.section, self.is_open, self.remaining = section, is_open, section.count * is_open
        self.items = None

    cdef int take(self, dest, Positions* positions, bint pickle) except -1:
        """Move the next elements into a selection of an array, or of a list for OBJECT."""
        cdef SectionSpan section = self.section
        cdef Element element = None
        cdef Borrowed ordered
        if section.element_type is not None:
            element = element_for(section.element_type, dest, section.big, "dest")
        cdef int64_t first = section.count - self.remaining, left = self.remaining - positions.count
        if left < 0:
            raise buffer_errors.too_few_remain(positions.count, self.remaining, section.code)
        if element is None:
            self.take_items(dest, positions, first, pickle)
        elif section.is_transposed:
            body = self.body()
            ordered = borrow(
                packed_elements(body, read_section(body, section.start, self.big), first, positions.count)
            )
            copy_selected(positions, dest, element, ordered.data, True)
        else:
            copy_selected(
                positions, dest, element, <char*>self.data + section.data + first * element.nbytes, True
            )
        if self.section is section:  # another thread may have moved on during a long copy
            self.remaining = left
        return 0

    cdef int take_items(self, dest, Positions* positions, Py_ssize_t first, bint pickle) except -1:
        if self.items is None:
            value = self.payload(self.section, None, pickle)
            self.items = [value] if self.data[self.section.start + 1] else value
        for number, at in enumerate(position_array(positions).tolist(), first):
            dest[at] = self.items[number]
        return 0

    cdef object payload(self, SectionSpan section, out, bint pickle):
        """Return all of `section` as one value, in `out` unless that is None."""
        if section.code == OBJECT_CODE or section.code == ARRAY_CODE:
            sections = memoryview(self.memory)[section.start:section.end]
            return read_payload(sections, section.big, out, True, pickle)
        if out is None and section.code != OTHER_CODE:
            return self.new_array(section)
        # With the header of an ARRAY section, the codec checks `out` as for any array.
        cdef ArrayHeader header = ArrayHeader(section.element_type, (section.count,), section.big)
        cdef Cursor incoming = bind_payload(
            header.to_bytes(), header.size + header.nbytes, section.big, out
        )[0]
        incoming.unpack_from(self.data + section.data, header.nbytes)
        return (<object>incoming).result()

    cdef cnp.ndarray new_array(self, SectionSpan section):
        """Return the elements of a section of a Java type."""
        cdef cnp.npy_intp count = section.count
        cdef cnp.dtype dtype = section.element_type.dtype
        cdef cnp.ndarray array = cnp.PyArray_SimpleNew(1, &count, dtype.type_num)
        cdef Element element = section.element_type.element(dtype, section.big)
        cdef Positions positions
        set_range(&positions, count, 0, count)
        copy_selected(&positions, array, element, <char*>self.data + section.data, True)
        return array


cdef SectionReader new_reader(memory, const char* data, uint64_t size, bint big):
    cdef SectionReader reader = SectionReader.__new__(SectionReader)
    reader.memory, reader.data, reader.size, reader.big = memory, data, size, big
    return reader
