# Parses and checks the description of a payload, which comes before its data in a frame.
#
# The result is a tree of finished values, with a node for each value that needs the data of an array
# or Python code. A payload without such values is complete after this one pass.
#
# Uses: constants.pxi, value_kinds.pxi, class_codecs.pxi, preparing.pxi, deferred_writes.pxi,
#   token_reading.pxi


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(32)
cdef class ArrayNode:
    """An array in the tree, and the memory that receives it."""

    cdef ArrayHeader header
    cdef bytes header_bytes
    cdef Layout layout
    cdef object value
    cdef OutTarget target
    cdef Store store
    cdef object nested_big  # the byte order of the Buffer that this array holds, or None


@cython.final
@cython.internal
cdef class MarkedNode:
    """A value in the tree that is made from its parts once they have arrived, as its mark says."""

    cdef int mark
    cdef list parts
    cdef object out
    cdef ClassCodec codec  # for a name that is registered
    cdef bint holds_nodes


@cython.final
@cython.internal
cdef class SharedNode:
    """One occurrence of a shared object in the tree.

    The first occurrence is its definition, which has the `tree`, the `out` that receives it, and
    the `value` once that is built.
    """

    cdef object number, tree, out, value
    cdef bint is_definition
    cdef SharedNode definition  # None for the definition itself


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class ObjectTree:
    """The reader of an OBJECT section's msgpack, and its result, with lists of the nodes by kind."""

    cdef Input source
    cdef uint64_t unclaimed  # how many more items there can be, since each takes a byte
    cdef const char* shared_start  # of the value of the last shared object
    cdef Py_ssize_t nodes, instances  # how many it has made; the second are of users' classes
    cdef ClassCodec last_codec
    cdef object root
    cdef list arrays, pickles, references
    cdef dict shared  # the definitions, by number
    cdef dict zones  # by their msgpack
    cdef bint has_names  # whether there is a node with a name

    cdef int parse(self, const char* packed, Py_ssize_t size, bint is_locked) except -1:
        cdef SharedNode reference
        self.source, self.unclaimed = Input(packed, packed + size, is_locked, False), size
        pause_gc(&self.source)
        try:
            self.root = self.take(0)
        except (TypeError, ValueError) as error:  # a damaged text, or a key without a hash
            allow_python(&self.source)
            if isinstance(error, Error):
                raise
            raise FormatError(frame_errors.MALFORMED_MSGPACK) from None
        finally:
            resume_gc(&self.source)
        if self.source.at != self.source.end:
            refuse_msgpack(&self.source)
        if self.references is not None:
            for reference in self.references:
                reference.definition = self.shared.get(reference.number)
                if reference.definition is None:
                    refuse(&self.source, frame_errors.MISSING_SHARED)
        return 0

    cdef object take(self, int depth):
        cdef const char* start = self.source.at
        cdef Token token = take_token(&self.source)
        cdef unsigned char code = token.code
        cdef int unused
        if code < 0x80 or 0xcc <= code <= 0xce:
            return PyLong_FromLongLong(token.number)
        if code == 0xcb:
            return PyFloat_FromDouble(as_double(token.number))
        if is_text(code):
            return take_text(&self.source, token.number)
        if code >= 0xe0 or 0xd0 <= code <= 0xd3:
            unused = 56 if code >= 0xe0 else 64 - 8 * WIDTHS[code]
            return PyLong_FromLongLong(<long long>(token.number << unused) >> unused)
        if is_list(code):
            return self.take_list(start, self.claim(token.number), depth)
        if is_map(code):
            return self.take_dict(self.claim(token.number), depth)
        return self.take_extension(token.number) if is_extension(code) else other_scalar(&self.source, token)

    cdef inline Py_ssize_t claim(self, uint64_t count) except -1:
        """Check the length of a list or map, so that no memory is taken for items that cannot be there."""
        if count > self.unclaimed:
            refuse_msgpack(&self.source)
        self.unclaimed -= count
        return count

    cdef inline int enter(self, int depth) except -1:
        return 0 if depth < MAX_DEPTH else self.refuse_depth()

    cdef int refuse_depth(self) except -1:
        allow_python(&self.source)
        raise frame_errors.message_too_deep()

    cdef object take_list(self, const char* start, Py_ssize_t count, int depth):
        cdef Py_ssize_t at = 0
        cdef int mark = take_mark(&self.source) if count else -1
        if mark == NAME_MARK:
            return self.take_named(start, count - 1, depth)
        if mark > NAME_MARK:
            return self.take_bytes_or_buffer(mark, count - 1)
        self.enter(depth)
        count -= mark == TUPLE_MARK
        sequence = <object>PyTuple_New(count) if mark == TUPLE_MARK else <object>PyList_New(count)
        cdef PyObject** items = PySequence_Fast_ITEMS(sequence)
        while at < count:
            item = self.take(depth + 1)
            Py_INCREF(item)
            items[at] = <PyObject*>item
            at += 1
            if self.instances and self.last_codec is not None and self.last_codec.form == ENUMERATION and (
                type(item) is self.last_codec.cls
            ):
                at += self.take_members(self.last_codec, items + at, count - at)
        return sequence

    cdef Py_ssize_t take_members(self, ClassCodec codec, PyObject** items, Py_ssize_t count) except -1:
        """Take the next items while they are known members of one Enum. Return how many those are."""
        cdef const char* start
        cdef Py_ssize_t done
        for done in range(count):
            start, member = self.source.at, NOT_MADE
            if self.skips_prefix(codec, start):
                if is_text(next_code(&self.source)) or is_integer(next_code(&self.source)):
                    member = codec.members.get(self.take(0), NOT_MADE)
            if member is NOT_MADE:
                self.source.at = start
                return done
            Py_INCREF(member)
            items[done] = <PyObject*>member
        return count

    cdef inline bint skips_prefix(self, ClassCodec codec, const char* start) noexcept:
        """If the value at `start` is under the name of `codec`, move to its encoded value."""
        cdef Py_ssize_t size = PyBytes_GET_SIZE(codec.prefix)
        if size > self.source.end - start or memcmp(start, PyBytes_AS_STRING(codec.prefix), size):
            return False
        self.source.at = start + size
        return True

    cdef object take_dict(self, Py_ssize_t count, int depth):
        cdef dict entries = {}
        cdef Py_ssize_t nodes = self.nodes, _
        self.enter(depth)
        for _ in range(count):
            key = self.take(depth + 1)
            if type(key) is not str and not is_valid_key(key):
                refuse(&self.source, frame_errors.MALFORMED_KEY)
            PyDict_SetItem(entries, key, self.take(depth + 1))
        if len(entries) != count and self.nodes != nodes:
            refuse(&self.source, frame_errors.REPEATED_KEY)
        return entries

    cdef object take_extension(self, uint64_t size):
        cdef const char* data = take_bytes(&self.source, 1 + size) + 1
        if data[-1] != ARRAY_EXTENSION:
            return scalar_in_extension(&self.source, <signed char>data[-1], data, size)
        cdef ArrayNode node = ArrayNode.__new__(ArrayNode)
        node.header = cached_header(data, size) if size >= 8 else None
        if node.header is None:
            allow_python(&self.source)
            node.header = read_array_header(data, size)
            pause_gc(&self.source)
        if node.header.code != ARRAY_CODE or node.header.size != size:
            refuse(&self.source, frame_errors.MALFORMED_ARRAY_HEADER)
        node.header_bytes = node.header.to_bytes()
        self.arrays = self.arrays or []
        self.arrays.append(node)
        self.nodes += 1
        return node

    cdef MarkedNode marked_node(self, int mark, list parts, bint holds_nodes):
        cdef MarkedNode node = MarkedNode.__new__(MarkedNode)
        node.mark, node.parts, node.holds_nodes = mark, parts, holds_nodes
        self.nodes += 1
        return node

    cdef object take_bytes_or_buffer(self, int mark, Py_ssize_t count):
        cdef bint is_buffer = mark == BUFFER_MARK
        cdef ArrayNode data = None
        if count == 1 + is_buffer and is_extension(next_code(&self.source)):
            found = self.take(0)
            data = found if type(found) is ArrayNode else None
        if data is None or data.header.ndim != 1 or data.header.wire_type.description != b"\xa6uint:1" or (
            is_buffer and next_code(&self.source) not in (0xc2, 0xc3)
        ):
            refuse(&self.source, frame_errors.MALFORMED_BUFFER if is_buffer else frame_errors.MALFORMED_BYTES)
        if not is_buffer:
            return self.marked_node(mark, [data], True)
        data.nested_big = self.take(0)
        return self.marked_node(mark, [data, data.nested_big], True)

    cdef object take_named(self, const char* start, Py_ssize_t count, int depth):
        """Take a value under a name. It is finished now if it needs no array and no Python code."""
        cdef ClassCodec codec = self.last_codec
        if codec is not None and self.skips_prefix(codec, start):
            name = codec.name
        else:
            if count != 2 or not is_text(next_code(&self.source)):
                refuse(&self.source, frame_errors.UNKNOWN_VALUE)
            name = self.take(0)
            codec = CLASS_CODECS.get(name)
            if codec is None and name == SHARED:
                return self.take_shared(start, depth)
            if codec is None and name in BY_NAME:
                allow_python(&self.source)
                codec = codec_named(name)
                pause_gc(&self.source)
            self.last_codec = codec
        self.enter(depth)
        cdef Py_ssize_t nodes = self.nodes, instances = self.instances
        if codec is not None and codec.form == SET and next_code(&self.source) == 0x91:
            self.source.at += 1  # the list of parts, which has only the members
            self.enter(depth + 1)
            members = self.take(depth + 2)
            if self.nodes == nodes and self.instances == instances and (
                (value := made_set(codec, members)) is not NOT_MADE
            ):
                return value
            return self.named_node(codec, name, [members], self.nodes != nodes)
        state = self.take(depth + 1)
        if codec is not None and self.nodes == nodes and codec.form != SET:
            value = made(codec, state)
            if value is NOT_MADE and codec.form == TIME_ZONE and not self.source.is_locked:
                value = self.time_zone(start[:self.source.at - start], codec, state)
            if value is not NOT_MADE:
                self.instances += not codec.is_standard
                return value
        return self.named_node(codec, name, state, self.nodes != nodes)

    cdef object time_zone(self, bytes packed, ClassCodec codec, state):
        """Make each time zone once, and now, so that the dates around it need no nodes."""
        self.zones = self.zones or {}
        if packed not in self.zones:
            allow_python(&self.source)
            try:
                self.zones[packed] = codec.join(state)
            except (FormatError, UnsupportedTypeError):  # which is raised again when the node is built
                self.zones[packed] = NOT_MADE
            pause_gc(&self.source)
        return self.zones[packed]

    cdef object named_node(self, ClassCodec codec, name, state, bint holds_nodes):
        cdef MarkedNode node = self.marked_node(NAME_MARK, [name, state], holds_nodes)
        node.codec, self.has_names = codec, True
        if codec is None and name == PICKLE:
            self.pickles = self.pickles or []
            self.pickles.append(node)
        return node

    cdef object take_shared(self, const char* start, int depth):
        cdef SharedNode node = SharedNode.__new__(SharedNode)
        cdef Token parts = take_token(&self.source)
        cdef uint64_t count = parts.number if is_list(parts.code) else 0
        # It adds no level, so one that is directly inside another would escape the limit on depth.
        if not 1 <= count <= 2 or not is_integer(next_code(&self.source)) or start == self.shared_start:
            refuse(&self.source, frame_errors.MALFORMED_SHARED)
        if self.shared is None:
            self.shared, self.references = {}, []
        node.number, node.is_definition = self.take(depth), count == 2
        self.nodes, self.has_names = self.nodes + 1, True
        if not node.is_definition:
            self.references.append(node)
        elif self.shared.setdefault(node.number, node) is node:
            self.shared_start = self.source.at
            node.tree = self.take(depth)
        else:
            refuse(&self.source, frame_errors.MALFORMED_SHARED)
        return node


