# Rewrites a payload as a tree that msgpack takes, and collects its arrays.

cdef enum:
    LONG_BYTES = 65536  # from here on, bytes travel as a section and are not copied by msgpack

cdef tuple STRUCTS = structs.CANDIDATES
cdef object NAME_MARK = extensions.MARKS[extensions.Mark.REGISTERED]
cdef object STRINGS = BY_NAME["mpjpy.strings"]
cdef frozenset NAMESPACES = frozenset(["mpjpy.SimpleNamespace", "mpjpy.Namespace"])
cdef frozenset PROTOCOLS = frozenset(["__array_interface__", "__cuda_array_interface__", "__dlpack__"])
cdef str PICKLE = pickling.NAME, DICT = "mpjpy.dict"


cdef inline bint is_plain(value) noexcept:
    """Tell whether msgpack takes `value` as it is."""
    cdef int overflow = 0
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow
    return type(value) is float or type(value) is str or value is None or type(value) is bool


cdef bint is_scalar_key(key) except -1:
    return type(key) in (int, complex, bytes) or (
        isinstance(key, cnp.generic) and not isinstance(key, np.void)
        and type(key) is key.dtype.type and codec_for(type(key)) is None
    )


cdef bint suit_a_map(keys, int depth) except -1:
    """Tell whether all `keys` are scalars or tuples of them, as the keys of a map must be."""
    for key in keys:
        if not is_plain(key) and not (
            depth < MAX_DEPTH and suit_a_map(key, depth + 1) if type(key) is tuple
            else is_scalar_key(key)
        ):
            return False
    return True


cdef bint is_handle(value) except -1:
    """Tell whether it stands for memory elsewhere, so that its attributes hold an address."""
    return not PROTOCOLS.isdisjoint(getattr(value, "__dict__", ())) or any([
        base.__module__.startswith("mpjpy.") and not issubclass(base, Error)
        for base in type(value).__mro__
    ])


