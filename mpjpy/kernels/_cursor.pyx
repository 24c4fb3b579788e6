"""A position in a stream of bytes that is spread over several layouts."""

cimport cython
from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_GET_SIZE
from libc.stdint cimport uint64_t
from libc.string cimport memcmp, memcpy

from mpjpy.kernels._layout cimport Element, Layout, can_export, export, flush, make_layout

cdef enum:
    BOUNCE_BYTES = 8192

cdef Element BYTE = Element([(0, 1, 1)])


cdef inline uint64_t size_of(part) noexcept:
    return PyBytes_GET_SIZE(part) if type(part) is bytes else (<Layout>part).nbytes


@cython.freelist(16)
cdef class Cursor:
    """Packs or unpacks its parts in order, in steps of any size.

    A part is a Layout or constant bytes. Unpacking drops what falls on constant bytes or lies
    past the last part.
    """

    def __cinit__(self):
        self.parts = []

    cdef int add_bytes(self, bytes data) except -1:
        self.parts.append(data)
        self.remaining += len(data)
        return 0

    cdef int add_layout(self, Layout layout) except -1:
        if layout.nbytes:
            self.parts.append(layout)
            self.remaining += layout.nbytes
            self.grain = max(self.grain, layout.grain)
        return 0

    cdef int add_memory(self, object owner, char* data, size_t size) except -1:
        cdef Py_ssize_t extent = size, stride = 1
        return self.add_layout(make_layout(owner, data, 1, &extent, &stride, BYTE, -1, None))

    cdef int pack_to(self, char* target, size_t count) except -1:
        cdef size_t step
        while count:
            part = self.parts[self.index]
            step = min(<uint64_t>count, size_of(part) - self.offset)
            if type(part) is bytes:
                memcpy(target, PyBytes_AS_STRING(part) + self.offset, step)
            else:
                (<Layout>part).pack_to(target, self.offset, step)
            self.skip(step)
            target += step
            count -= step
        return 0

    cdef int export_to(self, char* target, size_t count) except -1:
        """Like `pack_to`, for a reader on a core that shares no cache with this one."""
        cdef char bounce[BOUNCE_BYTES]
        cdef size_t step
        if self.grain or not can_export():
            return self.pack_to(target, count)
        if self.rest():
            export(target, self.rest(), count)
            self.skip(count)
        else:
            while count:
                step = min(count, <size_t>BOUNCE_BYTES)
                self.pack_to(bounce, step)
                export(target, bounce, step)
                target += step
                count -= step
        flush()
        return 0

    cdef int unpack_from(self, const char* source, size_t count) except -1:
        cdef size_t step
        while count and self.index < len(self.parts):
            part = self.parts[self.index]
            step = min(<uint64_t>count, size_of(part) - self.offset)
            if type(part) is not bytes:
                (<Layout>part).unpack_from(source, self.offset, step)
            self.skip(step)
            source += step
            count -= step
        self.remaining -= count
        return 0

    cdef int skip(self, uint64_t count) except -1:
        cdef uint64_t size
        self.remaining -= count
        self.offset += count
        while self.index < len(self.parts):
            size = size_of(self.parts[self.index])
            if self.offset < size:
                break
            self.offset -= size
            self.index += 1
        return 0

    cdef char* rest(self) noexcept:
        """Return the address of all that remains if it is one verbatim run, or else NULL."""
        if self.index != len(self.parts) - 1:
            return NULL
        part = self.parts[self.index]
        if type(part) is bytes or size_of(part) - self.offset != self.remaining:
            return NULL
        return (<Layout>part).contiguous + self.offset if (<Layout>part).contiguous else NULL

    cdef bint matches(self, const char* source) noexcept:
        """Tell whether `source`, the whole stream, has the constant bytes where they belong."""
        for part in self.parts:
            if type(part) is bytes and memcmp(source, PyBytes_AS_STRING(part), size_of(part)):
                return False
            source += size_of(part)
        return True

    def pack(self, unsigned char[::1] target):
        """Fill `target` with the next bytes of the stream."""
        if within(self, len(target)):
            self.pack_to(<char*>&target[0], len(target))

    def take_in_place(self, size_t count):
        """Pass over `count` bytes and return a view of them, if all that remains is one run."""
        cdef char* data = self.rest()
        if not data or not within(self, count):
            return None
        self.skip(count)
        return PyMemoryView_FromMemory(data, count, PyBUF_WRITE)

    def unpack(self, const unsigned char[::1] source):
        """Take `source` as the next bytes of the stream."""
        if within(self, len(source)):
            self.unpack_from(<const char*>&source[0], len(source))


cdef bint within(Cursor cursor, uint64_t count) except -1:
    if count > cursor.remaining:
        raise ValueError(f"{count} bytes pass the end of a stream with {cursor.remaining} left")
    return count > 0
