# What the compiled loops know about a class: how registry.py sends it, and its usual parts.
#
# The functions of a registered class define its encoding. For sets, dates, dataclasses, namedtuples
# and Enums, a call of those for each instance would be several times slower than pickle. So the usual
# instance is taken apart and made here, and the functions serve all others and word the errors.
#
# Uses: constants.pxi, packed_constants.pxi

cdef extern from "Python.h":
    object PyObject_GenericGetDict(object instance, void* unused)
    object PyFrozenSet_New(PyObject* members)

cdef enum Form:
    UNREGISTERED
    NUMPY_NUMBER  # which is not registered either
    FUNCTIONS  # nothing is known but `encode` and `decode`
    STANDARD  # a row of standard.py that has no form of its own
    TIME_ZONE
    SET
    DATE
    TIME
    DATETIME
    TIMEDELTA
    DATACLASS
    NAMEDTUPLE
    ENUMERATION

cdef enum:
    MAX_CLASS_CODECS = 1024
    MAX_MEMBERS = 1024

cdef dict CLASS_CODECS = registry.COMPILED
cdef dict FORMS = {
    "mpjpy.set": SET, "mpjpy.frozenset": SET, "mpjpy.date": DATE, "mpjpy.time": TIME,
    "mpjpy.datetime": DATETIME, "mpjpy.timedelta": TIMEDELTA, "mpjpy.timezone": TIME_ZONE,
    "mpjpy.ZoneInfo": TIME_ZONE, "dataclass": DATACLASS, "namedtuple": NAMEDTUPLE, "enum": ENUMERATION,
}
cdef frozenset NUMPY_NUMBERS = frozenset([np.dtype(code).type for code in "?bBhHiIlLqQefdFD"])
cdef object NOT_MADE = object(), new_object = object.__new__, new_tuple = tuple.__new__


@cython.final
@cython.internal
cdef class ClassCodec:
    """A registry.Codec and a classes.Fields as C fields, or the fact that a class has no codec."""

    cdef Form form
    cdef object cls, split, join  # the last two are its `encode` and `decode`
    cdef str name
    cdef bytes prefix  # the msgpack that comes before an instance's encoded value
    cdef bint is_standard, is_derived, is_immutable, is_namespace
    cdef bint is_handle, is_named_struct
    cdef object make  # for a standard type, with the types of its arguments
    cdef tuple part_types
    cdef tuple names
    cdef dict slots, members
    cdef bint has_dict


cdef ClassCodec last_codec = None


cdef ClassCodec compiled(key, cls, codec):
    global last_codec
    cdef ClassCodec self = ClassCodec.__new__(ClassCodec)
    self.cls = cls
    if codec is None:
        self.form = NUMPY_NUMBER if cls in NUMPY_NUMBERS else UNREGISTERED
        self.is_handle = foreign_values.is_handle_class(cls)
        self.is_named_struct = struct_encoding.is_named(cls)
    else:
        self.name, self.split, self.join = str.__str__(codec.name), codec.encode, codec.decode
        self.is_standard, self.is_derived = codec.is_standard, codec.is_derived
        self.prefix, self.form = extensions.name_prefix(self.name), FUNCTIONS
        self.is_namespace = self.name in ("mpjpy.SimpleNamespace", "mpjpy.Namespace")
        if self.is_standard:
            row = standard.TABLE[self.name]
            self.form, self.make = FORMS.get(self.name, STANDARD), row.make
            self.part_types = tuple(row.parts.values())
        elif codec.fields is not None and cls is codec.cls:
            form, self.names, self.slots, self.members, self.has_dict = codec.fields
            self.form = FORMS[form]
    self.is_immutable = cls is not None and (
        cls in standard.IMMUTABLE or issubclass(cls, (enum.Enum, np.dtype, np.generic))
    )
    if len(CLASS_CODECS) >= MAX_CLASS_CODECS:
        CLASS_CODECS.clear()
    if not CLASS_CODECS:  # a class may have been registered in another way
        forget_constants()
    CLASS_CODECS[key], last_codec = self, None
    return self


cdef inline ClassCodec codec_of(value):
    # A payload mostly has many instances of one class. Registering a class empties the dict.
    if last_codec is not None and last_codec.cls is type(value) and CLASS_CODECS:
        return last_codec
    return codec_of_class(type(value))


cdef ClassCodec codec_of_class(cls):
    global last_codec
    found = CLASS_CODECS.get(cls)
    last_codec = compiled(cls, cls, codec_for(cls)) if found is None else found
    return last_codec


cdef ClassCodec codec_named(str name):
    """Return None if the name is not registered."""
    found = CLASS_CODECS.get(name)
    if found is None and (codec := BY_NAME.get(name)) is not None:
        return compiled(name, codec.cls, codec)
    return found


