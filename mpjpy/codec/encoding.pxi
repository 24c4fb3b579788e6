# Turns a payload into a frame that is ready to be packed. Only a device's data is copied here.

cdef enum:
    LONG_BYTES = 65536  # from here on, bytes travel as a section and are not copied by msgpack
    KEPT_PACKER_BYTES = 1 << 20

cdef object EXT_TYPE = ExtType, NEW_TUPLE = tuple.__new__
cdef tuple STRUCTS = structs.CANDIDATES
cdef int ARRAY_EXTENSION = extensions.Code.ARRAY
cdef object TUPLE_MARK = extensions.MARKS[extensions.Mark.TUPLE]
cdef list idle_packers = []


@cython.final
@cython.no_gc
cdef class Outgoing(Cursor):
    """A whole frame, less its checksum. Its first part is bytes that describe all the rest."""

    cdef Outgoing twin(self):
        """Return another cursor over the same frame, for another rank. This one must stay whole."""
        cdef Outgoing twin = Outgoing.__new__(Outgoing)
        twin.has_objects, twin.big = self.has_objects, self.big
        twin.share_parts(self, None)
        return twin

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
        put_uint(PyBytes_AS_STRING(data) + size, zlib.crc32(memoryview(data)[:size]), 4, self.big)
        return data


cpdef Outgoing encode(object payload, int order, bint c_order=False, bint checksum=False):
    """Lay out the frame of `payload` in the byte order that `wire_order` gave.

    Arrays are packed as their axes lie in memory, unless `c_order` is set.
    """
    cdef Outgoing frame = Outgoing.__new__(Outgoing)
    cdef Walk walk
    if type(payload) is cnp.ndarray:
        lay_out_array(frame, payload, -1, None, order, c_order, checksum)
    elif type(payload) is INDEXED:
        array, indexes, axis = PARTS_OF(payload)
        lay_out_array(frame, array, axis, indexes, order, c_order, checksum)
    elif lay_out_plain(frame, payload, order, checksum):
        pass
    elif type(payload) is not list and type(payload) is not dict and is_buffer(payload):
        lay_out_buffer(frame, payload, order, checksum)
    else:
        walk = Walk.__new__(Walk)
        walk.order, walk.c_order, walk.arrays = order, c_order, []
        tree = walk.visit(payload, 0)
        if type(tree) is EXT_TYPE and walk.arrays:
            return encode(walk.converted, order, c_order, checksum)
        lay_out_objects(frame, payload, pack(tree), walk, checksum)
    if frame.remaining > MAX_MESSAGE:
        check_message_size(frame.remaining)
    return frame


cdef char* add_head(Outgoing frame, Py_ssize_t size) except NULL:
    cdef bytes head = PyBytes_FromStringAndSize(NULL, size)
    frame.add_bytes(head)
    return PyBytes_AS_STRING(head)


cdef int lay_out_array(
    Outgoing frame, cnp.ndarray array, int axis, indexes, int order, bint c_order, bint checksum
) except -1:
    cdef ArrayHeader header
    try:
        header = header_of(array, axis, indexes, order, c_order)
    except UnsupportedTypeError as error:
        raise UnsupportedTypeError(f"payload cannot be sent: {error}") from None
    cdef char* head = add_head(frame, FRAME_BYTES + header.size)
    frame.big = header.big
    write_frame(head, Frame(frame.big, checksum, False, header.size + header.nbytes))
    memcpy(head + FRAME_BYTES, PyBytes_AS_STRING(header.to_bytes()), header.size)
    return frame.add_layout(header.layout(array, axis, indexes))


cdef int lay_out_buffer(Outgoing frame, buffer, int order, bint checksum) except -1:
    memory, frame.big = buffer._sections(None if order == AS_STORED else bool(order))
    cdef Borrowed body = borrow(memory)
    write_frame(add_head(frame, FRAME_BYTES), Frame(frame.big, checksum, True, body.size))
    return frame.add_memory(body, body.data, body.size)


