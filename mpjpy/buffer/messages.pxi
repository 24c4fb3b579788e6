# The methods of `Buffer` that check its state, and hand the work to its writer or its reader.
#
# Uses: arguments.pxi, positions.pxi, section_types.pxi, writing.pxi, reading.pxi


cdef class SectionBuffer:
    """SectionBuffer(capacity=None, *, byteorder=None, pool=None, pickle=False)\n--\n
    The compiled base of `Buffer`, which has the method `_arena_of`.

    It has a writer until it is committed, then a reader, and neither once it is freed. A method holds
    that object in a variable, since another thread or the user's own code may replace it meanwhile.
    """

    cdef SectionWriter writer
    cdef SectionReader reader
    cdef Arena arena
    cdef Py_ssize_t capacity
    cdef bint big, may_pickle
    cdef readonly bint _big_for_java

    def __init__(self, capacity=None, *, byteorder=None, pool=None, pickle=False):
        self.arena = process_arena if pool is None else self._arena_of(pool)
        if byteorder not in (None, "big", "little", "native"):
            raise buffer_errors.bad_byteorder(byteorder)
        self.may_pickle = pickle is not False and checked_pickle_flag(pickle)
        self.capacity = UNBOUNDED if capacity is None else size_from(capacity, "capacity")
        if self.capacity == PY_SSIZE_T_MAX:
            raise buffer_errors.past_address_space(capacity)
        self.big = HOST_BIG if byteorder is None else wire_order(byteorder)
        self._big_for_java = self.big or byteorder is None
        self.writer, self.reader = new_writer(self.arena, self.capacity, self.big, None), None
        self.writer.reserve(max(self.capacity, 0))

    @property
    def size(self):
        """The bytes that the sections take, with their headers and padding."""
        return writer_of(self).size if self.reader is None else self.reader.size

    @property
    def byteorder(self):
        """The byte order of the sections: the sender's, in a buffer that was received."""
        return "big" if (writer_of(self).big if self.reader is None else self.reader.big) else "little"

    @property
    def pickle(self):
        """Whether this buffer may pickle and unpickle objects. A newly received one may not."""
        return self.may_pickle

    @pickle.setter
    def pickle(self, allowed):
        self.may_pickle = checked_pickle_flag(allowed)

    def put_section_header(self, type):
        """Start a section of a `Type` or a dtype. Every write adds to it, until the next starts."""
        writer_of(self).open(type)

    def write(self, source, offset=0, count=None):
        """Add `count` elements of `source` from `offset` on; by default, all that follow.

        `source` is an array of the section's type, or a list for an OBJECT section.
        """
        cdef SectionWriter writer = writer_of(self)
        cdef Positions positions
        source = source_for(writer, source)
        select_range(&positions, count_of(source), offset, count)
        writer.add(source, &positions, self.may_pickle)

    def gather(self, source, indexes):
        """Add the elements of `source` at `indexes`."""
        cdef SectionWriter writer = writer_of(self)
        cdef Positions positions
        source = source_for(writer, source)
        cdef cnp.ndarray integers = integers_of(indexes)
        select_indexed(&positions, count_of(source), integers, 0, cnp.PyArray_DIM(integers, 0))
        writer.add(source, &positions, self.may_pickle)

    def str_gather(self, source, offset, extents, strides):
        """Add the elements at `offset + sum(i[d] * strides[d])`, the last index fastest."""
        cdef SectionWriter writer = writer_of(self)
        cdef Positions positions
        source = source_for(writer, source)
        select_strided(&positions, count_of(source), offset, extents, strides)
        writer.add(source, &positions, self.may_pickle)

    def put(self, payload):
        """Append one payload, with all that `get` needs to rebuild it. This ends the section."""
        cdef SectionWriter writer = writer_of(self)
        cdef Cursor frame
        if isinstance(payload, SectionBuffer):
            head, frame = nested_section(payload, writer.big)
        else:
            head, frame = b"", encode(payload, writer.big, True, False, self.may_pickle)
            frame.skip(FRAME_BYTES)
        writer.append(head, frame)

    def commit(self):
        """End the writing, and read from the start. Called again, it rewinds."""
        cdef SectionReader reader = self.reader
        if reader is not None:
            self.reader = new_reader(reader.memory, reader.data, reader.size, reader.big)
            return
        cdef SectionWriter writer = writer_of(self)
        writer.close()
        cdef const char* data = NULL if writer.block is None else writer.block.data
        self.writer, self.reader = None, new_reader(writer.block, data, writer.size, writer.big)

    def get_section_header(self):
        """Move to the next section, once the last is used up, and return its type."""
        cdef SectionReader reader = reader_of(self)
        reader.move_to(reader.following(), True)
        return TYPES[reader.section.code]

    @property
    def section_size(self):
        """The number of elements in the section that is being read."""
        return reader_of(self).current().count

    @property
    def section_dtype(self):
        """The element type of the section that is being read, in native byte order."""
        element_type = reader_of(self).current().element_type
        return np.dtype(object) if element_type is None else element_type.dtype

    @property
    def remaining(self):
        """The number of unread elements in the section that is being read."""
        return reader_of(self).remaining

    def skip_section(self):
        """Pass the rest of the section whose header was read; without one, all of the next."""
        cdef SectionReader reader = reader_of(self)
        reader.move_to(reader.section if reader.is_open else reader.following(), False)

    def read(self, dest, offset=0, count=None):
        """Fill `count` elements of `dest` from `offset` on; by default, all that follow.

        `dest` is an array of the section's type, or a list for an OBJECT section.
        """
        cdef SectionReader reader = reader_of(self)
        cdef Positions positions
        dest = destination_for(reader, dest)
        select_range(&positions, count_of(dest), offset, count)
        reader.take(dest, &positions, self.may_pickle)

    def scatter(self, dest, indexes):
        """Fill the elements of `dest` at `indexes`. The last write wins."""
        cdef SectionReader reader = reader_of(self)
        cdef Positions positions
        dest = destination_for(reader, dest)
        cdef cnp.ndarray integers = integers_of(indexes)
        select_indexed(&positions, count_of(dest), integers, 0, cnp.PyArray_DIM(integers, 0))
        reader.take(dest, &positions, self.may_pickle)

    def str_scatter(self, dest, offset, extents, strides):
        """Fill the elements at `offset + sum(i[d] * strides[d])`. The last write wins."""
        cdef SectionReader reader = reader_of(self)
        cdef Positions positions
        dest = destination_for(reader, dest)
        select_strided(&positions, count_of(dest), offset, extents, strides)
        reader.take(dest, &positions, self.may_pickle)

    def get(self, out=None):
        """Return the next section, header and all, as a payload; a plain one as a 1-D array.

        `out` is as for `loads`. If the payload does not fit it, the cursor stays where it was.
        """
        cdef SectionReader reader = reader_of(self)
        cdef SectionSpan section = reader.following()
        if isinstance(out, SectionBuffer) and not holds_buffer(reader.body(), section.start, reader.big):
            out._adopt(reader.body()[section.start:section.end], section.big)
            value = out
        else:
            value = reader.payload(section, out, self.may_pickle)
        reader.move_to(section, False)
        return value

    def clear(self):
        """Drop the contents, and be writable again in the byte order given at the start."""
        self.writer, self.reader = new_writer(self.arena, self.capacity, self.big, spare_block(self)), None

    def free(self):
        """Release the memory and end all use of this buffer. A send that has started goes on."""
        self.writer = self.reader = None

    def _sections(self, big):
        cdef SectionReader reader = reader_of(self)
        body = reader.body().toreadonly()
        return (body, reader.big) if big is None else (in_order(body, reader.big, big), big)

    def _check_room(self, uint64_t nbytes):
        if self.reader is None:
            writer_of(self)
        check_capacity(nbytes, self.capacity)

    def _adopt(self, memory, bint big):
        view = memoryview(memory)
        cdef Borrowed body = borrow(view)
        self._check_room(body.size)
        cdef SectionReader reader = new_reader(view, body.data, body.size, big)
        reader.check()
        self.writer, self.reader = None, reader

    @property
    def _state(self):
        return "committed" if self.reader is not None else "freed" if self.writer is None else "writable"


