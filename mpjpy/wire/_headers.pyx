"""Reads and writes the headers that every message has: the frame's and an array section's."""

cimport cython
cimport numpy as cnp
from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.pyport cimport PY_SSIZE_T_MAX
from libc.stdint cimport INT64_MAX, uint64_t
from libc.string cimport memcmp, memcpy, memset

from mpjpy.kernels._kernels cimport Borrowed, Element, Layout, borrow, copy_once, make_layout
from mpjpy.memory._metadata cimport has_metadata, time_units

from hashlib import blake2b

from mpjpy.errors import FormatError, TypeMismatchError, UnsupportedTypeError
from mpjpy.kernels import Element as _Element
from mpjpy.memory.meaning import check_dtype
from mpjpy.wire import dtypes, header_errors

cnp.import_array()

FRAME_HEADER_SIZE = FRAME_BYTES
OBJECT_HEADER_SIZE = OBJECT_BYTES
CHECKSUM_SIZE = 4

cdef enum:
    VERSION = 1
    BIG = 62  # ">"
    LITTLE = 60  # "<"
    WITH_CHECKSUM = 3  # two bits, so that one flipped bit cannot turn the check off
    CACHE_ENTRIES = 1024
    HEADER_CACHE_BITS = 8
    MAX_CACHED_HEADER = 512

cdef dict ORDERS = {None: AS_STORED, "big": 1, "little": 0, "native": int(HOST_BIG)}
# The wire types that were made so far.
cdef dict by_description = {}
cdef dict by_dtype = {}
cdef Element EMPTY_ELEMENT = _Element([])
# A program mostly sends and receives one type many times in a row.
cdef object last_dtype = None
cdef tuple last_entry = None
# It also repeats its shapes. These are direct-mapped caches, indexed by a hash of the header.
cdef list sent_headers = [None] * (1 << HEADER_CACHE_BITS)
cdef list received_headers = [None] * (1 << HEADER_CACHE_BITS)


cpdef int wire_order(object byteorder) except -2:
    """Return 1 for big-endian, 0 for little-endian, and -1 for "as it lies in memory"."""
    if byteorder is None:
        return AS_STORED
    if not isinstance(byteorder, str) or byteorder not in ORDERS:
        raise header_errors.bad_byteorder(byteorder)
    return ORDERS[byteorder]


cdef int add_to_cache(dict cache, key, value) except -1:
    if len(cache) >= CACHE_ENTRIES:
        cache.clear()
    cache[key] = value
    return 0


cdef object detached_copy(dtype):
    """Return `dtype` as a cache key: a deep copy, since fields can be renamed in place."""
    return dtype if dtype.names is None else dtype.newbyteorder("|")


cdef inline object value_for(dtype, tuple cached):
    """Return the value of a (value, time units) that was cached for an equal dtype, or None.

    Equal dtypes may have other time units, and then differ on the wire.
    """
    if cached is None or <tuple>cached[1] and cached[1] != time_units(dtype):
        return None
    return cached[0]


@cython.final
cdef class WireType:
    """An element type as the format describes it, without a byte order and without padding."""

    def __init__(self, bytes description):
        self.description = description
        self.tree, self.itemsize = dtypes.parse(description)
        self.elements, self.digest = {}, int.from_bytes(blake2b(description, digest_size=8).digest())

    @property
    def dtype(self):
        """The dtype that it arrives in. Raises UnsupportedTypeError if this rank has none."""
        if self.native is None:
            self.native = dtypes.native_dtype(self.tree)
        return detached_copy(self.native)  # users must not get the cached record type

    cpdef Element element(self, object dtype, bint big):
        """Map elements of `dtype` to packed ones of that order, or raise TypeMismatchError."""
        if dtype is self.last_dtype and big == self.last_big:
            return self.last_element
        found = value_for(dtype, self.elements.get((dtype, big)))
        if found is None:
            try:
                found = _Element(list(dtypes.pieces(self.tree, dtype, big)))
            except UnsupportedTypeError as error:
                raise TypeMismatchError(str(error)) from None
            add_to_cache(self.elements, (detached_copy(dtype), big), (found, time_units(dtype)))
        if type(self.tree) is not dict:
            self.last_dtype, self.last_big, self.last_element = dtype, big, found
        return found

    def __str__(self):
        try:
            return str(self.dtype)
        except UnsupportedTypeError:
            return str(self.tree)


