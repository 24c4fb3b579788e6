# Parses and checks the description of a payload, which comes before its data in a frame.
#
# The result is a tree of plain values, with a node for each value that needs more data or more work.
#
# Uses: constants.pxi, value_kinds.pxi, preparing.pxi, deferred_writes.pxi

cdef enum:
    MAX_UNSCANNED_BYTES = 1024

cdef object unpackb = msgpack.unpackb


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

    cdef object mark
    cdef list parts
    cdef object out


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
@cython.freelist(4)
cdef class ObjectTree:
    """The parsed msgpack of an OBJECT section, with lists of its nodes by kind."""

    cdef object root
    cdef list arrays, pickles, references
    cdef dict shared  # the definitions, by number
    cdef bint has_names

    cdef int parse(self, const char* source, Py_ssize_t size) except -1:
        cdef SharedNode reference
        memory = PyMemoryView_FromMemory(<char*>source, size, PyBUF_READ)
        self.arrays = []
        try:
            if size > MAX_UNSCANNED_BYTES:
                tokens.check_lengths(memory)
            self.root = unpackb(
                memory, ext_hook=self.extension, list_hook=self.sequence, strict_map_key=False,
                unicode_errors="surrogatepass",
            )
        except Error:
            raise
        except MSGPACK_ERRORS as error:
            raise frame_errors.malformed_msgpack(error) from None
        for reference in self.references or ():
            reference.definition = self.shared.get(reference.number)
            if reference.definition is None:
                raise FormatError(frame_errors.MISSING_SHARED)
        if check_tree(self.root, 0) != len(self.arrays):
            raise FormatError(frame_errors.REPEATED_KEY)
        return 0

    def sequence(self, list items):
        """msgpack calls this for each list."""
        cdef MarkedNode node
        if not items or type(items[0]) is not Mark:
            return items
        if items[0] is TUPLE:
            return tuple(items[1:])
        node = MarkedNode.__new__(MarkedNode)
        node.mark, node.parts = items[0], items[1:]
        if node.mark is REGISTERED and len(items) == 3 and type(items[1]) is str:
            self.has_names = True
            if items[1] == PICKLE:
                self.pickles = self.pickles or []
                self.pickles.append(node)
            elif items[1] == SHARED:
                return self.shared_node(items[2])
        return node

    cdef SharedNode shared_node(self, parts):
        cdef SharedNode node = SharedNode.__new__(SharedNode)
        if self.shared is None:
            self.shared, self.references = {}, []
        if type(parts) is not list or not 1 <= len(parts) <= 2 or type(parts[0]) is not int or (
            len(parts) == 2 and (parts[0] in self.shared or type(parts[1]) is SharedNode)
        ):
            raise FormatError(frame_errors.MALFORMED_SHARED)
        node.number, node.is_definition = parts[0], len(parts) == 2
        if node.is_definition:
            node.tree, self.shared[node.number] = parts[1], node
        else:
            self.references.append(node)
        return node

    def extension(self, int code, bytes data):
        """msgpack calls this for each extension."""
        if code != ARRAY_EXTENSION:
            return extensions.unpack(code, data)
        cdef ArrayNode node = ArrayNode.__new__(ArrayNode)
        node.header, node.header_bytes = read_array_header(data, len(data)), data
        if node.header.code != ARRAY_CODE or node.header.size != <size_t>len(data):
            raise FormatError(frame_errors.MALFORMED_ARRAY_HEADER)
        self.arrays.append(node)
        return node


cdef Py_ssize_t check_tree(node, int depth) except -1:
    """Refuse what no sender writes, and return the number of arrays below `node`."""
    cdef Py_ssize_t arrays = 0
    if type(node) is ArrayNode:
        return 1
    if is_scalar(node):
        return 0
    if type(node) is SharedNode:
        return check_tree((<SharedNode>node).tree, depth)
    if type(node) is MarkedNode and (<MarkedNode>node).mark is not Mark.REGISTERED:
        return check_bytes(node)
    if depth >= MAX_DEPTH:
        raise frame_errors.message_too_deep()
    if type(node) is dict:
        for key, item in (<dict>node).items():
            if type(key) is not str:
                check_key(key, depth + 1)
            arrays += check_tree(item, depth + 1)
    elif type(node) is list or type(node) is tuple:
        for item in node:
            arrays += check_tree(item, depth + 1)
    elif type(node) is MarkedNode and len((<MarkedNode>node).parts) == 2 and (
        type((<MarkedNode>node).parts[0]) is str
    ):
        arrays = check_tree((<MarkedNode>node).parts[1], depth + 1)
    else:
        raise FormatError(frame_errors.UNKNOWN_VALUE)
    return arrays


cdef int check_key(key, int depth) except -1:
    if type(key) is tuple and depth < MAX_DEPTH:
        for part in key:
            check_key(part, depth + 1)
    elif not is_scalar(key):
        raise FormatError(frame_errors.MALFORMED_KEY)
    return 0


cdef int check_bytes(MarkedNode node) except -1:
    cdef list expected = [ArrayNode] if node.mark is Mark.BYTES else [ArrayNode, bool]
    if [type(part) for part in node.parts] != expected or (
        (<ArrayNode>node.parts[0]).header.ndim != 1
        or (<ArrayNode>node.parts[0]).header.wire_type.description != b"\xa6uint:1"
    ):
        raise frame_errors.malformed_bytes(node.mark)
    if node.mark is Mark.BUFFER:
        (<ArrayNode>node.parts[0]).nested_big = node.parts[1]
    return 1


cdef uint64_t description_size(const char* section, uint64_t available, bint big) except? 0:
    """Return the size of a payload's description, from the first 24 bytes of its first section."""
    if available >= 8 and section[0] == ARRAY_CODE:
        return array_header_size(section)
    if available >= OBJECT_BYTES and section[0] == OBJECT_CODE:
        return OBJECT_BYTES + min(get_uint(section + 8, 8, big), <uint64_t>1 << 62)
    raise FormatError(frame_errors.NO_FIRST_SECTION)


cdef ObjectTree read_objects(const char* description, uint64_t size, bint big):
    cdef ObjectTree tree = ObjectTree.__new__(ObjectTree)
    cdef uint64_t elements = get_uint(description + 4, 4, big)
    cdef uint64_t arrays = get_uint(description + 16, 8, big)
    if MAX_SECTIONS <= arrays < size:
        check_section_count(arrays + 1)
    tree.parse(description + OBJECT_BYTES, size - OBJECT_BYTES)
    if (
        description[1] != (type(tree.root) is not list) or description[2] or description[3]
        or elements != <uint64_t>(1 if description[1] else len(tree.root))
        or arrays != <uint64_t>len(tree.arrays)
    ):
        raise FormatError(frame_errors.WRONG_OBJECT_HEADER)
    return tree
