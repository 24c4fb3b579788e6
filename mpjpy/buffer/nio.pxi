# `NIOBuffer`: typed access to raw memory at absolute byte offsets.
#
# Each method holds the memory in a variable, since another thread or an argument's `__index__` may free
# the buffer meanwhile.
#
# Uses: arguments.pxi, positions.pxi, copying.pxi


cdef class NIOBuffer:
    """NIOBuffer(capacity, memory=None)\n--\n
    A raw buffer of `capacity` bytes with no headers, like MPJ Express's class of this name.

    It wraps the start of the writable `memory` without copying, or allocates zeros. `buf_off`
    counts bytes. Offsets, strides and indexes into arrays count elements in logical C order, and
    none may be negative. `rev_bytes=True` says that the stored bytes are in the opposite of
    `encoding`. Every argument is checked before any byte moves.
    """

    cdef readonly Borrowed _memory  # its size is the capacity; None after `free`
    cdef object view  # of `_memory`, once `get_buffer` has needed it
    cdef bint big
    cdef object __weakref__

    def __init__(self, capacity, memory=None):
        cdef size_t size = size_from(capacity, "capacity")
        cdef Borrowed given = raw_bytes(
            process_arena.take_zeroed(size) if memory is None else memory, "memory", True
        )
        if given.size < size:
            raise buffer_errors.memory_too_short(capacity, given.size)
        given.size = size
        self._memory, self.view, self.big = given, None, HOST_BIG

    @property
    def capacity(self):
        """The number of bytes."""
        return live_memory(self).size

    @property
    def encoding(self):
        """The byte order of the stored values; native at first. Setting it changes no byte."""
        return "big" if self.big else "little"

    @encoding.setter
    def encoding(self, encoding):
        live_memory(self)
        if encoding not in ("big", "little"):
            raise buffer_errors.bad_encoding(encoding)
        self.big = encoding == "big"

    def get_buffer(self):
        """Return a writable view of the bytes. It stays valid after `free`."""
        cdef Borrowed memory = live_memory(self)
        if self.view is None:
            self.view = np.frombuffer(<object>memory.view.obj, np.uint8, memory.size).data
        return memoryview(self.view)

    def set_buffer(self, memory):
        """Wrap other writable memory, whose size becomes the capacity."""
        live_memory(self)
        self._memory, self.view = raw_bytes(memory, "memory", True), None

    def copy(self, src, src_off, src_len, dst_off):
        """Copy `src_len` bytes from byte `src_off` of `src`: contiguous memory or an NIOBuffer."""
        cdef Py_ssize_t count = size_from(src_len, "src_len")
        cdef Borrowed memory = live_memory(self)
        cdef char* target = span_of(memory, dst_off, count, True)
        cdef Borrowed source = (
            live_memory(src) if isinstance(src, NIOBuffer) else raw_bytes(src, "src", False)
        )
        cdef Py_ssize_t start = saturated(src_off)
        if not 0 <= start <= <Py_ssize_t>source.size - count:
            raise buffer_errors.source_outside(source.size, src_off, src_len)
        copy_bytes(target, source.data + start, count)

    def clear(self):
        """Set every byte to zero."""
        cdef Borrowed memory = live_memory(self)
        memset(memory.data, 0, memory.size)

    def free(self):
        """Release the memory. The buffer cannot be used afterwards."""
        self._memory = self.view = None

    def put_byte(self, value, buf_off):
        """Store one byte, given as signed or unsigned."""
        cdef Borrowed memory = live_memory(self)
        cdef char* target = span_of(memory, buf_off, 1, True)
        cdef Py_ssize_t number = saturated(value)
        if not -128 <= number <= 255:
            number = checked_byte(value)
        target[0] = <char>number

    def get_byte(self, buf_off):
        """Return one byte, signed."""
        cdef Borrowed memory = live_memory(self)
        return <signed char>span_of(memory, buf_off, 1, False)[0]

    def put_int(self, value, buf_off):
        """Store a signed 32-bit integer."""
        cdef Borrowed memory = live_memory(self)
        cdef char* target = span_of(memory, buf_off, 4, True)
        cdef Py_ssize_t number = saturated(value)
        if not -INT32_MAX < number < INT32_MAX:  # on a 32-bit processor, those two may be saturated
            argument_checks.check_int(value)
        put_uint(target, number, 4, self.big)

    def get_int(self, buf_off, bint rev_bytes=False):
        """Return a signed 32-bit integer."""
        cdef Borrowed memory = live_memory(self)
        return <int32_t>get_uint(span_of(memory, buf_off, 4, False), 4, self.big != rev_bytes)

    def write(self, source, src_off, num_els, buf_off):
        """Store `num_els` consecutive elements of `source`, from `src_off` on."""
        transfer_range(self, source_array(source, "source"), src_off, num_els, buf_off, False, False)

    def read(self, dest, dst_off, num_els, buf_off, bint rev_bytes=False):
        """Load `num_els` consecutive elements of `dest`, from `dst_off` on."""
        transfer_range(self, destination_array(dest, "dest"), dst_off, num_els, buf_off, rev_bytes, True)

    def gather(self, source, num_els, offs, indexes, buf_off):
        """Store `source[indexes[offs + k]]` for each k below `num_els`, and return `num_els`."""
        array = source_array(source, "source")
        return transfer_indexed(self, array, num_els, offs, indexes, buf_off, False, False)

    def scatter(self, dest, num_els, offs, indexes, buf_off, bint rev_bytes=False):
        """Load `dest[indexes[offs + k]]` for each k below `num_els`, and return `num_els`."""
        array = destination_array(dest, "dest")
        return transfer_indexed(self, array, num_els, offs, indexes, buf_off, rev_bytes, True)

    def str_gather(self, source, src_off, rank, exts, strs, shape, buf_off):
        """Store a strided region: `rank` extents at `shape[exts:]`, strides at `shape[strs:]`."""
        array = source_array(source, "source")
        transfer_region(self, array, src_off, rank, exts, strs, shape, buf_off, False, False)

    def str_scatter(self, dest, dst_off, rank, exts, strs, shape, buf_off, bint rev_bytes=False):
        """Load a strided region, described as for `str_gather`. The last write wins."""
        array = destination_array(dest, "dest")
        transfer_region(self, array, dst_off, rank, exts, strs, shape, buf_off, rev_bytes, True)

    def __repr__(self):
        if self._memory is None:
            return "<NIOBuffer, freed>"
        return f"<NIOBuffer of {self.capacity} bytes, {self.encoding}-endian>"