cdef WireType wire_type_for(bytes description):
    found = by_description.get(description)
    if found is None:
        found = WireType(description)
        add_to_cache(by_description, description, found)
    return found


cdef tuple new_entry(dtype):
    found = wire_type_for(dtypes.describe(dtype))
    big = dtypes.stored_order(dtype)
    return found, HOST_BIG if big is None else big


cdef tuple entry_of(dtype):
    """Return the wire type of `dtype`, and whether it is stored big-endian."""
    global last_dtype, last_entry
    if dtype is last_dtype:
        return last_entry
    if has_metadata(<cnp.dtype>dtype):
        check_dtype(dtype, "the dtype")
    try:
        entry = value_for(dtype, by_dtype.get(dtype))
    except TypeError:  # the na_object of a StringDType need not be hashable
        return new_entry(dtype)
    if entry is None:
        entry = new_entry(dtype)
        add_to_cache(by_dtype, detached_copy(dtype), (entry, time_units(dtype)))
    if type((<WireType>entry[0]).tree) is not dict:
        last_dtype, last_entry = dtype, entry
    return entry


cpdef WireType wire_type(object dtype):
    """Return the wire type of a NumPy dtype, or raise UnsupportedTypeError."""
    return entry_of(<cnp.dtype?>dtype)[0]


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class ArrayHeader:
    """The header of an ARRAY or OTHER section. `size` is its length, and `nbytes` the data's.

    Messages share headers, so what a header describes never changes.
    """

    def __init__(self, WireType wire_type not None, shape, bint big, int code=ARRAY_CODE):
        cdef int i
        if len(shape) > MAX_AXES:
            raise header_errors.too_many_axes(len(shape), MAX_AXES)
        self.wire_type, self.big, self.code, self.ndim = wire_type, big, code, len(shape)
        for i in range(self.ndim):
            self.extents[i], self.order[i] = shape[i], i
        self.measure()

    @staticmethod
    def parse(memory):
        """Read the header at the start of `memory`, or raise FormatError."""
        cdef Borrowed source = borrow(memory)
        return read_array_header(source.data, source.size)

    @property
    def shape(self):
        """The logical shape."""
        return tuple([self.extents[i] for i in range(self.ndim)])

    @property
    def axes(self):
        """The axes as the data runs through them, slowest first."""
        return tuple([self.order[i] for i in range(self.ndim)])

    cdef int measure(self) except -1:
        cdef uint64_t volume = self.wire_type.itemsize or 1
        cdef bint empty = self.wire_type.itemsize == 0
        cdef int i
        for i in range(self.ndim):
            if self.extents[i] == 0:
                empty = True
            elif (volume | <uint64_t>self.extents[i]) >> 31 and (
                volume > <uint64_t>INT64_MAX // <uint64_t>self.extents[i]
            ):
                raise header_errors.array_too_large(self.shape)
            else:
                volume *= self.extents[i]
        self.nbytes = 0 if empty else volume
        self.size = aligned(8 + 9 * self.ndim + len(self.wire_type.description))
        return 0

    cpdef bytes to_bytes(self):
        """Return the header as it stands in a frame."""
        if self.encoded is not None:
            return self.encoded
        cdef bytes description = self.wire_type.description
        cdef bytes encoded = PyBytes_FromStringAndSize(NULL, self.size)
        cdef char* target = PyBytes_AS_STRING(encoded)
        cdef int i
        memset(target + self.size - 8, 0, 8)
        target[0], target[1] = self.code, BIG if self.big else LITTLE
        target[2], target[3] = self.ndim, 0
        put_uint(target + 4, len(description), 4, self.big)
        for i in range(self.ndim):
            put_uint(target + 8 + 8 * i, self.extents[i], 8, self.big)
            target[8 + 8 * self.ndim + i] = self.order[i]
        memcpy(target + 8 + 9 * self.ndim, PyBytes_AS_STRING(description), len(description))
        self.encoded = encoded
        return encoded

    cdef Element element_for(self, object dtype):
        if dtype is self.last_dtype:
            return self.last_element
        cdef Element element = self.wire_type.element(dtype, self.big)
        if type(self.wire_type.tree) is not dict:  # the fields of a record can be renamed in place
            self.last_dtype, self.last_element = dtype, element
        return element

    cpdef Layout layout(self, cnp.ndarray array, int axis=-1, object indexes=None):
        """Map the section's data onto `array`, which must have its shape once indexed."""
        return self.layout_of(array, view_of(array), axis, indexes)

    cdef Layout layout_of(self, object owner, View view, int axis=-1, object indexes=None):
        cdef Py_ssize_t shape[MAX_AXES]
        cdef Py_ssize_t strides[MAX_AXES]
        cdef int i, indexed = -1
        cdef Element element = EMPTY_ELEMENT
        if self.nbytes:
            element = self.element_for(<object>view.dtype)
        for i in range(self.ndim):
            shape[i] = self.extents[self.order[i]]
            strides[i] = view.strides[self.order[i]]
            if self.order[i] == axis:
                indexed = i
        return make_layout(owner, view.data, self.ndim, shape, strides, element, indexed, indexes)

    cdef bint suits(self, View view) except -1:
        """Tell whether `view` has the section's shape and element type."""
        cdef int i
        if view.ndim != self.ndim:
            return False
        for i in range(self.ndim):
            if view.shape[i] != self.extents[i]:
                return False
        if view.dtype == <PyObject*>self.last_dtype:
            return True
        try:
            self.element_for(<object>view.dtype)
        except TypeMismatchError:
            return False
        return True

    cdef int move(self, View view, char* stream, bint unpack) except -1:
        """Pack or unpack all the data of a small array that it `suits`."""
        cdef Py_ssize_t shape[MAX_AXES]
        cdef Py_ssize_t strides[MAX_AXES]
        cdef int i
        if not self.nbytes:
            return 0
        for i in range(self.ndim):
            shape[i], strides[i] = self.extents[self.order[i]], view.strides[self.order[i]]
        element = self.element_for(<object>view.dtype)
        return copy_once(view.data, self.ndim, shape, strides, element, stream, unpack)


