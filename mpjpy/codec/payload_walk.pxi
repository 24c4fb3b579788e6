# The full encoder's walk, which rewrites a payload as a tree that msgpack takes, and lists its arrays.
#
# Each container is copied before its items are visited, since another thread or a registered
# class's `encode` may change it.
#
# Uses: constants.pxi, value_kinds.pxi, key_paths.pxi, identities.pxi, shared_objects.pxi

cdef extern from "Python.h":
    bint PyExceptionInstance_Check(object value)

cdef enum:
    LONG_BYTES = 65536  # from this length on, bytes get a section, so that msgpack does not copy them
    MAX_CYCLE_DEPTH = 1000  # how deep to look for a cycle, which pickle would then take
    MAX_REUSED_PACKER_BYTES = 1 << 20
    # The weight estimates the work of encoding, to enforce the limit of repeats.py.
    LONG_TEXT = 256  # from this length on, a text counts in the weight
    SAMPLE_WEIGHT = 8192
    WEIGHT_BEFORE_A_CHECK = 1 << 22

cdef int SECTION_WEIGHT = repeats.SECTION_WEIGHT
cdef frozenset NAMESPACES = frozenset(["mpjpy.SimpleNamespace", "mpjpy.Namespace"])
cdef object EXT_TYPE = msgpack.ExtType
cdef object TupleKey = extensions.TupleKey, ExtensionKey = extensions.ExtensionKey
cdef list idle_packers = []


cdef bytes pack(tree):
    packer = idle_packers.pop() if idle_packers else msgpack.Packer(unicode_errors="surrogatepass")
    try:
        packed = packer.pack(tree)
    except ValueError as error:
        raise frame_errors.msgpack_limit(error) from None
    if len(packed) < MAX_REUSED_PACKER_BYTES:
        idle_packers.append(packer)
    return packed


cdef inline bint is_plain(value) noexcept:
    """Tell whether msgpack takes `value` as it is."""
    cdef int overflow = 0
    if type(value) is int:
        PyLong_AsLongLongAndOverflow(value, &overflow)
        return not overflow
    return type(value) is float or type(value) is str or value is None or type(value) is bool


cdef inline bint is_small_plain(value) noexcept:
    return len(<str>value) < LONG_TEXT if type(value) is str else is_plain(value)


cdef bint is_scalar_key(key) except -1:
    return type(key) in (int, complex, bytes) or (
        isinstance(key, cnp.generic) and not isinstance(key, np.void)
        and type(key) is key.dtype.type and codec_for(type(key)) is None
    )


cdef bint all_plain(dict keys) except -1:
    for key in keys:
        if not is_plain(key):
            return False
    return True


cdef bint are_map_keys(keys, int depth) except -1:
    """Tell whether all `keys` are scalars or tuples of them, as the keys of a map must be."""
    for key in keys:
        if not is_plain(key) and not (
            depth < MAX_DEPTH and are_map_keys(key, depth + 1) if type(key) is tuple
            else is_scalar_key(key)
        ):
            return False
    return True