cdef dict attributes_of(ClassCodec codec, value):
    """Return what `encode` would for a dataclass or a namedtuple, perhaps without a copy, or None."""
    found = PyObject_GenericGetDict(value, NULL) if codec.has_dict else None
    if found is not None and type(found) is not dict:
        return None
    cdef dict own = found, state
    cdef Py_ssize_t i
    if own and "__orig_class__" in own:
        return None
    if codec.form == DATACLASS and own is not None and not codec.slots:
        return own
    state = {}
    if codec.form == NAMEDTUPLE:
        if PyTuple_GET_SIZE(value) != len(codec.names):
            return None
        for i in range(len(codec.names)):
            state[codec.names[i]] = <object>PyTuple_GET_ITEM(value, i)
    if own:
        state.update(own)
    for name in codec.slots:
        if (item := getattr(value, name, NOT_MADE)) is not NOT_MADE:
            state[name] = item
    return state


cdef object made(ClassCodec codec, state):
    """Return what `decode` would for a usual `state`, or else NOT_MADE. It runs no Python code."""
    if codec.form == ENUMERATION:
        return codec.members.get(state, NOT_MADE) if type(state) is str or type(state) is int else NOT_MADE
    if codec.form == DATACLASS or codec.form == NAMEDTUPLE:
        if type(state) is not dict:
            return NOT_MADE
        return made_dataclass(codec, state) if codec.form == DATACLASS else made_namedtuple(codec, state)
    if codec.form <= SET or type(state) is not list or len(<list>state) != len(codec.part_types):
        return NOT_MADE
    try:
        return made_date(codec.form, state)
    except (TypeError, ValueError, OverflowError):
        return NOT_MADE


cdef object made_set(ClassCodec codec, members):
    """Like `made`, for members whose hashes run no Python code."""
    if type(members) is not list:
        return NOT_MADE
    value = set() if codec.cls is set else PyFrozenSet_New(NULL)
    try:
        for member in <list>members:
            PySet_Add(value, member)
    except TypeError:
        return NOT_MADE
    return value if len(value) == len(<list>members) else NOT_MADE


cdef object made_date(Form form, list parts):
    cdef int n[9]
    cdef int overflow
    cdef long long number
    cdef Py_ssize_t i, zone = len(parts) - 2 if form == TIME or form == DATETIME else -1
    for i in range(len(parts)):
        if i != zone:
            if type(<object>PyList_GET_ITEM(parts, i)) is not int:
                return NOT_MADE
            number = PyLong_AsLongLongAndOverflow(<object>PyList_GET_ITEM(parts, i), &overflow)
            if overflow or not -(1 << 30) < number < 1 << 30:
                return NOT_MADE
            n[i] = number
    if form == DATETIME:
        return dates.datetime_new(n[0], n[1], n[2], n[3], n[4], n[5], n[6], parts[7], n[8])
    if form == TIME:
        return dates.time_new(n[0], n[1], n[2], n[3], parts[4], n[5])
    return dates.date_new(n[0], n[1], n[2]) if form == DATE else dates.timedelta_new(n[0], n[1], n[2])


cdef object made_dataclass(ClassCodec codec, dict state):
    for name in codec.names:
        if name not in state:
            return NOT_MADE
    value = new_object(codec.cls)
    cdef dict own = PyObject_GenericGetDict(value, NULL) if codec.has_dict else None
    for name, item in state.items():
        if codec.slots and (slot := codec.slots.get(name)) is not None:
            slot.__set__(value, item)
        elif own is None:
            return NOT_MADE
        else:
            own[codec.members.get(name, name)] = item
    return value


cdef object made_namedtuple(ClassCodec codec, dict state):
    if len(state) != len(codec.names):
        return NOT_MADE
    cdef list items = []
    for name in codec.names:
        if (item := state.get(name, NOT_MADE)) is NOT_MADE:
            return NOT_MADE
        items.append(item)
    return new_tuple(codec.cls, items)


cdef object decoded(ClassCodec codec, state):
    """Return the instance whose encoded value is `state`, or raise."""
    cdef Py_ssize_t i
    if (value := made(codec, state)) is not NOT_MADE:
        return value
    if codec.form == ENUMERATION:  # a combination of Flags
        value = codec.join(state)
        if len(codec.members) < MAX_MEMBERS:
            codec.members[state] = value
        return value
    if not codec.is_standard or type(state) is not list or len(<list>state) != len(codec.part_types):
        return codec.join(state)
    for i in range(len(codec.part_types)):
        if not isinstance((<list>state)[i], codec.part_types[i]):
            return codec.join(state)
    try:
        return codec.make(*state)
    except (Error, MemoryError):
        raise
    except standard.FAULTS as error:
        raise standard.malformed(codec.name, error) from error