@cython.final
@cython.internal
@cython.freelist(4)
cdef class Walk:
    cdef int order
    cdef bint c_order, pickle
    cdef const Path* path
    cdef list arrays
    cdef object converted  # what stands for the last foreign value, so that it is made only once
    cdef object pickles, failure  # the message's Pickles, and why pickle refused the last value

    cdef object visit(self, value, int depth):
        if is_plain(value):
            return value
        if type(value) is cnp.ndarray:
            return self.any_array(value, depth)
        if type(value) is INDEXED:
            array, indexes, axis = PARTS_OF(value)
            try:
                return self.array(array, axis, indexes)
            except UnsupportedTypeError:
                return self.any_array(array.take(indexes, axis), depth)
        if type(value) is dict:
            return self.entries(value, depth)
        if type(value) is list or type(value) is tuple:
            self.enter(depth)
            return self.items(value, depth + 1)
        if type(value) is bytes and len(<bytes>value) >= LONG_BYTES:
            return self.marked(extensions.Mark.BYTES, value)
        codec = codec_for(type(value))
        if codec is not None and not (
            codec.name in NAMESPACES and is_handle(value)
        ):
            return self.named(codec, value, depth)
        if is_buffer(value):
            memory, big = value._sections(None if self.order == AS_STORED else bool(self.order))
            return [*self.marked(extensions.Mark.BUFFER, memory), big]
        if type(value) in (int, complex, bytes) or isinstance(value, cnp.generic):
            return self.scalar(value, depth)
        return self.foreign(value, depth)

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

    cdef object entries(self, dict entries, int depth):
        cdef list items
        if suit_a_map(entries, depth + 1):
            self.enter(depth)
            return {
                self.key(key, depth + 1): self.child(key, item, depth + 1)
                for key, item in entries.items()
            }
        self.enter(depth + 2)
        items = []
        for key, item in entries.items():
            items.append(self.key(key, depth + 3))
            items.append(self.child(key, item, depth + 3))
        return [NAME_MARK, DICT, [items]]

    cdef list members(self, members, int depth):
        """With `c_order`, sort them by their bytes: their own order differs between processes."""
        cdef Py_ssize_t first = len(self.arrays), before
        cdef list found = []
        self.enter(depth)
        if not self.c_order:
            return [self.key(member, depth + 1) for member in members]
        for member in members:
            before = len(self.arrays)
            tree = self.key(member, depth + 1)
            found.append((pack(tree), len(found), tree, self.arrays[before:]))
        if self.pickles is None:  # whose streams must stay in their order
            found.sort()
            self.arrays[first:] = [array for entry in found for array in entry[3]]
        return [entry[2] for entry in found]

    cdef object child(self, key, value, int depth):
        cdef Path step = Path(self.path, <PyObject*>key)
        self.path = &step
        tree = self.visit(value, depth)
        self.path = step.parent
        return tree

    cdef object key(self, key, int depth):
        """Like `visit`, for what must arrive hashable."""
        if is_plain(key):
            return key
        if type(key) is tuple:
            self.enter(depth)
            return TupleKey([TUPLE_MARK, *[self.key(part, depth + 1) for part in key]])
        if is_scalar_key(key):
            tree = self.scalar(key, depth)
            return ExtensionKey(*tree) if type(tree) is EXT_TYPE else tree
        codec = codec_for(type(key))
        if codec is not None:
            return self.named(codec, key, depth)
        return self.last_resort(key, depth, f"it has a key or member of type {type(key).__name__}")

    cdef list named(self, codec, value, int depth):
        self.enter(depth)
        try:
            encoded = codec.encode(value)
        except UnsupportedTypeError as error:
            return self.last_resort(value, depth, error)
        if not codec.is_standard:
            return [NAME_MARK, codec.name, self.visit(encoded, depth + 1)]
        if type(value) is set or type(value) is frozenset:
            return [NAME_MARK, codec.name, [self.members(value, depth + 2)]]
        return self.in_parts(codec.name, encoded, depth)

    cdef list in_parts(self, str name, parts, int depth):
        self.enter(depth + 1)
        return [NAME_MARK, name, [self.visit(part, depth + 2) for part in parts]]

    cdef object scalar(self, value, int depth):
        if type(value) is bytes or type(value) is int and 0 <= value < 2**64:
            return value
        if type(value) is int:
            return extensions.pack_integer(value)
        if type(value) is complex:
            return extensions.pack_complex(value)
        try:
            if type(value) is not value.dtype.type:
                raise UnsupportedTypeError(f"{type(value).__name__} is a subclass of a NumPy scalar")
            return extensions.pack_scalar(value)
        except UnsupportedTypeError as error:
            return self.last_resort(value, depth, error)

    cdef object foreign(self, value, int depth):
        """Send its memory as an array, which changes its type, unless pickle can keep that."""
        tree = None if structs.is_named(value) else self.pickled(value, depth)
        if tree is not None:
            return tree
        where = place("payload", self.path)
        try:
            if isinstance(value, STRUCTS):
                self.converted = structs.sendable(value, where)
            elif (selection := on_device(value, where)) is not None:
                self.converted = selection.download()
            elif isinstance(value, (int, float, complex, str, bytes, list, tuple, dict)):
                raise UnsupportedTypeError(
                    f"{where} is a {type(value).__name__}, a subclass of a built-in type; convert it"
                )
            else:
                self.converted = as_array(value, where)
        except UnsupportedTypeError as error:
            raise self.refusal(f"{error}; or") from None
        return self.visit(self.converted, depth)

    cdef list pickled(self, value, int depth):
        """Return None unless pickle is allowed, and takes `value`."""
        self.failure = None
        if not self.pickle or is_handle(value):
            return None
        self.pickles = self.pickles or pickling.Pickles()
        try:
            parts = self.pickles.parts_of(value)
        except MemoryError:
            raise
        except Exception as error:
            self.failure = f"{type(error).__name__}: {error}"
            return None
        return self.in_parts(PICKLE, parts, depth)

    cdef list last_resort(self, value, int depth, reason):
        tree = self.pickled(value, depth)
        if tree is None:
            raise self.refusal(f"{place('payload', self.path)} cannot be sent: {reason};") from None
        return tree

    cdef object refusal(self, str start):
        if self.failure is None:
            return UnsupportedTypeError(f"{start} {pickling.CURES}")
        return UnsupportedTypeError(
            f"{start} give its class to mpjpy.register, since pickle failed too ({self.failure})"
        )

    cdef list marked(self, mark, memory):
        return [extensions.MARKS[mark], self.array(np.frombuffer(memory, np.uint8), -1, None)]

    cdef object any_array(self, array, int depth):
        try:
            return self.array(array, -1, None)
        except UnsupportedTypeError as error:
            reason = error
        if array.dtype.kind == "T":
            return self.named(STRINGS, array, depth)
        return self.last_resort(array, depth, reason)

    cdef object array(self, cnp.ndarray array, int axis, indexes):
        cdef ArrayHeader header = header_of(array, axis, indexes, self.order, self.c_order)
        if <uint64_t>len(self.arrays) + 1 >= MAX_SECTIONS:
            check_section_count(len(self.arrays) + 2)
        if header.mention is None:  # the constructor of ExtType has slow checks
            header.mention = NEW_TUPLE(EXT_TYPE, (ARRAY_EXTENSION, header.to_bytes()))
        self.arrays.append((header.encoded, header.layout(array, axis, indexes)))
        return header.mention


# Keys that differ must stay apart once rewritten, as two NaNs do, so these compare by identity.
class TupleKey(list):
    __hash__ = object.__hash__
    __eq__ = object.__eq__


class ExtensionKey(ExtType):
    __hash__ = object.__hash__
    __eq__ = object.__eq__
