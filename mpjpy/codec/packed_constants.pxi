# The msgpack of the Enum members and time zones that have been sent, by the address of each.
#
# Payloads repeat those, and encoding one calls Python. Like a short text, one that is found here
# does not count towards the limit on repeats.
#
# Uses: constants.pxi

cdef enum:
    CONSTANT_SLOTS = 8192  # at most half are used
    MAX_CONSTANT_BYTES = 1024


cdef struct PackedConstant:
    PyObject* value
    PyObject* packed

cdef PackedConstant packed_constants[CONSTANT_SLOTS]
cdef list kept_constants = []  # which owns the references of the table


cdef inline PackedConstant* constant_slot(PyObject* value) noexcept:
    cdef size_t at = spread(<size_t>value) % CONSTANT_SLOTS
    while packed_constants[at].value and packed_constants[at].value != value:
        at = (at + 1) % CONSTANT_SLOTS
    return &packed_constants[at]


cdef int keep_constant(value, bytes packed) except -1:
    if len(kept_constants) >= CONSTANT_SLOTS:
        forget_constants()
    kept_constants.append(value)
    kept_constants.append(packed)
    constant_slot(<PyObject*>value)[0] = PackedConstant(<PyObject*>value, <PyObject*>packed)
    return 0


cdef int forget_constants() except -1:
    if kept_constants:
        memset(packed_constants, 0, sizeof(packed_constants))
        kept_constants.clear()
    return 0
