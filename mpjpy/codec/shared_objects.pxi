# With pickle on, an object that appears several times in a payload arrives as one object.
#
# Its first occurrence in the frame has a number and the value. The others have only the number,
# also inside a pickle. So the object is encoded as it would be alone, and can be received into
# `out`. There are two exceptions: a value that contains itself is pickled, and an object other than
# an array that pickle reaches first stays in pickle's memo, where later occurrences find it.
#
# The encoder learns that an object is shared only at its second occurrence. It then makes another
# pass over the payload.
#
# A pickle for each of many small values would take several times as long as one pickle of them all.
# So a container with two such values, or with many repeats, is pickled *whole*, unless it also holds
# something that pickle would send in another way, such as an array or a registered class's instance.
#
# Uses: constants.pxi, value_kinds.pxi, tree_walk.pxi, identities.pxi, class_codecs.pxi

cdef enum:
    WHOLE_WEIGHT = 16  # where a repeat weighs 1
    PICKLE_WEIGHT = 8
    LONGEST_CONSTANT = 16
    LONGEST_CONSTANT_TEXT = 8192

cdef object DEQUE = deque
cdef tuple ADDRESS_ATTRIBUTES = foreign_values.ADDRESS_ATTRIBUTES


cdef bint has_address(value) except -1:
    """Tell whether its attributes hold an address, which would mean nothing to another rank."""
    attributes = None if isinstance(value, type) else getattr(value, "__dict__", None)
    if attributes is not None:
        for name in ADDRESS_ATTRIBUTES:
            if name in attributes:
                return True
    return False


cdef bint has_identity(value, int depth=0) except -1:
    """Return False for a small immutable value, which Python itself shares or copies at will."""
    if type(value) is list or type(value) is dict or type(value) is cnp.ndarray:
        return True
    if type(value) is str or type(value) is bytes:
        return len(value) > LONGEST_CONSTANT_TEXT
    if type(value) is slice:
        value = value.start, value.stop, value.step
    if type(value) is tuple or type(value) is frozenset:
        if depth > 1 or len(value) > LONGEST_CONSTANT:
            return True
        for item in value:
            if has_identity(item, depth + 1):
                return True
        return False
    return not (is_built_in_scalar(value) or codec_of(value).is_immutable)


cdef inline Py_ssize_t added(Py_ssize_t total, Py_ssize_t weight) noexcept:
    return -1 if total < 0 or weight < 0 else total + weight


@cython.final
@cython.internal
cdef class WeighingWalk(TreeWalk):
    """The walk that finds the `wholes`. It weighs the pickles and repeats in each container.

    `total` is that of the innermost container so far. -1 means that a part must stay out of a pickle.
    """

    cdef dict wholes
    cdef IdentityTable counted
    cdef Py_ssize_t total

    cdef object visit(self, value, partner, const PathStep* path):
        cdef Py_ssize_t weight = 0
        if path and path.key and type(<object>path.key) is not str:
            weight = self.weigh(<object>path.key)
        weight = added(weight, self.weigh(value))
        self.total = added(self.total, weight)
        return value

    cdef Py_ssize_t weigh(self, value) except -2:
        cdef ClassCodec codec
        if is_built_in_scalar(value):
            return -(type(value) is bytes and len(<bytes>value) >= LONG_BYTES)
        if is_plain_container(value):
            return self.weigh_items(value)
        codec = codec_of(value)
        if codec.name is None:
            if type(value) is cnp.ndarray or codec.is_handle or codec.is_named_struct or has_address(value):
                return -1
            return 0 if isinstance(value, cnp.generic) else PICKLE_WEIGHT
        if codec.form == TIME or codec.form == DATETIME:
            return self.weigh(value.tzinfo)
        if codec.form == SET or codec.is_standard and type(value) is DEQUE:
            return self.weigh_items(value)
        return 0 if codec.is_standard and codec.is_immutable else -1

    cdef Py_ssize_t weigh_items(self, container) except -2:
        cdef VisitState state = self.counted.state_of(container)
        cdef Py_ssize_t outer = self.total, total
        if state != UNSEEN or self.depth >= MAX_DEPTH:
            return has_identity(container) if state == OPEN else -1
        self.counted.set_state(container, OPEN)
        self.total = 0
        self.visit_items(container if is_plain_container(container) else tuple(container), None, NULL)
        total, self.total = self.total, outer
        if total < 0:
            self.counted.set_state(container, ENCODED)
        elif total >= WHOLE_WEIGHT:
            self.wholes[id(container)] = container
        return total