cdef int write_objects_header(char* section, payload, size_t size, size_t arrays, bint big) except -1:
    cdef Py_ssize_t elements = len(<list>payload) if type(payload) is list else 1
    if elements > INT32_MAX:
        raise LimitError(f"a list has at most {INT32_MAX} items; send an array instead")
    memset(section, 0, 4)
    section[0], section[1] = OBJECT_CODE, type(payload) is not list
    put_uint(section + 4, elements, 4, big)
    put_uint(section + 8, size, 8, big)
    put_uint(section + 16, arrays, 8, big)
    return 0


cdef int lay_out_objects(Outgoing frame, payload, bytes packed, Walk walk, bint checksum) except -1:
    cdef char* head = add_head(frame, FRAME_BYTES + OBJECT_BYTES + len(packed))
    frame.big = HOST_BIG if walk.order == AS_STORED else walk.order
    frame.has_objects = True
    write_objects_header(head + FRAME_BYTES, payload, len(packed), len(walk.arrays), frame.big)
    memcpy(head + FRAME_BYTES + OBJECT_BYTES, PyBytes_AS_STRING(packed), len(packed))
    for header, layout in walk.arrays:
        frame.add_zeros(aligned(frame.remaining) - frame.remaining)
        frame.add_bytes(header)
        frame.add_layout(layout)
    write_frame(head, Frame(frame.big, checksum, False, frame.remaining - FRAME_BYTES))
    return 0


cdef bytes pack(tree):
    packer = idle_packers.pop() if idle_packers else Packer(unicode_errors="surrogatepass")
    try:
        packed = packer.pack(tree)
    except ValueError as error:
        raise LimitError(f"the payload passes a limit of msgpack: {error}") from None
    if len(packed) < KEPT_PACKER_BYTES:
        idle_packers.append(packer)
    return packed


cdef str place(str root, const Path* path, int most=-1):
    """Name a place inside a payload as Python would index it: payload["a"][2]."""
    cdef list steps = []
    while path:
        key = <object>path.key
        steps.insert(0, f'["{key}"]' if type(key) is str else f"[{key!r}]")
        path = path.parent
    return root + "".join(steps if most < 0 else steps[:most])


cdef inline bint is_plain(value) noexcept:
    """Tell whether msgpack takes `value` as it is."""
    cdef int overflow = 0
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow
    return type(value) is float or type(value) is str or value is None or type(value) is bool


