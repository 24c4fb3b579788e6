# Elements and layouts, which describe memory to the C loops that pack and unpack it.
#
# Uses: no other file


cdef list merged(pieces):
    """Return the pieces of an element, checked, with adjacent ones of the same unit joined."""
    cdef list result = []
    for offset, length, unit in pieces:
        if offset < 0 or length < 0 or unit < 0 or (unit and length % unit):
            raise ValueError(
                "expected a piece (offset, length, unit) with no negative number and a length "
                f"that is a multiple of its unit, but got {(offset, length, unit)}"
            )
        if not length:
            continue
        if result and result[-1][2] == unit and result[-1][0] + result[-1][1] == offset:
            result[-1][1] += length
        else:
            result.append([offset, length, unit])
    return result


cdef class Element:
    """A description of one array element: how its bytes in memory map to its packed bytes.

    Each piece is (offset in the element, length, unit), and they are packed one after another.
    Unit 1 copies, a larger unit n reverses every n bytes, and unit 0 makes each byte 0 or 1.
    """

    def __cinit__(self, pieces):
        cdef list runs = merged(pieces)
        self.nbytes = sum([run[1] for run in runs])
        self.c.nbytes = self.nbytes
        self.c.count = len(runs)
        self.c.pieces = <mpj_piece*>PyMem_Malloc(self.c.count * sizeof(mpj_piece))
        if not self.c.pieces:
            raise MemoryError()
        for i, (offset, length, unit) in enumerate(runs):
            self.c.pieces[i] = mpj_piece(offset, length, unit)
        if runs:
            self.c.span = max([run[0] + run[1] for run in runs]) - min([run[0] for run in runs])

    def __dealloc__(self):
        PyMem_Free(self.c.pieces)


cdef dict plain_elements = {}


cdef Element plain_element(Py_ssize_t size, Py_ssize_t unit=1):
    """Return the element that is one piece of `size` bytes. Each is made once."""
    key = <uint64_t>size << 8 | unit
    element = plain_elements.get(key)
    if element is None:
        element = plain_elements[key] = Element([(0, size, unit)])
    return element


@cython.final
@cython.no_gc
@cython.freelist(32)
cdef class Layout:
    """A strided or indexed array of elements in memory, seen as the stream of its packed bytes in C order.

    `owner` keeps the memory at `address` alive. Strides are in bytes. If `axis` is not -1,
    position i on it lies at `indexes[i] * strides[axis]`; `indexes` is a contiguous buffer of
    native intp, which the caller has checked and leaves unchanged.
    """

    def __init__(
        self, owner, uintptr_t address, shape, strides, Element element not None, int axis=-1,
        indexes=None,
    ):
        cdef Py_ssize_t[MPJ_MAX_AXES] c_shape, c_strides
        cdef Py_ssize_t i, ndim = len(shape)
        if self.element is not None:
            raise TypeError("a Layout cannot be initialised twice; make a new one")
        if ndim > MPJ_MAX_AXES or len(strides) != ndim:
            raise ValueError(
                f"expected at most {MPJ_MAX_AXES} axes and a stride for each, "
                f"but got {ndim} axes and {len(strides)} strides"
            )
        if not -1 <= axis < ndim or (axis < 0) != (indexes is None):
            raise ValueError(
                f"expected indexes with an axis below {ndim}, or neither, but got axis {axis} "
                f"and {'no ' if indexes is None else ''}indexes"
            )
        for i in range(ndim):
            c_shape[i], c_strides[i] = shape[i], strides[i]
            if c_shape[i] < 0:
                raise ValueError(f"expected no negative extent, but got the shape {shape}")
        count = math.prod([c_shape[i] for i in range(ndim)])
        if count > sys.maxsize or count * element.nbytes >= 2**63:
            raise OverflowError(f"{count} elements of {element.nbytes} bytes are too many to pack")
        init_layout(self, owner, <char*>address, ndim, c_shape, c_strides, element, axis, indexes)

    def __dealloc__(self):
        mpj_layout_free(&self.c)

    cdef void pack_to(self, char* target, uint64_t start, size_t count, ptrdiff_t shift) noexcept:
        if count < LONG_COPY:
            mpj_pack(&self.c, shift, target, start, count)
        else:
            with nogil:
                mpj_pack(&self.c, shift, target, start, count)

    cdef void unpack_from(
        self, const char* source, uint64_t start, size_t count, ptrdiff_t shift
    ) noexcept:
        if count < LONG_COPY:
            mpj_unpack(&self.c, shift, source, start, count)
        else:
            with nogil:
                mpj_unpack(&self.c, shift, source, start, count)

    def pack(self, target, start=0):
        """Fill the buffer `target` with the stream's bytes from `start` on."""
        cdef Borrowed buffer = borrow(target, True)
        self.pack_to(buffer.data, checked_start(self, start, buffer.size), buffer.size, 0)

    def unpack(self, source, start=0):
        """Store the buffer `source` as the stream's bytes from `start` on.

        Where elements share memory, the last in the stream wins.
        """
        cdef Borrowed buffer = borrow(source)
        self.unpack_from(buffer.data, checked_start(self, start, buffer.size), buffer.size, 0)


