# A pointer's state, its checks, its elements, and the common ways to make one.
# Uses: numbers.pxi, ranges.pxi

cdef extern from *:
    """
    #define SCALAR_AT(data, dtype) PyArray_Scalar(data, (PyArray_Descr *)(dtype), NULL)
    static PyObject *as_dtype(PyObject *value) {
        PyArray_Descr *dtype;
        return PyArray_DescrConverter(value, &dtype) ? (PyObject *)dtype : NULL;
    }
    """
    object SCALAR_AT(void* data, object dtype)
    object as_dtype(object value)
    Py_ssize_t PyNumber_AsSsize_t(object value, PyObject* error) except? -1
    bint __builtin_mul_overflow(Py_ssize_t first, Py_ssize_t second, Py_ssize_t* product)

cdef object pointer_class = None


def set_pointer_class(cls):
    """Name the subclass of `PointerBase` of which new pointers are instances."""
    global pointer_class
    pointer_class = cls


cdef inline Py_ssize_t clamped(value) except? -1:
    """Return an integer, or the nearest that fits. No access of `PY_SSIZE_T_MAX` bytes is granted."""
    return PyNumber_AsSsize_t(value, NULL)


cdef inline object size_argument(value, str name):
    return value if type(value) is int and clamped(value) >= 0 else checked_size(value, name)


cdef cnp.dtype element_dtype(value):
    cdef cnp.dtype dtype = as_dtype(value)
    is_number = cnp.PyTypeNum_ISNUMBER(dtype.type_num) and not has_metadata(dtype)
    return dtype if is_number else plain_dtype(dtype)


cdef class PointerBase:
    """The compiled part of `Pointer`."""

    cdef public Owner _owner
    cdef public Py_ssize_t _references
    cdef public bint _closed, _is_table, _was_hashed
    cdef public size_t _address, _position
    cdef readonly cnp.dtype _dtype
    cdef Py_ssize_t itemsize
    cdef NumberType number_type
    # Addresses, so that a cast to wider elements and back loses no byte. SIZE_MAX if unknown.
    cdef size_t limit_address, end_address
    cdef bint has_limit, has_end

    @staticmethod
    def to(source):
        """Point at the first element of a contiguous array or buffer, and keep it in place."""
        if isinstance(source, PointerBase):
            return (<PointerBase>source)._derived((<PointerBase>source).current())
        return wrapped(source)

    @staticmethod
    def allocate(dtype, count):
        """Allocate `count` elements, all zero."""
        cdef cnp.dtype plain = element_dtype(dtype)
        return allocated(size_argument(count, "count") * <object>plain.itemsize, plain, True)

    @staticmethod
    def malloc(nbytes):
        """Allocate bytes with undefined contents, aligned to 128."""
        return allocated(size_argument(nbytes, "nbytes"), BYTE, False)

    @staticmethod
    def calloc(count, size=1):
        """Allocate `count * size` zero bytes."""
        return allocated(size_argument(count, "count") * size_argument(size, "size"), BYTE, True)

    def __getitem__(self, key):
        cdef Py_ssize_t i
        cdef char* element
        if self.number_type == OTHER_TYPE or self._is_table or type(key) is slice:
            return self._get(key)
        i = clamped(key)
        memory = self.live()
        element = self.element(memory, i, False)
        if not element:
            raise access_errors.refused(self, PyNumber_Index(key) * self.sizeof, self.sizeof, False)
        return SCALAR_AT(element, self._dtype)

    def __setitem__(self, key, value):
        cdef Py_ssize_t i
        cdef char* element
        if self.number_type != OTHER_TYPE and not self._is_table and type(key) is not slice:
            i = clamped(key)
            memory = self.live()
            element = self.element(memory, i, True)
            if element and store_number(element, self.number_type, value):
                return
        self._set(key, value)

    def __len__(self):
        self.live()
        if not self.has_limit:
            raise access_errors.unknown_extent()
        return (self.limit_address - self.current()) // self.itemsize

    def __int__(self):
        self.live()
        return self.current()

    @property
    def _current_address(self):
        return self.current()

    @property
    def _limit(self):
        return self.limit_address if self.has_limit else None

    @_limit.setter
    def _limit(self, size_t address):
        self.limit_address, self.has_limit = address, True

    @property
    def _end(self):
        return self.end_address if self.has_end else None

    @_end.setter
    def _end(self, size_t address):
        self.end_address, self.has_end = address, True

    def _point_at(self, MemoryRange memory not None, str origin, cnp.dtype dtype not None):
        """Become the first pointer to `memory`."""
        self.point_at(memory, origin, dtype)

    def _retype(self, dtype):
        """Change the type of the elements. The position must be 0."""
        self.set_dtype(element_dtype(dtype))
        self._is_table = False

    def _live(self):
        """Return the memory, or raise `WrongStateError` after `close` or its stack frame's end."""
        return self.live()

    def _bytes(self, offset, size, bint writing=False):
        """Return a view of `size` bytes of the range, or of the rest if `size` is None."""
        cdef Py_ssize_t start = clamped(offset)
        cdef cnp.npy_intp nbytes
        cdef char* data
        if size is None and self.has_limit:
            size = len(self) * self.itemsize - PyNumber_Index(offset)
        nbytes = -1 if size is None else clamped(size)
        memory = self.live()
        data = self.reach(memory, start, nbytes, writing)
        if not data:
            raise access_errors.refused(self, offset, size, writing)
        return memory.array(data, BYTE, 1, &nbytes)

    cpdef PointerBase _derived(self, size_t address):
        """Return a pointer to a checked address in the same memory, which holds no reference."""
        cdef PointerBase moved = NEW_INSTANCE(pointer_class, ())
        self.live()
        moved._owner, moved._address, moved._is_table = self._owner, address, self._is_table
        moved.limit_address, moved.has_limit = max(self.limit_address, address), self.has_limit
        moved.end_address, moved.has_end = self.end_address, self.has_end
        moved.set_dtype(self._dtype)
        return moved

    @cython.final
    cdef int point_at(self, MemoryRange memory, str origin, cnp.dtype dtype) except -1:
        cdef Owner owner = Owner.__new__(Owner)
        owner.memory, owner.origin, owner.references = memory, origin, 1
        self._owner, self._references, self._address, self._position = owner, 1, memory.start, 0
        self.limit_address = self.end_address = memory.stop
        self.has_limit = self.has_end = memory.has_end
        self.set_dtype(dtype)
        return 0

    @cython.final
    cdef inline int set_dtype(self, cnp.dtype dtype) except -1:
        self._dtype, self.itemsize, self.number_type = dtype, dtype.itemsize, number_type_of(dtype)
        return 0

    @cython.final
    cdef inline size_t current(self) noexcept:
        return self._address + self._position * self.itemsize

    @cython.final
    cdef inline MemoryRange live(self):
        """The caller keeps the result while it uses the bytes: a finalizer may close the pointer."""
        if not self._closed:
            if self._owner.memory is not None:
                return self._owner.memory
            if self._owner.origin == "stack" and self._owner.references:
                raise access_errors.frame_ended()
        raise access_errors.freed()

    @cython.final
    cdef inline char* reach(
        self, MemoryRange memory, Py_ssize_t offset, Py_ssize_t size, bint writing
    ) noexcept:
        """Return the address of `size` bytes from byte `offset` of the range, or NULL to refuse."""
        cdef size_t first = self.current()
        if not self._address or (writing and memory.readonly) or first > self.limit_address:
            return NULL
        if not 0 <= offset < PY_SSIZE_T_MAX or not 0 <= size < PY_SSIZE_T_MAX:
            return NULL
        if <size_t>offset + <size_t>size > self.limit_address - first:
            return NULL
        return <char*>(first + offset)

    @cython.final
    cdef inline char* element(self, MemoryRange memory, Py_ssize_t i, bint writing) noexcept:
        cdef Py_ssize_t offset = 0
        if __builtin_mul_overflow(i, self.itemsize, &offset):
            return NULL
        return self.reach(memory, offset, self.itemsize, writing)