cdef inline SectionWriter writer_of(SectionBuffer buffer):
    if buffer.writer is None:
        raise WrongStateError(buffer_errors.FREED if buffer.reader is None else buffer_errors.COMMITTED)
    return buffer.writer


cdef inline SectionReader reader_of(SectionBuffer buffer):
    if buffer.reader is None:
        raise WrongStateError(buffer_errors.FREED if buffer.writer is None else buffer_errors.NOT_COMMITTED)
    return buffer.reader


cdef Block spare_block(SectionBuffer buffer):
    """Return the memory of the contents if the next message may have it, or else None.

    That saves a message like the last one from growing again. A send may still read the memory, a
    pool gets its memory back, and memory that was mostly unused is not worth keeping.
    """
    cdef uint64_t used = writer_of(buffer).size if buffer.reader is None else buffer.reader.size
    cdef PyObject* memory = (
        <PyObject*>buffer.writer.block if buffer.reader is None else <PyObject*>buffer.reader.memory
    )
    if Py_REFCNT(memory) > 1 or type(<object>memory) is not Block or buffer.arena is not process_arena:
        return None
    return <Block>memory if <uint64_t>(<Block>memory).size <= 4 * used + SMALLEST_BLOCK else None


cdef inline object source_for(SectionWriter writer, source):
    if writer.code == NO_SECTION:
        raise WrongStateError(buffer_errors.NOT_WRITING)
    if isinstance(source, (list, tuple)) != (writer.code == OBJECT_CODE):
        raise buffer_errors.wrong_kind(writer.code, source, "source")
    return source if writer.code == OBJECT_CODE else source_array(source, "source")


cdef inline object destination_for(SectionReader reader, dest):
    cdef int code = reader.current().code
    if isinstance(dest, list) != (code == OBJECT_CODE):
        raise buffer_errors.wrong_kind(code, dest, "dest")
    return dest if code == OBJECT_CODE else destination_array(dest, "dest")


cdef inline Py_ssize_t count_of(values) except -1:
    return length_of(<cnp.ndarray>values) if cnp.PyArray_Check(values) else len(values)


cdef int select_strided(Positions* positions, Py_ssize_t length, offset, extents, strides) except -1:
    extents, strides = as_sequence(extents), as_sequence(strides)
    if len(extents) != len(strides):
        raise buffer_errors.unpaired_strides(len(extents), len(strides))
    return select_region(positions, length, offset, len(extents), extents, 0, strides, 0)
