# The encoder's walk, which writes the msgpack of a payload and lists its arrays.
#
# A container is read in place only while its items are simple, because no other code can run then.
# Before any other item is visited, the walk takes references to all that remain, since another thread
# or a registered class's `encode` may change the container. It is not a TreeWalk, because it writes
# each run of simple items in one loop, with no call and no reference count for an item.
#
# Uses: constants.pxi, value_kinds.pxi, key_paths.pxi, tree_walk.pxi, identities.pxi, packed_constants.pxi,
#   class_codecs.pxi, token_writing.pxi, held_items.pxi, shared_objects.pxi, picklers.pxi

cdef extern from "Python.h":
    bint PyExceptionInstance_Check(object value)

cdef enum:
    MAX_CYCLE_DEPTH = 1000  # how deep to look for a cycle, which pickle would then take
    # The weight estimates the work of encoding, to enforce the limit on repeats.
    SAMPLE_WEIGHT = 8192
    WEIGHT_BEFORE_A_CHECK = 1 << 22

cdef bytes DICT_PREFIX = extensions.name_prefix(DICT), PICKLE_PREFIX = extensions.name_prefix(PICKLE)
cdef bytes SHARED_PREFIX = extensions.name_prefix(SHARED)


cdef bint is_numpy_key(key) except -1:
    return isinstance(key, cnp.generic) and codec_of(key).name is None and (
        codec_of(key).form == NUMPY_NUMBER or not isinstance(key, np.void) and type(key) is key.dtype.type
    )


cdef bint is_map_key(key, int depth) except -1:
    """Tell whether `key` is a scalar or a tuple of such keys, as the key of a map must be."""
    if type(key) is not tuple:
        return is_built_in_scalar(key) or is_numpy_key(key)
    if depth >= MAX_DEPTH:
        return False
    for part in <tuple>key:
        if not is_built_in_scalar(part) and not is_map_key(part, depth + 1):
            return False
    return True