cpdef PointerBase pointer_over(MemoryRange memory, str origin, cnp.dtype dtype):
    """Return the first pointer to `memory`."""
    cdef PointerBase pointer = NEW_INSTANCE(pointer_class, ())
    pointer.point_at(memory, origin, dtype)
    return pointer


cpdef PointerBase allocated(nbytes, cnp.dtype dtype, bint zeroed):
    """Return the first pointer to new memory."""
    cdef Block block = (<Arena>message_arena).try_take(clamped(nbytes))
    if block is None:
        block = take(nbytes, False)  # it collects garbage, and tries again or raises
    if zeroed:
        memset(block.data, 0, block.dirty_bytes)
    return pointer_over(new_range(block.data, block.size, block, False), "allocated", dtype)


cdef PointerBase wrapped(source):
    """Return a pointer to the memory of `source`, which cannot be resized while that is in use."""
    cdef Py_buffer* exported
    cdef cnp.ndarray array, root
    if type(source) is bytes or type(source) is bytearray:
        view = PyMemoryView_FromObject(source)
        exported = PyMemoryView_GET_BUFFER(view)
        memory = new_range(exported.buf, exported.len, view, exported.readonly)
        return pointer_over(memory, "wrapped", BYTE)
    if type(source) is cnp.ndarray and not has_metadata((<cnp.ndarray>source).descr):
        array = source
    else:
        array = array_for_pointer(source, "the memory", True)
    dtype = element_dtype(array.descr)
    if not (cnp.PyArray_IS_C_CONTIGUOUS(array) or cnp.PyArray_IS_F_CONTIGUOUS(array)):
        raise access_errors.not_contiguous(array)
    root = array
    while isinstance(cnp.get_array_base(root), cnp.ndarray):
        root = cnp.get_array_base(root)
    # Even resize(refcheck=False) refuses an array that has a weak reference.
    keep_alive = array, PyWeakref_NewRef(root, None)
    memory = new_range(
        array.data, cnp.PyArray_NBYTES(array), keep_alive, not cnp.PyArray_ISWRITEABLE(array)
    )
    return pointer_over(memory, "wrapped", dtype)