cdef uint64_t checked_start(Layout layout, start, uint64_t count) except? 0:
    if count > layout.nbytes or not 0 <= start <= layout.nbytes - count:
        raise ValueError(
            f"expected a range inside the {layout.nbytes} packed bytes, "
            f"but got {count} bytes from byte {start}"
        )
    return start


cdef const ptrdiff_t* index_address(indexes, Py_ssize_t count) except? NULL:
    cdef Py_buffer view
    PyObject_GetBuffer(indexes, &view, PyBUF_C_CONTIGUOUS)
    cdef const ptrdiff_t* address = <const ptrdiff_t*>view.buf
    cdef size_t length = view.len
    PyBuffer_Release(&view)
    if length != count * sizeof(ptrdiff_t):
        raise ValueError(
            f"expected {count} indexes of {sizeof(ptrdiff_t)} bytes each, but got {length} bytes"
        )
    return address


cdef inline int init_layout(
    Layout layout, object owner, char* base, int ndim, const Py_ssize_t* shape,
    const Py_ssize_t* strides, Element element, int axis, object indexes,
) except -1:
    cdef const ptrdiff_t* positions = index_address(indexes, shape[axis]) if axis >= 0 else NULL
    if not mpj_layout_init(
        &layout.c, base, ndim, <const ptrdiff_t*>shape, <const ptrdiff_t*>strides, &element.c,
        axis, positions,
    ):
        raise MemoryError()
    layout.owner = owner
    layout.element = element
    layout.indexes = indexes
    layout.nbytes = layout.c.nbytes
    layout.grain = layout.c.grain
    layout.contiguous = layout.c.contiguous
    return 0


cdef Layout make_layout(
    object owner, char* base, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides,
    Element element, int axis, object indexes,
):
    cdef Layout layout = Layout.__new__(Layout)
    init_layout(layout, owner, base, ndim, shape, strides, element, axis, indexes)
    return layout


cdef void move_bytes(char* target, const char* source, size_t count) noexcept nogil:
    """See local_copies.h."""
    mpj_move_bytes(target, source, count)


cdef int copy_once(
    char* base, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides, Element element,
    char* stream, bint unpack,
) except -1:
    """Pack or unpack all of a small array, without the cost of a Layout."""
    cdef mpj_layout layout
    cdef Py_ssize_t run = element.c.nbytes
    cdef int outer = ndim
    while outer and strides[outer - 1] == run:
        outer -= 1
        run *= shape[outer]
    if not outer and element.c.count == 1 and element.c.pieces.unit == 1:
        base += element.c.pieces.offset
        move_bytes(base if unpack else stream, stream if unpack else base, run)
        return 0
    if not mpj_layout_init(
        &layout, base, ndim, <const ptrdiff_t*>shape, <const ptrdiff_t*>strides, &element.c, -1, NULL
    ):
        raise MemoryError()
    if unpack:
        mpj_unpack(&layout, 0, stream, 0, layout.nbytes)
    else:
        mpj_pack(&layout, 0, stream, 0, layout.nbytes)
    mpj_layout_free(&layout)
    return 0


cdef bint copy_part(
    char* base, int ndim, const Py_ssize_t* shape, const Py_ssize_t* strides, const mpj_element* element,
    char* stream, uint64_t start, size_t count, bint unpack,
) noexcept nogil:
    """See local_copies.h."""
    return mpj_copy_part(
        base, ndim, <const ptrdiff_t*>shape, <const ptrdiff_t*>strides, element, stream, start, count, unpack
    )


cdef void copy_indexed(
    char* base, Py_ssize_t stride, const Py_ssize_t* indexes, size_t count, const mpj_element* element,
    char* stream, bint unpack, bint uncached,
) noexcept nogil:
    """See local_copies.h."""
    mpj_copy_indexed(base, stride, <const ptrdiff_t*>indexes, count, element, stream, unpack, uncached)


cdef bint read_indexes(
    Type type, const char* source, size_t count, Py_ssize_t length, bint from_end, Py_ssize_t* target
) noexcept nogil:
    """See indexes.h."""
    return mpj_read_indexes(type, source, count, length, from_end, <ptrdiff_t*>target)


def loop_nest(shape, strides, size_t itemsize, int axis):
    """Return the bytes of a contiguous run, and the fewest loops that reach all runs.

    A loop is (extent, stride, whether it is the indexed `axis`), and the outermost comes first.
    """
    cdef ptrdiff_t[MPJ_MAX_AXES] c_shape, c_strides
    cdef mpj_axis[MPJ_MAX_AXES] axes
    cdef mpj_piece piece = mpj_piece(0, itemsize, 1)
    cdef mpj_layout nest
    cdef int i
    for i in range(len(shape)):
        c_shape[i], c_strides[i] = shape[i], strides[i]
    if axis >= 0:
        c_shape[axis] = 2  # a single position would be read from the indexes, and dropped
    nest.base, nest.axes, nest.item = NULL, axes, mpj_element(&piece, 1, itemsize, itemsize)
    mpj_nest(&nest, len(shape), c_shape, c_strides, axis, c_shape)
    return nest.item.nbytes, [
        (shape[axis] if each.indexes else each.extent, each.stride, each.indexes != NULL)
        for each in axes[:nest.ndim]
    ]
