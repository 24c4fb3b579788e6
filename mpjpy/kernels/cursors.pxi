# The cursor, which packs or unpacks a message piece by piece, and can resume at any byte.
#
# Uses: layouts.pxi

cdef enum:
    BOUNCE_BYTES = 16384

cdef Element BYTE = plain_element(1)


cdef int grow_parts(Cursor self, Py_ssize_t capacity) except -1:
    cdef Part* larger = <Part*>PyMem_Malloc(capacity * sizeof(Part))
    if not larger:
        raise MemoryError()
    memcpy(larger, self.parts, self.count * sizeof(Part))
    if self.parts != self.few:
        PyMem_Free(self.parts)
    self.parts, self.capacity = larger, capacity
    return 0


cdef inline int append(Cursor self, Part part) except -1:
    if self.count == self.capacity:
        grow_parts(self, 4 * self.count)
    Py_INCREF(<object>part.holder)
    self.parts[self.count] = part
    self.count += 1
    self.remaining += part.size
    if not part.constant:
        self.grain = max(self.grain, (<Layout>part.holder).grain)
    return 0


cdef inline void drop_parts(Cursor self) noexcept:
    while self.count and self.parts_owner is None:
        self.count -= 1
        Py_XDECREF(self.parts[self.count].holder)
    self.count = 0


cdef inline void advance(Cursor self, uint64_t count) noexcept:
    self.remaining -= count
    self.offset += count
    while self.index < self.count and self.offset >= self.parts[self.index].size:
        self.offset -= self.parts[self.index].size
        self.index += 1


@cython.no_gc
cdef class Cursor:
    """A position in a stream of bytes that consists of several parts.

    It packs or unpacks the parts in order, in steps of any size.
    A part is a Layout or constant bytes. Unpacking drops what falls on constant bytes or lies
    past the last part.
    """

    def __cinit__(self):
        self.parts, self.capacity = self.few, FEW_PARTS

    def __dealloc__(self):
        drop_parts(self)
        if self.parts != self.few:
            PyMem_Free(self.parts)

    cdef void clear(self) noexcept:
        drop_parts(self)
        self.index = self.offset = self.remaining = self.grain = 0
        self.parts_owner = self.keeps = None

    cdef int share_parts(self, Cursor parts_owner, object keeps) except -1:
        """Give this empty cursor the parts and the position of `parts_owner`.

        Neither cursor may get more parts afterwards. `keeps` is anything else that must stay alive.
        """
        if parts_owner.count > self.capacity:
            grow_parts(self, parts_owner.count)
        memcpy(self.parts, parts_owner.parts, parts_owner.count * sizeof(Part))
        self.count, self.index, self.offset = parts_owner.count, parts_owner.index, parts_owner.offset
        self.remaining, self.grain = parts_owner.remaining, parts_owner.grain
        self.parts_owner, self.keeps = parts_owner, keeps
        return 0

    cdef int add_part(self, Part part) except -1:
        return append(self, part)

    cdef int add_constant(self, object holder, const char* data, size_t size) except -1:
        return append(self, Part(<PyObject*>holder, data, size)) if size else 0

    cdef int add_bytes(self, bytes data) except -1:
        return self.add_constant(data, PyBytes_AS_STRING(data), PyBytes_GET_SIZE(data))

    cdef int add_zeros(self, size_t count) except -1:
        """Add padding, of less than 8 bytes."""
        return self.add_constant(None, b"\0\0\0\0\0\0\0", count)

    cdef int add_layout(self, Layout layout) except -1:
        return append(self, Part(<PyObject*>layout, NULL, layout.nbytes)) if layout.nbytes else 0

    cdef int add_memory(self, object owner, char* data, size_t size) except -1:
        cdef Py_ssize_t extent = size, stride = 1
        return self.add_layout(make_layout(owner, data, 1, &extent, &stride, BYTE, -1, None))

    cdef int replace_by_copy(self, object owner, char* data) except -1:
        """Pack the rest of the stream to `data`, and continue from that copy. A failure changes nothing."""
        cdef Py_ssize_t extent = self.remaining, stride = 1
        cdef Layout copy = make_layout(owner, data, 1, &extent, &stride, BYTE, -1, None)
        self.pack_to(data, extent)
        self.clear()
        return self.add_layout(copy)

    cdef int pack_to(self, char* target, size_t count) except -1:
        cdef size_t step
        cdef Part* part
        while count:
            if self.index == self.count:
                raise IndexError("the stream has no more to pack")
            part = &self.parts[self.index]
            step = min(<uint64_t>count, part.size - self.offset)
            if part.constant:
                memcpy(target, part.constant + self.offset, step)
            else:
                (<Layout>part.holder).pack_to(target, self.offset, step, 0)
            advance(self, step)
            target += step
            count -= step
        return 0

    cdef int pack_for_other_core(self, char* target, size_t count, StoreChoice* choice) except -1:
        """Like `pack_to`, by the method of shared_writes.h. A transpose is fast only in whole tiles."""
        if self.grain or not MPJ_LONG_WRITE <= count <= self.remaining:
            return self.pack_to(target, count)
        mpj_pack_for_other_core(choice, take_bytes, <void*>self, target, count)
        return 0

    cdef int unpack_from(self, const char* source, size_t count) except -1:
        cdef size_t step
        cdef Part* part
        while count and self.index < self.count:
            part = &self.parts[self.index]
            step = min(<uint64_t>count, part.size - self.offset)
            if not part.constant:
                (<Layout>part.holder).unpack_from(source, self.offset, step, 0)
            advance(self, step)
            source += step
            count -= step
        self.remaining -= count
        return 0

    cdef void skip(self, uint64_t count) noexcept:
        advance(self, count)

    cdef char* rest(self) noexcept:
        """Return the address of the rest of the stream if it is contiguous in memory, or else NULL."""
        if self.index != self.count - 1:
            return NULL
        cdef Part* part = &self.parts[self.index]
        if part.constant or part.size - self.offset != self.remaining:
            return NULL
        cdef char* start = <char*>contiguous_bytes(part)
        return start + self.offset if start else NULL

    cdef bint matches(self, const char* source) noexcept:
        """Tell whether `source`, the whole stream, has the constant bytes where they belong."""
        cdef Part part
        for part in self.parts[:self.count]:
            if part.constant and memcmp(source, part.constant, part.size):
                return False
            source += part.size
        return True

    def pack(self, target):
        """Fill `target` with the next bytes of the stream."""
        cdef Borrowed buffer = borrow(target, True)
        if check_count(self, buffer.size):
            self.pack_to(buffer.data, buffer.size)

    def leave_out(self, uint64_t count):
        """Skip the next bytes of the stream."""
        advance(self, min(count, self.remaining))

    def unpack(self, source):
        """Take `source` as the next bytes of the stream."""
        cdef Borrowed buffer = borrow(source)
        if check_count(self, buffer.size):
            self.unpack_from(buffer.data, buffer.size)


