# Python objects and settings that every message needs, as C variables, which need no lookup.
#
# Uses: no other file

cdef Arena arena = message_arena
cdef object INDEXED = Indexed, PARTS_OF = parts_of, BUFFER = SectionHolder
cdef dict BY_NAME = registry.BY_NAME

cdef uint64_t MAX_MESSAGE = settings.MAX_MESSAGE, MAX_SECTIONS = settings.MAX_SECTIONS
cdef int MAX_DEPTH = settings.MAX_DEPTH

cdef object int_from_bytes = int.from_bytes, int_to_bytes = int.to_bytes, bit_length = int.bit_length

cdef enum:
    LONG_BYTES = 65536  # from this length on, bytes get a section, so that the msgpack has no copy

cdef enum:  # extensions.Code
    ARRAY_EXTENSION = 1
    SCALAR_EXTENSION = 2
    INTEGER_EXTENSION = 3
    COMPLEX_EXTENSION = 4
    MARK_EXTENSION = 5

cdef enum:  # extensions.Mark
    TUPLE_MARK = 0
    NAME_MARK = 1
    BYTES_MARK = 2
    BUFFER_MARK = 3

# Names that follow NAME_MARK, and that the compiled code treats specially.
cdef str PICKLE = pickling.NAME, SHARED = extensions.SHARED, STRUCT = struct_encoding.NAME
cdef str DICT = "mpjpy.dict", STRINGS = "mpjpy.strings", STAND_IN = "mpjpy.StandIn"
cdef str WHOLE = "mpjpy.whole", CHECKPOINT = "mpjpy.checkpoint"


cdef inline bint is_extension(unsigned char code) noexcept:
    """Tell whether a token of msgpack that starts with `code` is an extension."""
    return 0xd4 <= code <= 0xd8 or 0xc7 <= code <= 0xc9


cdef inline uint32_t spread(uint64_t word) noexcept:
    """Return 16 bits that depend on all of `word`, as an index into a cache."""
    return word * 0x9E3779B97F4A7C15ULL >> 48


cdef inline void invert(char* target, const char* data, Py_ssize_t size) noexcept:
    """Turn the bytes of an integer n into those of ~n, which has the other sign."""
    cdef Py_ssize_t at
    for at in range(size):
        target[at] = ~data[at]


cdef inline bint pickle_flag(flag) except -1:
    return flag is True or flag is not False and pickling.checked_pickle_flag(flag)
