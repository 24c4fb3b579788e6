# A frame on its way in: a cursor that unpacks it into its destination, whole or piece by piece.
#
# `receive` parses the description and binds it to `out`. The caller then unpacks the data through
# the cursor, and `result` builds the value. For a staged `out`, `result` ends by copying each array
# of the value, which is itself a small receive.
#
# Uses: constants.pxi, value_kinds.pxi, outgoing.pxi, encoding.pxi, preparing.pxi, parsing.pxi,
#   binding.pxi, building.pxi, matching.pxi

cdef list NO_ARRAYS = []


@cython.final
cdef class Incoming(Cursor):
    """A cursor over the memory that receives the data of a frame.

    A message that does not fit `out` goes to new memory, a message that this rank cannot decode goes
    to a Buffer, and a message past a limit is dropped. In each case `result` raises the error, and
    sets `refused`.
    """

    cpdef object result(self, object route=None):
        """Return the value, once all is unpacked. After an interrupt it can be called again.

        `route` is the (receiver, sender, tag) that the error for a mismatch names.
        """
        if self.body is not None:
            value = buffer_holding(self.out if self.error is None else None, self.body, self.frame.big)
        else:
            if self.arrays:
                self.error = store_deferred(self.arrays) or self.error
            elif type(self.root) is ArrayNode and is_deferred(self.root):
                self.error = store_deferred([self.root]) or self.error
            if self.description is not None:
                value = build_registered(self)
            else:  # without names, only arrays make nodes
                value = self.root if self.arrays is NO_ARRAYS else build(self.root)
            if (type(self.out) is StagedOut or self.has_scalars) and self.error is None:
                try:
                    return store_staged(self, value, given(self.out))
                except MemoryError:
                    raise
                except (Mismatch, Error) as failure:
                    self.error = failure
        if self.error is None:
            return value
        error = self.error.worded(route) if type(self.error) is Mismatch else self.error
        error.payload, self.refused = value, True
        raise error

    cdef bint is_direct(self) noexcept:
        """Tell whether the data goes straight into `out`."""
        return self.error is None and self.body is None and type(self.out) is not StagedOut

    cdef Outgoing relayed(self, bytes prefix):
        """Return the received frame for forwarding. It is read back, so `out` must not scatter."""
        cdef Outgoing frame = Outgoing.__new__(Outgoing)
        cdef Part part
        frame.add_constant(prefix, prefix, FRAME_BYTES + self.description_size)
        for part in self.parts[:self.count]:
            frame.add_part(part)
        if frame.remaining != FRAME_BYTES + self.frame.body:
            raise self.error
        frame.has_objects = self.description_size and prefix[FRAME_BYTES] == OBJECT_CODE
        frame.big, frame.pickle = self.frame.big, self.pickle
        return frame


cdef object build_registered(Incoming self):
    """Build a value that has registered classes or pickles. An error gets the message as a Buffer."""
    cdef MarkedNode node
    cdef SharedNode definition
    cdef Cursor sections
    cdef Part part
    cdef Block body
    try:
        if self.pickles is not None:
            values = opened([build(node.parts[1]) for node in self.pickles], self.shared)
            for node in self.pickles:
                node.out = values
        return build(self.root)
    except (UnsupportedTypeError, FormatError) as error:
        if error.payload is None and not scatters(self.out):
            sections = Cursor.__new__(Cursor)
            sections.add_bytes(self.description)
            for part in self.parts[:self.count]:
                sections.add_part(part)
            body = arena.take(clamped(sections.remaining))
            sections.pack_to(body.data, body.size)
            error.payload = buffer_holding(None, body, self.frame.big)
        self.refused = True
        raise
    finally:  # these references would form cycles, and be stale after an interrupt
        for node in self.pickles or ():
            node.out = None
        for definition in self.shared.values() if self.shared else ():
            definition.value = None


cdef Incoming receive(const char* prefix, size_t size, object out, bint pickle):
    """Start decoding a frame from a peer. `prefix` is all of it, or at least its description.

    If this raises, because memory is short or from a signal handler, it can be called again.
    """
    cdef Incoming self = Incoming.__new__(Incoming)
    self.out, self.pickle = out, pickle
    read_frame(prefix, size, &self.frame)
    prefix += FRAME_BYTES
    size -= FRAME_BYTES
    self.remaining = self.frame.body
    try:
        if self.frame.body + FRAME_BYTES > MAX_MESSAGE:
            check_message_size(self.frame.body + FRAME_BYTES)
        if not self.frame.is_buffer:
            self.description_size = description_size(prefix, size, self.frame.big)
        if self.description_size > min(self.frame.body, <uint64_t>size):
            raise FormatError(frame_errors.DESCRIPTION_TOO_LONG)
    except (FormatError, LimitError) as error:
        self.error, self.description_size = error, 0
    if self.error is None:
        place_data(self, prefix)
        prefix += self.description_size
        size -= self.description_size
    self.unpack_from(prefix, size)
    return self


cdef int place_data(Incoming self, const char* description) except -1:
    """Decide where the data goes. An error is kept for `result`, since the data must go somewhere."""
    try:
        choose_destination(self, description)
    except (UnsupportedTypeError, BufferOverflowError, WrongStateError) as error:
        self.error = error
        receive_as_buffer(self, description)
    except Error as error:
        if self.allocating and isinstance(error, MemoryError):
            raise
        self.error = error
        reset(self)
    self.remaining = self.frame.body - self.description_size
    return 0


