# Turns the codec's cursors into the executor's operands.
#
# Uses: no other file


@cython.final
@cython.no_gc
cdef class Stream:
    """The owner of the operand `c`: of its list of parts, their layouts, and its description."""

    def __dealloc__(self):
        if self.c.parts != &self.c.only:
            PyMem_Free(<void*>self.c.parts)


cdef Stream stream_of(Cursor cursor, bint with_constants):
    """Return what is left of `cursor`, which must stand at the start of a part.

    Without its constant bytes, that is only the data of its arrays.
    """
    cdef Stream stream = Stream.__new__(Stream)
    cdef Py_ssize_t count = cursor.count - cursor.index
    cdef mpj_part* parts = &stream.c.only if count < 2 else <mpj_part*>PyMem_Calloc(count, sizeof(mpj_part))
    cdef Part part
    cdef Layout layout
    cdef list layouts = []
    if not parts:
        raise MemoryError()
    stream.c.parts, stream.keeps = parts, [layouts, None, cursor]
    for part in cursor.parts[cursor.index:cursor.count]:
        if part.constant and not with_constants:
            continue
        parts[0] = mpj_part(NULL, <uintptr_t>part.constant, part.size, 0, 0, part.constant != NULL)
        if not part.constant:
            layout = <Layout>part.holder
            layouts.append(layout)
            parts.offset = <uintptr_t>layout.contiguous
            if not layout.contiguous:
                parts.layout, stream.c.grain = &layout.c, max(stream.c.grain, layout.grain)
        stream.c.size += part.size
        parts += 1
    return stream


cdef Stream dropped_stream(uint64_t size):
    """Return an operand that takes a message of that size, and keeps nothing of it."""
    cdef Stream stream = Stream.__new__(Stream)
    set_bytes(&stream.c, NULL, size)
    stream.c.only.is_constant = True
    return stream


cdef int describe(Stream stream, bytes description, bint is_kept) except -1:
    """Send `description` before the data. If it `is_kept` by the peer, a digest soon replaces it."""
    cdef uint64_t digest = 0
    cdef unsigned char byte
    stream.keeps[1] = description
    stream.c.description, stream.c.description_size = PyBytes_AS_STRING(description), len(description)
    if is_kept:
        for byte in description:
            digest = (digest ^ byte) * 0x9E3779B97F4A7C15ULL + 1
            digest ^= digest >> 29
        stream.c.digest = digest | 1
    return 0


cdef int set_types(Stream target, Stream source, bytes types) except -1:
    """Prepare two streams without constants for MPJ_ACCUMULATE. The arrays of `source` are contiguous."""
    cdef mpj_part* written = <mpj_part*>target.c.parts
    cdef mpj_part* read = <mpj_part*>source.c.parts
    cdef Py_ssize_t i
    for i in range(len(types)):
        written[i].layout, written[i].offset, written[i].type = &(<Layout>target.keeps[0][i]).c, 0, types[i]
        read[i].layout, read[i].offset = NULL, <uintptr_t>(<Layout>source.keeps[0][i]).c.base
    return 0


cdef bint make_relative(Stream stream, tuple arrays, dict origins) except -1:
    """Let a stream without constants serve any arrays like `arrays`, and keep none of them alive.

    `origins` maps the id of each array in the stream to the index of the one that it is a view of. A
    run then gives the address of array i as base i + 1. Return False if a part has no origin.
    """
    cdef mpj_part* parts = <mpj_part*>stream.c.parts
    cdef list layouts = stream.keeps[0]
    cdef Layout layout
    for layout in layouts:
        if <uintptr_t><void*>layout.owner not in origins:
            return False
    for layout in layouts:
        parts.base = <Py_ssize_t>origins[<uintptr_t><void*>layout.owner] + 1
        parts.offset -= <uintptr_t>cnp.PyArray_DATA(<cnp.ndarray>arrays[parts.base - 1])
        layout.owner = None
        parts += 1
    stream.keeps[2] = None
    return True


cdef int copy_stream(Stream target, Stream source, const uintptr_t* bases) except -1:
    mpj_copy_operand(&target.c, &source.c, bases)
    return 0
