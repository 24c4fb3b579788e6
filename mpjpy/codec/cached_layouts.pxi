# The parts of a frame, kept by a plan for other arrays of the same dtype, shape and strides.
#
# Uses: outgoing.pxi, preparing.pxi, incoming.pxi


@cython.final
cdef class CachedLayout:
    """The parts of a frame, with each array's address relative to one of a call's operands.

    It keeps none of the user's memory alive.
    """

    cdef int fill(self, Cursor cursor, tuple operands) except -1:
        """Make the empty `cursor` run over `operands`."""
        cdef Part* part
        cdef Py_ssize_t i
        cursor.share_parts(self.parts, operands)
        for i in range(cursor.count):
            part = &cursor.parts[i]
            if not part.constant:
                part.shift = shift_of(part, operands)
        return 0

    cdef Cursor cursor(self, tuple operands):
        cdef Cursor cursor = Cursor.__new__(Cursor)
        self.fill(cursor, operands)
        return cursor

    cdef Outgoing lay_out(self, Outgoing frame, tuple operands):
        """Fill the empty `frame`, and return it."""
        frame.has_objects, frame.big = self.has_objects, self.big
        self.fill(frame, operands)
        return frame

    cdef bint describes(self, const char* frame, size_t size) noexcept:
        """Tell whether `frame` starts with the description that this was made for."""
        cdef size_t length = len(self.description)
        return length <= size and not memcmp(frame, <char*>self.description, length)

    cdef void unpack(self, const char* frame, tuple operands) noexcept:
        """Store all of a frame that this `describes`."""
        cdef Part* part
        cdef Py_ssize_t i
        frame += len(self.description)
        for i in range(self.parts.count):
            part = &self.parts.parts[i]
            if not part.constant:
                (<Layout>part.holder).unpack_from(frame, 0, part.size, shift_of(part, operands))
            frame += part.size


cdef inline Py_ssize_t shift_of(Part* part, tuple operands) noexcept:
    return <size_t>part.shift + <size_t>cnp.PyArray_DATA(<cnp.ndarray>operands[part.operand])


cdef CachedLayout cached_layout_of(Cursor cursor, tuple operands, dict origins):
    """Return the cached layout of `cursor`, or None if a part lies outside `operands`.

    `origins` maps the id of each array in it to the index of the operand that it is a view of.
    """
    cdef CachedLayout cached_layout = CachedLayout.__new__(CachedLayout)
    cdef Cursor kept = Cursor.__new__(Cursor)
    cdef Part part
    for part in cursor.parts[:cursor.count]:
        if not part.constant:
            operand = origins.get(id((<Layout>part.holder).owner))
            if operand is None:
                return None
            part.operand = operand
            part.shift = -<size_t>cnp.PyArray_DATA(<cnp.ndarray>operands[part.operand])
        kept.add_part(part)
    cursor.keeps = operands
    for part in kept.parts[:kept.count]:
        if not part.constant:
            (<Layout>part.holder).owner = None
    cached_layout.parts = kept
    if type(cursor) is Outgoing:
        cached_layout.has_objects = (<Outgoing>cursor).has_objects
        cached_layout.big = (<Outgoing>cursor).big
    return cached_layout


cdef CachedLayout cached_layout_of_incoming(Incoming incoming, bytes prefix, tuple operands, dict origins):
    """Like `cached_layout_of`, for the frames that have the same description as `prefix`."""
    if incoming.error is not None or incoming.body is not None or type(incoming.out) is StagedOut:
        return None
    description = prefix[:FRAME_BYTES + incoming.description_size]
    cdef CachedLayout cached_layout = cached_layout_of(incoming, operands, origins)
    if cached_layout is not None:
        cached_layout.description = description
    return cached_layout