cdef inline Borrowed live_memory(NIOBuffer buffer):
    if buffer._memory is None:
        raise WrongStateError(buffer_errors.NIO_FREED)
    return buffer._memory


cdef inline char* span_of(Borrowed memory, offset, int64_t nbytes, bint writing) except? NULL:
    cdef Py_ssize_t start = saturated(offset)
    if not 0 <= start <= <int64_t>memory.size - nbytes:
        raise buffer_errors.bytes_outside(memory.size, offset, nbytes, writing)
    return memory.data + start


cdef inline int transfer(
    NIOBuffer buffer, cnp.ndarray array, Positions* positions, buf_off, bint rev_bytes, bint unpack
) except -1:
    """Store the selected elements at byte `buf_off`, or load them from there."""
    dtype = <object>cnp.PyArray_DESCR(array)
    cdef Element element = wire_type(dtype).element(dtype, buffer.big != rev_bytes)
    cdef Borrowed memory = live_memory(buffer)
    cdef char* stream = span_of(memory, buf_off, bounded_product(positions.count, element.nbytes), not unpack)
    return copy_selected(positions, array, element, stream, unpack)


cdef int transfer_range(
    NIOBuffer buffer, cnp.ndarray array, offset, count, buf_off, bint rev_bytes, bint unpack
) except -1:
    cdef Positions positions
    select_range(&positions, length_of(array), offset, count)
    return transfer(buffer, array, &positions, buf_off, rev_bytes, unpack)


cdef Py_ssize_t transfer_indexed(
    NIOBuffer buffer, cnp.ndarray array, num_els, offs, indexes, buf_off, bint rev_bytes, bint unpack
) except -1:
    cdef Positions positions
    cdef Py_ssize_t count = size_from(num_els, "the number of entries of indexes")
    cdef Py_ssize_t first = start_of_entries(indexes, offs, count, "indexes")
    if not is_dense_vector(indexes):
        indexes = integers_of(indexes if count == len(indexes) else indexes[first:first + count])
        first, count = 0, len(indexes)
    select_indexed(&positions, length_of(array), <cnp.ndarray>indexes, first, count)
    transfer(buffer, array, &positions, buf_off, rev_bytes, unpack)
    return count


cdef int transfer_region(
    NIOBuffer buffer, cnp.ndarray array, offset, rank, exts, strs, shape, buf_off, bint rev_bytes, bint unpack
) except -1:
    cdef Positions positions
    cdef Py_ssize_t ndim = size_from(rank, "the number of entries of shape")
    cdef Py_ssize_t first_extent = start_of_entries(shape, exts, ndim, "shape")
    cdef Py_ssize_t first_stride = start_of_entries(shape, strs, ndim, "shape")
    select_region(&positions, length_of(array), offset, ndim, shape, first_extent, shape, first_stride)
    return transfer(buffer, array, &positions, buf_off, rev_bytes, unpack)