cdef bint is_valid_key(key) except -1:
    if type(key) is not tuple:
        return is_scalar(key)
    for part in <tuple>key:
        if not is_built_in_scalar(part) and not is_valid_key(part):
            return False
    return True


cdef uint64_t description_size(const char* section, uint64_t available, bint big) except? 0:
    """Return the size of a payload's description, from the first 24 bytes of its first section."""
    if available >= 8 and section[0] == ARRAY_CODE:
        return array_header_size(section)
    if available >= OBJECT_BYTES and section[0] == OBJECT_CODE:
        return OBJECT_BYTES + min(get_uint(section + 8, 8, big), <uint64_t>1 << 62)
    raise FormatError(frame_errors.NO_FIRST_SECTION)


cdef ObjectTree read_objects(const char* description, uint64_t size, bint big, bint is_locked=False):
    cdef ObjectTree tree = ObjectTree.__new__(ObjectTree)
    cdef uint64_t elements = get_uint(description + 4, 4, big)
    cdef uint64_t arrays = get_uint(description + 16, 8, big)
    if MAX_SECTIONS <= arrays < size:
        check_section_count(arrays + 1)
    tree.parse(description + OBJECT_BYTES, size - OBJECT_BYTES, is_locked)
    if (
        description[1] != (type(tree.root) is not list) or description[2] or description[3]
        or elements != <uint64_t>(1 if description[1] else len(tree.root))
        or arrays != <uint64_t>(0 if tree.arrays is None else len(tree.arrays))
    ):
        refuse(&tree.source, frame_errors.WRONG_OBJECT_HEADER)
    return tree