cdef int copy_between(Cursor source, Cursor target) except -1:
    """Unpack into `target` what `source` packs. Their memory must not overlap."""
    cdef char stack_buffer[BOUNCE_BYTES]
    cdef size_t bounce_bytes = max(source.grain, target.grain, <uint64_t>BOUNCE_BYTES), step
    cdef bytearray heap_buffer = bytearray(bounce_bytes) if bounce_bytes > BOUNCE_BYTES else None
    cdef char* bounce = &stack_buffer[0] if heap_buffer is None else <char*>heap_buffer
    cdef Part* from_part
    cdef Part* to_part
    while source.index < source.count and target.index < target.count:
        from_part, to_part = &source.parts[source.index], &target.parts[target.index]
        step = min(from_part.size - source.offset, to_part.size - target.offset)
        if contiguous_bytes(from_part):
            target.unpack_from(contiguous_bytes(from_part) + source.offset, step)
            source.skip(step)
        elif not to_part.constant and contiguous_bytes(to_part):
            source.pack_to(<char*>contiguous_bytes(to_part) + target.offset, step)
            target.skip(step)
        elif to_part.constant or step == from_part.size == to_part.size and mpj_copy(
            &(<Layout>to_part.holder).c, 0, &(<Layout>from_part.holder).c, 0
        ):
            source.skip(step)
            target.skip(step)
        else:
            step = min(step, bounce_bytes)
            source.pack_to(bounce, step)
            target.unpack_from(bounce, step)
    return 0


cdef const char* take_bytes(void* stream, char* room, size_t* count) noexcept:
    cdef Cursor cursor = <Cursor>stream
    cdef Part* part = &cursor.parts[cursor.index]
    cdef const char* start = contiguous_bytes(part)
    if not start or part.size - cursor.offset < MPJ_LONG_WRITE:
        cursor.pack_to(room, count[0])
        return room
    start, count[0] = start + cursor.offset, min(<uint64_t>count[0], part.size - cursor.offset)
    advance(cursor, count[0])
    return start


cdef inline const char* contiguous_bytes(Part* part) noexcept:
    """Return the address of `part` if its bytes lie in memory just as in the stream, or else NULL."""
    return part.constant if part.constant else (<Layout>part.holder).contiguous


cdef bint check_count(Cursor cursor, uint64_t count) except -1:
    """Raise unless the stream has `count` more bytes. Return whether there is anything to copy."""
    if count > cursor.remaining:
        raise ValueError(f"{count} bytes pass the end of a stream with {cursor.remaining} left")
    return count > 0