cdef inline uint64_t mixed(uint64_t hash, uint64_t word) noexcept:
    return (hash ^ word) * 0x9E3779B97F4A7C15ULL


cdef ArrayHeader header_of(cnp.ndarray array, int axis, object indexes, int order, bint c_order):
    """Describe `array`, indexed on `axis` unless that is -1, for sending in byte order `order`."""
    cdef View view = view_of(array)
    cdef Py_ssize_t extents[MAX_AXES]
    if axis >= 0:
        memcpy(extents, view.shape, view.ndim * sizeof(Py_ssize_t))
        extents[axis], view.shape = len(indexes), &extents[0]
    return header_for(view, order, c_order or cnp.PyArray_IS_C_CONTIGUOUS(array))


cdef ArrayHeader header_for(View view, int order, bint c_order):
    cdef tuple entry = entry_of(<object>view.dtype)
    cdef bint big = entry[1] if order == AS_STORED else order
    cdef int i, ndim = view.ndim
    cdef const Py_ssize_t* extents = view.shape
    cdef unsigned char axes[MAX_AXES]
    for i in range(ndim):
        axes[i] = i
    if not c_order:
        sort_by_stride(axes, ndim, extents, view.strides)
    cdef uint64_t hash = mixed(<size_t><void*>entry[0], big)
    for i in range(ndim):
        hash = mixed(hash, extents[i] + (<uint64_t>axes[i] << 32))
    cdef ArrayHeader header = <ArrayHeader>sent_headers[hash >> (64 - HEADER_CACHE_BITS)]
    if header is not None and header.wire_type is entry[0] and header.big == big:
        i = 0
        while i < ndim and header.extents[i] == extents[i] and header.order[i] == axes[i]:
            i += 1
        if i == ndim == header.ndim:
            return header
    header = ArrayHeader.__new__(ArrayHeader)
    header.wire_type, header.big, header.code, header.ndim = entry[0], big, ARRAY_CODE, ndim
    for i in range(ndim):
        header.extents[i], header.order[i] = extents[i], axes[i]
    header.measure()
    sent_headers[hash >> (64 - HEADER_CACHE_BITS)] = header
    return header


cdef void sort_by_stride(
    unsigned char* axes, int ndim, const Py_ssize_t* extents, const Py_ssize_t* strides
) noexcept:
    """Sort the axes by falling stride. Those of length 1 and broadcast ones keep their places."""
    cdef int i, j
    for i in range(ndim):
        if extents[i] > 1 and strides[i]:
            for j in range(i + 1, ndim):
                if extents[j] > 1 and strides[j] and abs(strides[axes[j]]) > abs(strides[axes[i]]):
                    axes[i], axes[j] = axes[j], axes[i]


