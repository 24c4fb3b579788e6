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
# Uses: constants.pxi, value_kinds.pxi, identities.pxi

cdef enum:
    LONGEST_CONSTANT = 16
    LONGEST_CONSTANT_TEXT = 8192

cdef object ENUM = enum.Enum, DTYPE = np.dtype
cdef frozenset IMMUTABLE = standard.IMMUTABLE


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
    return not (
        is_scalar(value) or type(value) in IMMUTABLE
        or PyObject_TypeCheck(value, <PyTypeObject*>ENUM)
        or PyObject_TypeCheck(value, <PyTypeObject*>DTYPE)
    )


@cython.final
@cython.internal
cdef class SharedObjects:
    """The record of which objects one payload shares, kept across passes. Its dicts are keyed by id."""

    cdef IdentityTable seen  # in this pass
    cdef bint needs_another_pass
    cdef list earlier  # what earlier passes have seen, so that its ids stay valid
    cdef dict numbers  # of the shared objects
    cdef dict must_pickle  # the objects that only pickle can keep whole
    cdef dict awaited  # the arrays that a pickle refers to before the frame defines them
    cdef dict failures  # each object that pickle has refused, and why
    cdef dict encoded  # each object of a registered class, and what its `encode` gave
    cdef Py_ssize_t first_number

    def __cinit__(self):
        self.seen, self.earlier = IdentityTable.__new__(IdentityTable), []
        self.numbers, self.must_pickle, self.awaited = {}, {}, {}
        self.failures, self.encoded = {}, {}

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
        if state == ENCODED:
            return self.number_of(value)
        self.must_pickle[id(value)], self.needs_another_pass = value, True
        return -1

    cdef bint is_section(self, value) except -1:
        return type(value) is cnp.ndarray and not holds_objects(value) and (
            id(value) not in self.must_pickle
        )

    def persistent_id(self, value):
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
