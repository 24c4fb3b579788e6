# The codec's types, and the functions that other extensions may call. The .pxi files explain them.
cimport numpy as cnp
from cpython.ref cimport PyObject
from libc.stdint cimport uint64_t

from mpjpy.arena._arena cimport Block
from mpjpy.kernels._kernels cimport Cursor
from mpjpy.wire._headers cimport ArrayHeader, Frame

cdef enum:
    PLAIN_FRAME_BYTES = 2048


cdef struct PathStep:
    # The position of a walk: a list on the C stack, from the innermost key outwards. NULL is the root.
    const PathStep* parent
    PyObject* key
    Py_ssize_t index  # the key, if that is NULL


cdef enum Copying:  # when a walk copies a list or dict, to put the results of its visits there
    ON_CHANGE
    ALWAYS
    NEVER


cdef class TreeWalk:
    cdef object root
    cdef str name
    cdef Py_ssize_t items  # of the containers that it has entered
    cdef int depth
    cdef Copying copying
    cdef bint skips_scalars  # those of Python's own types, unless they have a partner
    cdef bint stopped  # set by a visit, to end the walk

    cdef object run(self, root, partner, str name)
    cdef object visit(self, value, partner, const PathStep* path)
    cdef object visit_leaf(self, leaf, const PathStep* path)
    cdef object visit_items(self, container, partner, const PathStep* path)


cdef inline bint is_container(value) noexcept:
    return isinstance(value, (list, tuple, dict))


cdef inline bint is_plain_container(value) noexcept:
    return type(value) is list or type(value) is dict or type(value) is tuple


cdef inline object last_key(const PathStep* path):
    return <object>path.key if path.key else path.index


cdef class Outgoing(Cursor):
    cdef bint has_objects  # whether its first section is of type OBJECT
    cdef bint always_eager  # set by a caller to send it as one eager message, whatever its size
    cdef bint pickle  # whether this rank may unpickle it, if it copies the frame to itself
    cdef readonly bint big

    cdef Outgoing duplicate(self)
    cdef int detach(self) except -1


cdef class Incoming(Cursor):
    cdef object out  # as `prepare` gave it
    cdef Frame frame
    cdef uint64_t description_size
    cdef Block body  # the frame's body, if that is received as a Buffer
    cdef object root  # of the parsed tree
    cdef list arrays  # the tree's ArrayNodes, or None for a single array
    cdef object error  # what `result` will raise
    cdef bint allocating  # the description has passed its checks, so a MemoryError may be retried
    cdef bint refused  # `result` has raised an error that is the message's own
    cdef bint pickle
    cdef bint has_scalars  # whether `out` has a 0-d array for a scalar, which `result` must store
    cdef list staged_copies  # the (Outgoing, Incoming) of each array that `result` copies into `out`
    # Only for a message with registered classes, pickles or shared objects:
    cdef list pickles
    cdef dict shared
    cdef bytes description

    cpdef object result(self, object route=*)
    cdef Outgoing relayed(self, bytes prefix)
    cdef bint is_direct(self) noexcept


cdef object NEEDS_FULL_DECODER


cpdef Outgoing encode(
    object payload, int order, bint c_order=*, bint checksum=*, bint pickle=*, Py_ssize_t first_number=*
)
cdef Py_ssize_t write_plain(char* target, object payload, int order, bint checksum, bint pickle) except -1
cdef Py_ssize_t write_short(char* target, object payload, int order, bint pickle) except -1
cpdef object prepare(object out)
cdef object given(object prepared)
cdef bint scatters(object prepared) except -1
cdef Incoming receive(const char* prefix, size_t size, object out, bint pickle)
cdef object decode_fast(const char* frame, size_t size, object out)
cdef object decode(const char* frame, size_t size, object out, int receiver, int sender, bint pickle=*)
cdef ArrayHeader header_in(const char* prefix, size_t size)
cdef bint fits(ArrayHeader header, object prepared) except -1
cpdef bint overlap(object payload, object out) except -1
cdef bint arrays_overlap(cnp.ndarray one, cnp.ndarray other) noexcept
cdef bint share_memory(tuple arrays) except -1
cdef Incoming assignment(Outgoing frame, object prepared)
cpdef object assign(object value, object out=*, bint pickle=*)
cpdef object deliver(object value, object out, bint pickle=*)
