from mpjpy.comm._transport cimport Mode, Transfer
from mpjpy.kernels._cursor cimport Cursor


cdef Transfer posted(list requests, object memory)
cdef Transfer send_chunks(
    object comm, int peer, int tag, set busy_tags, Cursor body, Mode mode, bint direct
)
cdef Transfer receive_chunks(object comm, int peer, int tag, size_t chunk, Cursor body)