cdef dict wholes_in(payload):
    cdef WeighingWalk walk = WeighingWalk.__new__(WeighingWalk)
    walk.wholes, walk.counted = {}, IdentityTable.__new__(IdentityTable)
    walk.run(payload, None, None)
    return walk.wholes


@cython.final
@cython.internal
@cython.freelist(4)
cdef class SharedObjects:
    """The record of which objects one payload shares, kept across passes.

    Its dicts are keyed by id. They are None until an object is shared or pickled.
    """

    cdef IdentityTable seen  # in this pass
    cdef bint needs_another_pass
    cdef list earlier  # what earlier passes have seen, so that its ids stay valid
    cdef dict numbers  # of the shared objects
    cdef dict must_pickle  # the objects that only pickle can keep whole
    cdef dict awaited  # the arrays that a pickle refers to before the frame defines them
    cdef dict failures  # each object that pickle has refused, and why
    cdef dict encoded  # each object of a registered class, and what its `encode` gave
    cdef dict wholes  # the containers that are pickled whole, once `find_wholes` has run
    cdef Py_ssize_t first_number, references

    cdef int start_records(self) except -1:
        if self.earlier is None:
            self.earlier, self.numbers, self.must_pickle, self.awaited = [], {}, {}, {}
            self.failures, self.encoded = {}, {}
        return 0

    cdef bint find_wholes(self, payload, bint keeps_containers) except -1:
        """Fill `wholes`, and tell whether the pass must start again."""
        self.start_records()
        self.wholes = {} if keeps_containers else wholes_in(payload)
        self.needs_another_pass |= len(self.wholes) > 0
        return len(self.wholes) > 0

    cdef bint start_another_pass(self) except -1:
        """Return False if the last pass has given the right frame."""
        if not (self.needs_another_pass or self.awaited):
            return False
        if len(self.earlier) > MAX_DEPTH + 8:
            raise WrongStateError(frame_errors.KEEPS_CHANGING)
        self.earlier.append(self.seen)
        self.must_pickle.update(self.awaited)
        self.seen = IdentityTable.__new__(IdentityTable)
        self.awaited, self.needs_another_pass = {}, False
        return True

    cdef object number_of(self, value):
        if id(value) not in self.numbers:
            self.numbers[id(value)] = self.first_number + len(self.numbers)
            self.needs_another_pass = True
        return self.numbers[id(value)]

    cdef object reference_to(self, value, VisitState state):
        """Return the number of a value that has appeared outside the pickles."""
        self.start_records()
        if state == ENCODED:
            return self.number_of(value)
        self.must_pickle[id(value)], self.needs_another_pass = value, True
        return -1

    cdef bint is_section(self, value) except -1:
        return type(value) is cnp.ndarray and not holds_objects(value) and (
            id(value) not in self.must_pickle
        )

    cdef object persistent_id(self, value):
        """Pickle calls this for every object. None lets it pickle the object."""
        cdef VisitState state = self.seen.state_of(value) if has_identity(value) else PICKLED
        if state == PICKLED:
            return None
        if state != UNSEEN:
            return self.reference_to(value, state)
        if self.numbers and id(value) in self.numbers and self.is_section(value):
            self.awaited[id(value)] = value
            return self.numbers[id(value)]
        self.seen.set_state(value, PICKLED)


cdef inline SharedObjects new_sharing(Py_ssize_t first_number):
    cdef SharedObjects sharing = SharedObjects.__new__(SharedObjects)
    sharing.seen, sharing.first_number = IdentityTable.__new__(IdentityTable), first_number
    return sharing