@cython.final
@cython.internal
@cython.freelist(4)
cdef class Walk:
    """Rewrites a payload as a tree that msgpack takes, and collects its arrays."""

    cdef int order
    cdef bint c_order
    cdef const Path* path
    cdef list arrays
    cdef object converted  # what stands for the last foreign value, so that it is made only once

    cdef object visit(self, value, int depth):
        if is_plain(value):
            return value
        if type(value) is cnp.ndarray:
            return self.array(value, -1, None)
        if type(value) is INDEXED:
            array, indexes, axis = PARTS_OF(value)
            return self.array(array, axis, indexes)
        if type(value) is dict:
            self.enter(depth)
            return {
                self.key(key, depth + 1): self.child(key, item, depth + 1)
                for key, item in (<dict>value).items()
            }
        if type(value) is list or type(value) is tuple:
            self.enter(depth)
            return self.items(value, depth + 1)
        if type(value) is bytes and len(<bytes>value) >= LONG_BYTES:
            return self.marked(extensions.Mark.BYTES, value)
        codec = BY_CLASS.get(type(value))
        if codec is not None:
            self.enter(depth)
            inner = self.visit(codec.encode(value), depth + 1)
            return [extensions.MARKS[extensions.Mark.REGISTERED], codec.name, inner]
        if is_buffer(value):
            memory, big = value._sections(None if self.order == AS_STORED else bool(self.order))
            return [*self.marked(extensions.Mark.BUFFER, memory), big]
        if type(value) in (int, complex, bytes) or isinstance(value, np.generic):
            return self.scalar(value)
        if isinstance(value, STRUCTS):
            self.converted = structs.sendable(value, place("payload", self.path))
            return self.visit(self.converted, depth)
        self.converted = self.foreign(value)
        return self.array(self.converted, -1, None)

    cdef int enter(self, int depth) except -1:
        if depth >= MAX_DEPTH:
            raise LimitError(
                f"{place('payload', self.path, 4)}... is nested more than {MAX_DEPTH} deep, or "
                "contains itself; raise MPJPY_MAX_DEPTH if that is meant"
            )
        return 0

    cdef list items(self, sequence, int depth):
        cdef list items = [TUPLE_MARK] if type(sequence) is tuple else []
        cdef Py_ssize_t index = 0
        for item in sequence:
            items.append(item if is_plain(item) else self.child(index, item, depth))
            index += 1
        return items

    cdef object child(self, key, value, int depth):
        cdef Path step = Path(self.path, <PyObject*>key)
        self.path = &step
        tree = self.visit(value, depth)
        self.path = step.parent
        return tree

    cdef object key(self, key, int depth):
        if is_plain(key):
            return key
        if type(key) is tuple:
            self.enter(depth)
            return TupleKey([TUPLE_MARK, *[self.key(part, depth + 1) for part in key]])
        if type(key) in (int, complex, bytes) or (
            isinstance(key, np.generic) and not isinstance(key, np.void)
        ):
            tree = self.scalar(key)
            return ExtensionKey(*tree) if type(tree) is EXT_TYPE else tree
        raise UnsupportedTypeError(
            f"{place('payload', self.path)} has a key of type {type(key).__name__}; "
            "keys must be scalars or tuples of them"
        )

    cdef object scalar(self, value):
        if type(value) is bytes or type(value) is int and 0 <= value < 2**64:
            return value
        if type(value) is int:
            return extensions.pack_integer(value)
        if type(value) is complex:
            return extensions.pack_complex(value)
        try:
            if type(value) is not value.dtype.type:
                raise UnsupportedTypeError(f"{type(value).__name__} needs mpjpy.register")
            return extensions.pack_scalar(value)
        except UnsupportedTypeError as error:
            raise self.refusal(error) from None

    cdef object foreign(self, value):
        where = place("payload", self.path)
        selection = on_device(value, where)
        if selection is not None:
            return selection.download()
        if not isinstance(value, (int, float, complex, str, bytes, list, tuple, dict)):
            try:
                return as_array(value, where)
            except UnsupportedTypeError as error:
                raise UnsupportedTypeError(f"{error}; or see mpjpy.register") from None
        raise UnsupportedTypeError(
            f"{where} is a {type(value).__name__}, a subclass of a built-in type; convert it, or "
            "give its class to mpjpy.register"
        )

    cdef list marked(self, mark, memory):
        return [extensions.MARKS[mark], self.array(np.frombuffer(memory, np.uint8), -1, None)]

    cdef object array(self, cnp.ndarray array, int axis, indexes):
        cdef ArrayHeader header
        try:
            header = header_of(array, axis, indexes, self.order, self.c_order)
        except UnsupportedTypeError as error:
            raise self.refusal(error) from None
        if <uint64_t>len(self.arrays) + 1 >= MAX_SECTIONS:
            check_section_count(len(self.arrays) + 2)
        if header.mention is None:  # the constructor of ExtType has slow checks
            header.mention = NEW_TUPLE(EXT_TYPE, (ARRAY_EXTENSION, header.to_bytes()))
        self.arrays.append((header.encoded, header.layout(array, axis, indexes)))
        return header.mention

    cdef object refusal(self, error):
        return UnsupportedTypeError(f"{place('payload', self.path)} cannot be sent: {error}")


# Keys that differ must stay apart once rewritten, as two NaNs do, so these compare by identity.
class TupleKey(list):
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class ExtensionKey(ExtType):
    __hash__ = object.__hash__
    __eq__ = object.__eq__