cdef uint64_t array_header_size(const char* source) noexcept:
    """Return the size of an array header, from its first 8 bytes."""
    return aligned(8 + 9 * <unsigned char>source[2] + get_uint(source + 4, 4, source[1] == BIG))


cdef inline size_t cache_index(const char* source, size_t size) noexcept:
    cdef uint64_t hash = 0
    cdef size_t word
    for word in range(size // 8):
        hash = mixed(hash, get_uint(source + 8 * word, 8, False))
    return hash >> (64 - HEADER_CACHE_BITS)


cdef ArrayHeader cached_header(const char* source, uint64_t available):
    """Return the header at `source` if it is in the cache, or else None. `available` is 8 or more."""
    cdef uint64_t size = array_header_size(source)
    if size > min(available, <uint64_t>MAX_CACHED_HEADER):
        return None
    cdef ArrayHeader header = <ArrayHeader>received_headers[cache_index(source, size)]
    if header is None or header.size != size or (
        memcmp(PyBytes_AS_STRING(header.encoded), source, size)
    ):
        return None
    return header


cdef ArrayHeader read_array_header(const char* source, uint64_t available):
    if available < 8 or array_header_size(source) > available:
        raise FormatError(header_errors.TRUNCATED_ARRAY_HEADER)
    cdef ArrayHeader header = cached_header(source, available)
    if header is None:
        header = parse_array_header(source)
        if header.size <= MAX_CACHED_HEADER:
            header.encoded = source[:header.size]
            received_headers[cache_index(source, header.size)] = header
    return header


cdef ArrayHeader parse_array_header(const char* source):
    cdef ArrayHeader header = ArrayHeader.__new__(ArrayHeader)
    cdef uint64_t extent, seen = 0, length, at
    cdef int i
    header.code, header.big, header.ndim = source[0], source[1] == BIG, <unsigned char>source[2]
    if (
        source[1] != BIG and source[1] != LITTLE
        or source[3]
        or header.ndim > MAX_AXES
        or not (header.code == ARRAY_CODE or header.code == OTHER_CODE and header.ndim == 1)
    ):
        raise header_errors.not_an_array_header(source[:8])
    for i in range(header.ndim):
        extent = get_uint(source + 8 + 8 * i, 8, header.big)
        header.order[i] = source[8 + 8 * header.ndim + i]
        if extent > <uint64_t>PY_SSIZE_T_MAX:
            raise header_errors.axis_too_long(extent)
        if header.order[i] >= header.ndim or seen >> header.order[i] & 1:
            raise FormatError(header_errors.BAD_AXIS_ORDER)
        seen |= <uint64_t>1 << header.order[i]
        header.extents[i] = extent
    at, length = 8 + 9 * header.ndim, get_uint(source + 4, 4, header.big)
    header.wire_type = wire_type_for(source[at:at + length])
    header.measure()
    for at in range(at + length, header.size):
        if source[at]:
            raise FormatError(header_errors.NONZERO_PADDING)
    return header


cdef void write_frame(char* target, Frame frame) noexcept:
    memcpy(target, b"MPJF", 4)
    target[4], target[5] = VERSION, BIG if frame.big else LITTLE
    target[6], target[7] = WITH_CHECKSUM if frame.checksum else 0, frame.is_buffer
    put_uint(target + 8, frame.body, 8, frame.big)


cdef int read_frame(const char* source, uint64_t available, Frame* frame) except -1:
    if available < FRAME_BYTES:
        raise header_errors.bad_frame_header(source[:available], FRAME_BYTES, VERSION)
    frame.big, frame.checksum, frame.is_buffer = source[5] == BIG, source[6] != 0, source[7] != 0
    frame.body = get_uint(source + 8, 8, frame.big)
    if (
        memcmp(source, b"MPJF", 4)
        or source[4] != VERSION
        or source[5] != BIG and source[5] != LITTLE
        or source[6] != 0 and source[6] != WITH_CHECKSUM
        or source[7] != 0 and source[7] != 1
        or frame.body > <uint64_t>INT64_MAX
    ):
        raise header_errors.bad_frame_header(source[:FRAME_BYTES], FRAME_BYTES, VERSION)
    return 0


def read_frame_header(bytes header):
    """Return (body, big, is_buffer, checksum) from a frame's first bytes, or raise FormatError."""
    cdef Frame frame
    read_frame(header, len(header), &frame)
    return frame.body, frame.big, frame.is_buffer, frame.checksum