@cython.final
@cython.internal
@cython.no_gc
@cython.freelist(4)
cdef class PayloadWalk:
    """One pass of the encoder over a payload. Each method writes a value to `output`."""

    cdef Output output
    cdef Output held  # the items of the open containers: see held_items.pxi
    cdef int order
    cdef bint c_order
    cdef object payload
    cdef SharedObjects sharing  # None unless pickle is on
    cdef const PathStep* path
    cdef list arrays  # the (header, layout) of each array section, or None
    cdef object converted  # what stands for the last foreign value, so that it is made only once
    cdef MessagePickler pickler
    cdef object failure  # why pickle refused the last value
    cdef bint has_pickled
    cdef bint pickles_are_stale  # after a failure, the memo named objects that the receiver never gets
    cdef str too_deep  # the error's text, which is raised unless a later pass pickles the cycle
    cdef bint in_exception
    cdef Py_ssize_t stand_ins  # how many it has made: see stand_ins.py
    cdef uint64_t weight, repeated_weight  # roughly as a RepeatWalk counts
    cdef dict samples  # by id, a value for each SAMPLE_WEIGHT of work, among which repeats show
    cdef bint has_checked_repeats

    def __dealloc__(self):
        close_output(&self.output)
        close_held(&self.held)

    cdef int visit(self, value, int depth) except -1:
        return 0 if put_if_simple(&self.output, value) else self.visit_other(value, depth)

    cdef inline int visit_other(self, value, int depth) except -1:
        """Visit a value that `put_simple` has declined."""
        cdef uint64_t before = self.weight
        if self.output.stopped:
            return 0
        if self.sharing is not None and has_identity(value):
            self.visit_once(value, depth)
        else:
            self.convert(value, depth)
        if self.weight // SAMPLE_WEIGHT != before // SAMPLE_WEIGHT and not self.has_checked_repeats:
            self.sample(value, max(self.weight - before, <uint64_t>SAMPLE_WEIGHT))
        return 0

    cdef int visit_once(self, value, int depth) except -1:
        """Like `convert`, for a value that may have appeared before."""
        cdef SharedObjects sharing = self.sharing
        cdef VisitState state = sharing.seen.state_of(value)
        cdef Py_ssize_t stand_ins = self.stand_ins, start = written(&self.output)
        if state == OPEN or state == ENCODED:
            sharing.references += 1
            if sharing.references == WHOLE_WEIGHT and self.finds_wholes():
                return 0
            put_packed(&self.output, SHARED_PREFIX)
            start_list(&self.output, 1)
            return put_integer(&self.output, sharing.reference_to(value, state))
        if state == PICKLED and sharing.is_section(value):
            sharing.number_of(value)
        elif sharing.must_pickle and id(value) in sharing.must_pickle:
            return self.pickle_or_refuse(value, depth, frame_errors.CONTAINS_ITSELF)
        elif state == PICKLED or sharing.wholes and id(value) in sharing.wholes:
            if self.pickle(value, depth):
                return 0
        sharing.seen.set_state(value, OPEN)
        self.convert(value, depth)
        if self.has_pickled and sharing.seen.state_of(value) == PICKLED:
            return 0
        # A stand-in is valid only inside its exception, so a value that holds one is not shared.
        sharing.seen.set_state(value, ENCODED if self.stand_ins == stand_ins else UNSEEN)
        if not sharing.numbers or id(value) not in sharing.numbers or self.stand_ins != stand_ins:
            return 0
        sharing.awaited.pop(id(value), None)
        return insert_packed(&self.output, start, extensions.shared_prefix(sharing.numbers[id(value)]))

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
            check_repeats(self.payload, "the payload", pickling.SENDS_ONCE)
        return 0

    cdef int convert(self, value, int depth) except -1:
        if type(value) is list or type(value) is tuple:
            return self.visit_sequence(value, depth)
        if type(value) is dict:
            return self.visit_dict(value, depth)
        if type(value) is cnp.ndarray:
            return self.visit_array(value, depth)
        if type(value) is bytes and len(<bytes>value) >= LONG_BYTES:
            return self.add_bytes(BYTES_MARK, 1, value)
        if is_built_in_scalar(value):
            self.weight += len(value) if type(value) is str or type(value) is bytes else 0
            return put_built_in_scalar(&self.output, value)
        cdef ClassCodec codec = codec_of(value)
        if codec.form == NUMPY_NUMBER:
            return put_numpy_number(&self.output, value)
        if codec.name is not None and not (codec.is_namespace and has_address(value)):
            return self.visit_named(codec, value, depth)
        return 0 if self.stops_at_slow_value() else self.visit_foreign(value, depth)

    cdef inline bint stops_at_slow_value(self) noexcept:
        """Stop a limited output at a section, and at work that the full pass must not repeat."""
        self.output.stopped |= self.output.is_limited
        return self.output.stopped

    cdef inline int enter(self, int depth) except -1:
        """Count one more container, and check its depth."""
        self.weight += SECTION_WEIGHT
        return 0 if depth < MAX_DEPTH else self.note_too_deep(depth)

    cdef int note_too_deep(self, int depth) except -1:
        self.too_deep = self.too_deep or frame_errors.payload_too_deep(keys_on(self.path))
        if self.sharing is None or depth >= MAX_CYCLE_DEPTH:
            raise LimitError(self.too_deep)
        return 0

    cdef int visit_sequence(self, sequence, int depth) except -1:
        self.enter(depth)
        cdef Py_ssize_t count = PySequence_Fast_GET_SIZE(sequence), first = held_count(&self.held), at
        cdef PyObject** items = PySequence_Fast_ITEMS(sequence)
        self.weight += count
        if type(sequence) is tuple:
            start_marked(&self.output, TUPLE_MARK, count)
        else:
            start_list(&self.output, count)
        if self.output.stopped:
            return 0
        cdef Py_ssize_t done = put_leaves(&self.output, items, count, depth + 1)
        if done == count:
            return 0
        for at in range(done, count):
            hold(&self.held, items[at])
        cdef PathStep step = PathStep(self.path, NULL, done)
        self.path, at = &step, first
        while step.index < count and not self.output.stopped:
            self.visit_other(<object>held_items(&self.held)[at], depth + 1)
            done = 1 + put_simple(&self.output, held_items(&self.held) + at + 1, count - step.index - 1)
            step.index, at = step.index + done, at + done
        self.path = step.parent
        return release(&self.held, first)

    cdef int visit_dict(self, dict entries, int depth) except -1:
        self.enter(depth)
        cdef Py_ssize_t start = written(&self.output), count = len(entries), first = held_count(&self.held)
        cdef Py_ssize_t position = 0, done = 0, simple = 2, at
        cdef PyObject* entry[2]
        self.weight += 2 * count
        start_map(&self.output, count)
        while simple == 2 and not self.output.stopped and PyDict_Next(entries, &position, entry, entry + 1):
            simple = put_simple(&self.output, entry, 2)
            done += simple
        if simple == 2:
            return 0
        position = 0
        for at in range(count):
            PyDict_Next(entries, &position, entry, entry + 1)
            hold(&self.held, entry[0])
            hold(&self.held, entry[1])
        for at in range(done // 2, count):
            if not is_map_key(<object>held_items(&self.held)[first + 2 * at], depth + 1):
                self.output.at, done, depth = self.output.start + start, 0, depth + 2
                self.enter(depth)
                put_packed(&self.output, DICT_PREFIX)
                start_list(&self.output, 1)
                start_list(&self.output, 2 * count)
                break
        self.visit_entries(first, done, 2 * count, depth + 1)
        return release(&self.held, first)

    cdef int visit_entries(self, Py_ssize_t first, Py_ssize_t done, Py_ssize_t count, int depth) except -1:
        """Visit the `count` keys and values that are held from `first` on, except the first `done`."""
        cdef PathStep step = PathStep(self.path, NULL, 0)
        while done < count and not self.output.stopped:
            if done % 2:
                step.key, self.path = held_items(&self.held)[first + done - 1], &step
                self.visit_other(<object>held_items(&self.held)[first + done], depth)
                self.path = step.parent
            else:
                self.visit_key(<object>held_items(&self.held)[first + done], depth)
            done += 1 + put_simple(&self.output, held_items(&self.held) + first + done + 1, count - done - 1)
        return 0

    cdef int visit_set(self, members, int depth) except -1:
        """Visit a set's members. `c_order` sorts them, since their order differs between processes."""
        self.enter(depth)
        self.weight += len(members)
        if self.c_order:
            return self.visit_sorted(list(members), depth + 1)
        if self.output.is_limited and len(members) > PLAIN_FRAME_BYTES:
            return self.stops_at_slow_value()
        cdef Py_ssize_t at = held_count(&self.held), first = at
        if type(members) is set:
            for member in <set>members:
                hold(&self.held, <PyObject*>member)
        else:
            for member in <frozenset>members:
                hold(&self.held, <PyObject*>member)
        cdef Py_ssize_t end = held_count(&self.held)
        start_list(&self.output, end - first)
        while at < end and not self.output.stopped:
            at += put_simple(&self.output, held_items(&self.held) + at, end - at)
            if at < end:
                self.visit_key(<object>held_items(&self.held)[at], depth + 1)
                at += 1
        return release(&self.held, first)

    cdef int visit_sorted(self, list members, int depth) except -1:
        start_list(&self.output, len(members))
        cdef Py_ssize_t start = written(&self.output)
        cdef list found = [], arrays = self.arrays or []
        for member in members:
            self.arrays = None
            self.visit_key(member, depth)
            found.append((self.output.start[start:written(&self.output)], len(found), self.arrays))
            self.output.at = self.output.start + start
        if not self.has_pickled:  # pickles share a memo, so they must stay in their order
            found.sort()
        for packed, _, own_arrays in found:
            put_packed(&self.output, packed)
            arrays += own_arrays or ()
        self.arrays = arrays
        return 0

    cdef int visit_key(self, key, int depth) except -1:
        """Like `visit`, for what must arrive hashable."""
        cdef Py_ssize_t done = 0, count
        if type(key) is tuple:
            self.enter(depth)
            count = len(<tuple>key)
            start_marked(&self.output, TUPLE_MARK, count)
            while done < count:
                done += put_simple(&self.output, PySequence_Fast_ITEMS(key) + done, count - done)
                if done < count:
                    self.visit_key((<tuple>key)[done], depth + 1)
                    done += 1
            return 0
        if put_if_simple(&self.output, key):
            return 0
        if is_built_in_scalar(key):
            return put_built_in_scalar(&self.output, key)
        if codec_of(key).name is not None or is_numpy_key(key):
            return self.visit_other(key, depth)
        return self.pickle_or_refuse(key, depth, frame_errors.unsupported_key(key))

    cdef int visit_named(self, ClassCodec codec, value, int depth) except -1:
        """Visit an instance of a registered class or of a standard type."""
        if codec.form == ENUMERATION or codec.form == TIME_ZONE:
            if put_if_constant(&self.output, <PyObject*>value, depth):
                return 0
            return self.visit_constant(codec, value, depth)
        self.enter(depth)
        if codec.form == DATACLASS or codec.form == NAMEDTUPLE:
            if (state := attributes_of(codec, value)) is not None:
                put_packed(&self.output, codec.prefix)
                return self.visit_dict(state, depth + 1)
        elif codec.form >= SET:
            put_packed(&self.output, codec.prefix)
            start_list(&self.output, len(codec.part_types))
            if codec.form == SET:
                return self.visit_set(value, depth + 2)
            return self.visit_date(codec.form, value, depth + 1)
        self.visit_encoded(codec, value, depth)
        return 0

    cdef int visit_date(self, Form form, value, int depth) except -1:
        self.enter(depth)
        put_date_numbers(&self.output, form, value)
        if form == TIME:
            self.visit(dates.time_tzinfo(value), depth + 1)
            put_integer(&self.output, dates.time_fold(value))
        elif form == DATETIME:
            self.visit(dates.datetime_tzinfo(value), depth + 1)
            put_integer(&self.output, dates.datetime_fold(value))
        return 0

    cdef int visit_constant(self, ClassCodec codec, value, int depth) except -1:
        """Visit an Enum member or a time zone, and keep its msgpack if that suits any message."""
        cdef Py_ssize_t start = written(&self.output), stand_ins = self.stand_ins
        cdef Py_ssize_t references = 0 if self.sharing is None else self.sharing.references
        cdef bint had_pickled = self.has_pickled
        self.has_pickled = False
        self.enter(depth)
        if self.visit_encoded(codec, value, depth) and not (
            self.has_pickled or self.output.stopped or self.stand_ins != stand_ins
            or self.sharing is not None and self.sharing.references != references
        ) and written(&self.output) - start <= MAX_CONSTANT_BYTES and CLASS_CODECS.get(codec.cls) is codec:
            keep_constant(value, self.output.start[start:written(&self.output)])
        self.has_pickled |= had_pickled
        return 0

    cdef bint visit_encoded(self, ClassCodec codec, value, int depth) except -1:
        """Visit what the class's `encode` returns. Return False if that has refused the value."""
        cdef bint was_in_exception = self.in_exception, is_exception = PyExceptionInstance_Check(value)
        if (codec.form == FUNCTIONS or is_exception) and self.stops_at_slow_value():
            return False
        try:
            encoded = self.encoded(codec, value)
        except UnsupportedTypeError as error:
            self.pickle_or_refuse(value, depth, error)
            return False
        if is_exception and (codec.is_standard or codec.is_derived):
            self.in_exception = True
        if codec.is_standard:
            self.visit_parts(codec.prefix, encoded, depth)
        else:
            put_packed(&self.output, codec.prefix)
            self.visit(encoded, depth + 1)
        self.in_exception = was_in_exception
        return True

    cdef object encoded(self, ClassCodec codec, value):
        """Call the class's `encode`. Its result is kept, since later passes must see the same objects."""
        if self.sharing is None or not self.sharing.earlier or codec.is_standard:
            return codec.split(value)
        known = self.sharing.encoded.get(id(value))
        if known is None:
            self.sharing.encoded[id(value)] = known = value, codec.split(value)
        return known[1]

    cdef int visit_parts(self, bytes prefix, parts, int depth) except -1:
        self.enter(depth + 1)
        put_packed(&self.output, prefix)
        start_list(&self.output, len(parts))
        for part in parts:
            self.visit(part, depth + 2)
        return 0

    cdef int visit_foreign(self, value, int depth) except -1:
        """Visit a value without a codec. If pickle does not take it, its memory is sent as an array."""
        if type(value) is INDEXED:
            array, indexes, axis = PARTS_OF(value)
            try:
                return self.add_array(array, axis, indexes)
            except UnsupportedTypeError:
                return self.visit_array(array.take(indexes, axis), depth)
        if is_buffer(value):
            memory, big = value._sections(None if self.order == AS_STORED else bool(self.order))
            self.add_bytes(BUFFER_MARK, 2, memory)
            return self.visit(bool(big), depth)
        if isinstance(value, cnp.generic):
            try:
                return put_extension(&self.output, SCALAR_EXTENSION, extensions.pack_scalar(value))
            except UnsupportedTypeError as error:
                return self.pickle_or_refuse(value, depth, error)
        if not codec_of(value).is_named_struct and self.pickle(value, depth):
            return 0
        try:
            self.converted = foreign_values.as_payload(value, path_text("payload", self.path))
        except UnsupportedTypeError as error:
            reason = error
        else:
            return self.visit(self.converted, depth)
        return self.refuse(value, depth, None, reason)

    cdef bint finds_wholes(self) except -1:
        """Look for containers to pickle whole, unless that is done. Tell whether this pass has stopped."""
        if not self.stops_at_slow_value() and self.sharing.wholes is None:
            self.output.stopped = self.sharing.find_wholes(self.payload, self.c_order)
        return self.output.stopped

    cdef bint pickle(self, value, int depth) except -1:
        """Return False unless pickle is allowed, and takes `value`."""
        cdef SharedObjects sharing = self.sharing
        self.failure = None
        if sharing is None or codec_of(value).is_handle or has_address(value):
            return False
        cdef bint is_alone = value is self.payload and self.pickler is None
        if self.stops_at_slow_value() or not is_alone and self.finds_wholes():
            return True
        if sharing.failures and id(value) in sharing.failures:
            self.failure = sharing.failures[id(value)][1]
            return False
        if self.pickler is None:
            self.pickler = start_pickler(None if is_alone else sharing)
        self.has_pickled = True
        cdef VisitState state = sharing.seen.state_of(value)
        sharing.seen.set_state(value, PICKLED)
        try:
            parts = self.pickler.parts_of(value)
        except MemoryError:
            raise
        except Exception as error:
            self.failure = f"{type(error).__name__}: {error}"
            sharing.start_records()
            sharing.failures[id(value)] = value, self.failure
            sharing.seen.set_state(value, state)
            self.pickler, self.pickles_are_stale = None, True
            return False
        sharing.needs_another_pass |= self.pickles_are_stale
        self.visit_parts(PICKLE_PREFIX, parts, depth)
        return True

    cdef int pickle_or_refuse(self, value, int depth, reason) except -1:
        if self.pickle(value, depth):
            return 0
        return self.refuse(value, depth, path_text("payload", self.path), reason)

    cdef int refuse(self, value, int depth, where, reason) except -1:
        """Raise, unless `value` is part of an exception, whose text matters more than its parts."""
        if not self.in_exception:
            raise frame_errors.cannot_send(where, reason, self.failure) from None
        self.stand_ins += 1
        cdef ClassCodec codec = codec_named(STAND_IN)
        return self.visit_parts(codec.prefix, codec.split(value), depth)

    cdef int add_bytes(self, int mark, int items, memory) except -1:
        if self.stops_at_slow_value():
            return 0
        start_marked(&self.output, mark, items)
        return self.add_array(np.frombuffer(memory, np.uint8), -1, None)

    cdef int visit_array(self, array, int depth) except -1:
        if self.stops_at_slow_value():
            return 0
        try:
            return self.add_array(array, -1, None)
        except UnsupportedTypeError as error:
            reason = error
        if array.dtype.kind == "T":
            return self.visit_named(codec_named(STRINGS), array, depth)
        return self.pickle_or_refuse(array, depth, reason)

    cdef int add_array(self, cnp.ndarray array, int axis, indexes) except -1:
        cdef ArrayHeader header = header_of(array, axis, indexes, self.order, self.c_order)
        self.arrays = self.arrays or []
        if <uint64_t>len(self.arrays) + 1 >= MAX_SECTIONS:
            check_section_count(len(self.arrays) + 2)
        self.weight += SECTION_WEIGHT
        self.arrays.append((header.to_bytes(), header.layout(array, axis, indexes)))
        return put_extension(&self.output, ARRAY_EXTENSION, header.encoded)