@cython.final
@cython.internal
@cython.freelist(4)
cdef class PayloadWalk:
    """One pass of the encoder over a payload. Each method returns the msgpack tree of a value."""

    cdef int order
    cdef bint c_order
    cdef object payload
    cdef SharedObjects sharing  # None unless pickle is on
    cdef const PathStep* path
    cdef list arrays  # the (header, layout) of each array section
    cdef object converted  # what stands for the last foreign value, so that it is made only once
    cdef object pickles, failure  # the message's Pickles, and why pickle refused the last value
    cdef bint pickles_are_stale  # a failure has made pickle drop its memo
    cdef str too_deep  # the error's text, which is raised unless a later pass pickles the cycle
    cdef bint in_exception
    cdef Py_ssize_t stand_ins  # how many it has made: see stand_ins.py
    cdef uint64_t weight, repeated_weight  # roughly as repeats.py counts
    cdef dict samples  # by id, a value for each SAMPLE_WEIGHT of work, among which repeats show
    cdef bint has_checked_repeats

    cdef object visit(self, value, int depth):
        if is_small_plain(value):
            return value
        cdef uint64_t before = self.weight
        if self.sharing is not None and has_identity(value):
            tree = self.visit_once(value, depth)
        else:
            tree = self.convert(value, depth)
        if self.weight // SAMPLE_WEIGHT != before // SAMPLE_WEIGHT and not self.has_checked_repeats:
            self.sample(value, max(self.weight - before, <uint64_t>SAMPLE_WEIGHT))
        return tree

    cdef object visit_once(self, value, int depth):
        """Like `convert`, for a value that may have appeared before."""
        cdef SharedObjects sharing = self.sharing
        cdef VisitState state = sharing.seen.state_of(value)
        cdef Py_ssize_t stand_ins = self.stand_ins
        if state == OPEN or state == ENCODED:
            return [NAME_MARK, SHARED, [sharing.reference_to(value, state)]]
        if state == PICKLED and sharing.is_section(value):
            sharing.number_of(value)
        elif sharing.must_pickle and id(value) in sharing.must_pickle:
            return self.pickled_or_refused(value, depth, frame_errors.CONTAINS_ITSELF)
        elif state == PICKLED and (tree := self.pickled(value, depth)) is not None:
            return tree
        sharing.seen.set_state(value, OPEN)
        tree = self.convert(value, depth)
        if sharing.seen.state_of(value) == PICKLED:
            return tree
        # A stand-in is valid only inside its exception, so a value that holds one is not shared.
        sharing.seen.set_state(value, ENCODED if self.stand_ins == stand_ins else UNSEEN)
        if not sharing.numbers or id(value) not in sharing.numbers or self.stand_ins != stand_ins:
            return tree
        sharing.awaited.pop(id(value), None)
        return [NAME_MARK, SHARED, [sharing.numbers[id(value)], tree]]

    cdef int sample(self, value, uint64_t weight) except -1:
        """Estimate the weight of repeated values, and check its limit once it is most of the work."""
        if self.sharing is not None and not self.stand_ins:
            return 0
        self.samples = self.samples or {}
        if id(value) in self.samples:
            self.repeated_weight += weight
        self.samples[id(value)] = value
        if self.repeated_weight > max(<uint64_t>WEIGHT_BEFORE_A_CHECK, self.weight // 4 * 3):
            self.has_checked_repeats = True
            repeats.check_repeats(self.payload, "the payload", pickling.SENDS_ONCE)
        return 0

    cdef object convert(self, value, int depth):
        if type(value) is str:
            self.weight += len(<str>value)
            return value
        if type(value) is cnp.ndarray:
            return self.visit_array(value, depth)
        if type(value) is INDEXED:
            array, indexes, axis = PARTS_OF(value)
            try:
                return self.add_array(array, axis, indexes)
            except UnsupportedTypeError:
                return self.visit_array(array.take(indexes, axis), depth)
        if type(value) is dict:
            return self.visit_dict(value, depth)
        if type(value) is list or type(value) is tuple:
            self.enter(depth)
            return self.visit_sequence(value, depth + 1)
        if type(value) is bytes and len(<bytes>value) >= LONG_BYTES:
            return self.add_bytes(Mark.BYTES, value)
        codec = codec_for(type(value))
        if codec is not None and not (codec.name in NAMESPACES and foreign_values.is_handle(value)):
            return self.visit_named(codec, value, depth)
        if is_buffer(value):
            memory, big = value._sections(None if self.order == AS_STORED else bool(self.order))
            return [*self.add_bytes(Mark.BUFFER, memory), big]
        if type(value) in (int, complex, bytes) or isinstance(value, cnp.generic):
            return self.visit_scalar(value, depth)
        return self.visit_foreign(value, depth)

    cdef int enter(self, int depth) except -1:
        """Count one more container, and check its depth."""
        self.weight += SECTION_WEIGHT
        if depth < MAX_DEPTH:
            return 0
        self.too_deep = self.too_deep or frame_errors.payload_too_deep(keys_on(self.path))
        if self.sharing is None or depth >= MAX_CYCLE_DEPTH:
            raise LimitError(self.too_deep)
        return 0

    cdef list visit_sequence(self, sequence, int depth):
        cdef Py_ssize_t first = type(sequence) is tuple, at
        cdef list items = [TUPLE_MARK, *sequence] if first else list(sequence)
        self.weight += len(items)
        for at in range(first, len(items)):
            if not is_small_plain(item := items[at]):
                items[at] = self.visit_item(at - first, item, depth)
        return items

    cdef object visit_dict(self, dict entries, int depth):
        cdef list items
        entries = entries.copy()
        self.weight += 2 * len(entries)
        if all_plain(entries):
            self.enter(depth)
            for key, item in entries.items():
                if not is_small_plain(item):
                    entries[key] = self.visit_item(key, item, depth + 1)
            return entries
        if are_map_keys(entries, depth + 1):
            self.enter(depth)
            return {
                self.visit_key(key, depth + 1): self.visit_item(key, item, depth + 1)
                for key, item in entries.items()
            }
        self.enter(depth + 2)
        items = []
        for key, item in entries.items():
            items.append(self.visit_key(key, depth + 3))
            items.append(self.visit_item(key, item, depth + 3))
        return [NAME_MARK, DICT, [items]]

    cdef list visit_set(self, list members, int depth):
        """Visit a set's members. `c_order` sorts them, since their order differs between processes."""
        cdef Py_ssize_t first = len(self.arrays), before
        cdef list found = []
        self.enter(depth)
        self.weight += len(members)
        if not self.c_order:
            return [self.visit_key(member, depth + 1) for member in members]
        for member in members:
            before = len(self.arrays)
            tree = self.visit_key(member, depth + 1)
            found.append((pack(tree), len(found), tree, self.arrays[before:]))
        if self.pickles is None:  # pickles share a memo, so they must stay in their order
            found.sort()
            self.arrays[first:] = [array for entry in found for array in entry[3]]
        return [entry[2] for entry in found]

    cdef object visit_item(self, key, value, int depth):
        cdef PathStep step = PathStep(self.path, <PyObject*>key)
        self.path = &step
        tree = self.visit(value, depth)
        self.path = step.parent
        return tree

    cdef object visit_key(self, key, int depth):
        """Like `visit`, for what must arrive hashable."""
        if is_plain(key):
            return key
        if type(key) is tuple:
            self.enter(depth)
            return TupleKey([TUPLE_MARK, *[self.visit_key(part, depth + 1) for part in key]])
        if is_scalar_key(key):
            tree = self.visit_scalar(key, depth)
            return ExtensionKey(*tree) if type(tree) is EXT_TYPE else tree
        if codec_for(type(key)) is not None:
            return self.visit(key, depth)
        return self.pickled_or_refused(key, depth, frame_errors.unsupported_key(key))

    cdef list visit_named(self, codec, value, int depth):
        """Visit an instance of a registered class or of a standard type."""
        cdef bint was_in_exception = self.in_exception
        self.enter(depth)
        try:
            encoded = self.encoded(codec, value)
        except UnsupportedTypeError as error:
            return self.pickled_or_refused(value, depth, error)
        if PyExceptionInstance_Check(value) and (codec.is_standard or codec.is_derived):
            self.in_exception = True
        if not codec.is_standard:
            tree = [NAME_MARK, codec.name, self.visit(encoded, depth + 1)]
        elif type(value) is set or type(value) is frozenset:
            tree = [NAME_MARK, codec.name, [self.visit_set(list(value), depth + 2)]]
        else:
            tree = self.visit_parts(codec.name, encoded, depth)
        self.in_exception = was_in_exception
        return tree

    cdef object encoded(self, codec, value):
        """Call the class's `encode`. Its result is kept, since later passes must see the same objects."""
        if self.sharing is None or not self.sharing.earlier or codec.is_standard:
            return codec.encode(value)
        known = self.sharing.encoded.get(id(value))
        if known is None:
            self.sharing.encoded[id(value)] = known = value, codec.encode(value)
        return known[1]

    cdef list visit_parts(self, str name, parts, int depth):
        self.enter(depth + 1)
        return [NAME_MARK, name, [self.visit(part, depth + 2) for part in parts]]

    cdef object visit_scalar(self, value, int depth):
        if type(value) is bytes:
            self.weight += len(<bytes>value)
            return value
        if type(value) is int and 0 <= value < 2**64:
            return value
        if type(value) is int:
            return extensions.pack_integer(value)
        if type(value) is complex:
            return extensions.pack_complex(value)
        try:
            return extensions.pack_scalar(value)
        except UnsupportedTypeError as error:
            return self.pickled_or_refused(value, depth, error)

    cdef object visit_foreign(self, value, int depth):
        """Pickle a value of any other class if that is allowed, or else send its memory as an array."""
        tree = None if struct_encoding.is_named(value) else self.pickled(value, depth)
        if tree is not None:
            return tree
        try:
            self.converted = foreign_values.as_payload(value, path_text("payload", self.path))
        except UnsupportedTypeError as error:
            reason = error
        else:
            return self.visit(self.converted, depth)
        return self.refuse(value, depth, None, reason)

    cdef list pickled(self, value, int depth):
        """Return None unless pickle is allowed, and takes `value`."""
        cdef SharedObjects sharing = self.sharing
        self.failure = None
        if sharing is None or foreign_values.is_handle(value):
            return None
        if id(value) in sharing.failures:
            self.failure = sharing.failures[id(value)][1]
            return None
        if self.pickles is None:
            number_of = None if value is self.payload else sharing.persistent_id
            self.pickles = pickling.Pickles(number_of)
        cdef VisitState state = sharing.seen.state_of(value)
        sharing.seen.set_state(value, PICKLED)
        try:
            parts = self.pickles.parts_of(value)
        except MemoryError:
            raise
        except Exception as error:
            self.failure = f"{type(error).__name__}: {error}"
            sharing.failures[id(value)] = value, self.failure
            sharing.seen.set_state(value, state)
            self.pickles_are_stale = True
            return None
        sharing.needs_another_pass |= self.pickles_are_stale
        return self.visit_parts(PICKLE, parts, depth)

    cdef list pickled_or_refused(self, value, int depth, reason):
        tree = self.pickled(value, depth)
        if tree is not None:
            return tree
        return self.refuse(value, depth, path_text("payload", self.path), reason)

    cdef list refuse(self, value, int depth, where, reason):
        """Raise, unless `value` is part of an exception, whose text matters more than its parts."""
        if not self.in_exception:
            raise frame_errors.cannot_send(where, reason, self.failure) from None
        self.stand_ins += 1
        return self.visit_parts(STAND_IN, BY_NAME[STAND_IN].encode(value), depth)

    cdef list add_bytes(self, mark, memory):
        return [extensions.MARKS[mark], self.add_array(np.frombuffer(memory, np.uint8), -1, None)]

    cdef object visit_array(self, array, int depth):
        try:
            return self.add_array(array, -1, None)
        except UnsupportedTypeError as error:
            reason = error
        if array.dtype.kind == "T":
            return self.visit_named(BY_NAME[STRINGS], array, depth)
        return self.pickled_or_refused(array, depth, reason)

    cdef object add_array(self, cnp.ndarray array, int axis, indexes):
        cdef ArrayHeader header = header_of(array, axis, indexes, self.order, self.c_order)
        if <uint64_t>len(self.arrays) + 1 >= MAX_SECTIONS:
            check_section_count(len(self.arrays) + 2)
        self.weight += SECTION_WEIGHT
        if header.extension is None:
            header.extension = EXT_TYPE(ARRAY_EXTENSION, header.to_bytes())
        self.arrays.append((header.encoded, header.layout(array, axis, indexes)))
        return header.extension