cdef inline void reset(Incoming self) noexcept:
    self.clear()
    self.root = self.arrays = self.body = self.pickles = self.shared = self.description = None
    self.has_scalars = False


cdef int choose_destination(Incoming self, const char* description) except -1:
    self.error = None
    if type(self.out) is not cnp.ndarray and self.out is not None and is_buffer(self.out):
        self.out._check_room(self.frame.body)
        return receive_as_buffer(self, description)
    if self.frame.is_buffer:
        if self.out is not None:
            self.error = Mismatch(ShapeMismatchError, "arrays", "out", "a Buffer")
        return receive_as_buffer(self, description)
    return map_payload(self, description, self.frame.body, True, False)


cdef int receive_as_buffer(Incoming self, const char* description) except -1:
    reset(self)
    self.allocating = True
    self.body = arena.take(clamped(self.frame.body))
    memcpy(self.body.data, description, self.description_size)
    return self.add_memory(
        self.body, self.body.data + self.description_size, self.frame.body - self.description_size
    )


cdef int map_payload(
    Incoming self, const char* description, uint64_t available, bint exact, bint present,
    ObjectTree tree=None,
) except -1:
    """Map the data of a payload with this `description` onto `self.out`.

    `available` bytes start at `description`. With `exact`, the payload must fill all of them. With
    `present`, they are in memory already, and are checked here. `tree` saves parsing it again.
    """
    cdef ArrayNode node
    cdef list arrays = None
    cdef uint64_t end = self.description_size
    reset(self)
    if description[0] == ARRAY_CODE:
        root = node = ArrayNode.__new__(ArrayNode)
        node.header = read_array_header(description, self.description_size)
        end += node.header.nbytes
    else:
        if tree is None:
            tree = read_objects(description, self.description_size, self.frame.big)
        root, arrays = tree.root, tree.arrays or NO_ARRAYS
        for node in arrays:
            if end <= available:
                end = aligned(end) + node.header.size + node.header.nbytes
    if end > available or exact and end != available:
        raise frame_errors.wrong_size(end, available)
    if tree is not None and tree.has_names:
        if tree.pickles is not None and not self.pickle:
            raise UnsupportedTypeError(frame_errors.PICKLE_NOT_ALLOWED)
        if tree.shared is not None and not self.pickle:
            raise UnsupportedTypeError(frame_errors.SHARING_NOT_ALLOWED)
        self.pickles, self.shared = tree.pickles, tree.shared
        self.description = description[:self.description_size]
    out = None if type(self.out) is StagedOut else self.out
    self.allocating = True
    try:
        if arrays is None:
            bind_array(node, out, NULL)
        elif tree.nodes or out is not None:
            self.has_scalars = bind(root, out)
    except Mismatch as error:
        self.error = error
        bind_to_new_memory(root, self.shared)
    except NeedsStaging:
        self.out = StagedOut(given(out))
        bind_to_new_memory(root, self.shared)
    self.root, self.arrays = root, arrays
    if arrays is None:
        return self.add_layout(node.layout)
    for node in arrays:
        end = self.description_size + self.remaining
        self.add_zeros(aligned(end) - end)
        self.add_bytes(node.header_bytes)
        if present and node.nested_big is not None:
            check_nested(description + self.description_size + self.remaining, node)
        self.add_layout(node.layout)
    if present and not self.matches(description + self.description_size):
        raise FormatError(frame_errors.ARRAY_DIFFERS)
    return 0


cdef int check_nested(const char* data, ArrayNode node) except -1:
    """Find damage in a nested Buffer now. By the time that it is built, `out` has changed."""
    body = PyMemoryView_FromMemory(<char*>data, node.header.nbytes, PyBUF_READ)
    check_sections(body, node.nested_big)
    return 0


cdef Incoming assignment(Outgoing frame, object prepared):
    """Match an unread `frame` with its destination. `copy_between` on the two completes the copy."""
    cdef Part description = frame.parts[0]
    frame.skip(description.size)
    return receive(description.constant, description.size, prepared, frame.pickle)


cdef object store_staged(Incoming self, value, out):
    """Copy into `out` the parts of `value` that are not there yet. All is checked before any write."""
    cdef list writes = [], copies = []
    cdef dict destinations = {}
    cdef Incoming incoming
    for path, part, destination in matched_leaves(value, out):
        destinations[path], prepared = destination, prepare(destination)
        where = trees.path_text("out", path)
        if is_scalar(part) and type(prepared) is not StagedOut:
            try:
                part = fitting_scalar(part, prepared, NULL)
            except Mismatch as error:
                error.place = where
                raise
        if (special := staging.special_writes(part, destination, where)) is not None:
            writes += special
            continue
        try:
            frame = encode(part, AS_STORED)
        except (UnsupportedTypeError, LimitError):  # it has come as a pickle
            raise Mismatch(TypeMismatchError, summary_of(prepared), where, summary(part)) from None
        incoming = assignment(frame, prepared)
        if type(incoming.error) is Mismatch:
            incoming.error.place = where
        if incoming.error is not None:
            raise incoming.error
        copies.append((frame, incoming))
    if self.staged_copies is None:  # a call after an interrupt must not add into `out` again
        self.staged_copies = copies
    for frame, incoming in self.staged_copies:
        copy_between(frame, incoming)
        incoming.result()
    for write in writes:
        write()
    return trees.replaced(value, destinations, in_place=True)
