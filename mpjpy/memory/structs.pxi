# Where a struct lies, its members as attributes, and the items of an array of structs.
# Uses: numbers.pxi, ranges.pxi, pointers.pxi, slots.pxi


cdef class StructBase:
    """StructBase(**members)\n--\n
    The compiled part of `StructStorage`.
    """

    cdef readonly PointerBase _memory
    cdef readonly Py_ssize_t _offset
    cdef readonly bint _owns
    cdef object __weakref__

    @property
    def address(self):
        """The address of the first byte."""
        self._memory.live()
        return self._memory.current() + self._offset

    @property
    def _held(self):
        return held_in(self._memory)

    def _placed(self, PointerBase memory not None, Py_ssize_t offset, bint owns=False):
        self._memory, self._offset, self._owns = memory, offset, owns
        return self

    def __init__(self, **members):
        """Place a single struct in new zero bytes, and assign `members`."""
        cdef object cls = type(self)
        cdef dict declared = cls._layout.members
        if not declared:
            raise access_errors.no_members(cls)
        self._memory, self._offset, self._owns = allocated(cls.SIZEOF, BYTE, True), 0, False
        for name, value in members.items():
            if name not in declared:
                raise access_errors.no_such_member(cls, name)
            setattr(self, name, value)

    @cython.final
    cdef inline char* reach(
        self, MemoryRange memory, Py_ssize_t offset, Py_ssize_t size, bint writing
    ) except? NULL:
        return self._memory.reach(memory, self._offset + offset, size, writing)


cdef StructBase struct_within(StructBase outer, cls, Py_ssize_t offset):
    cdef StructBase inner = NEW_INSTANCE(cls, ())
    inner._memory, inner._offset = outer._memory, outer._offset + offset
    return inner


cdef class StructArrayBase(StructBase):
    """The compiled part of `StructArray`."""

    cdef public Py_ssize_t _count, _step
    cdef public object _struct  # the class of an item

    def __len__(self):
        return self._count

    def __getitem__(self, key):
        cdef Py_ssize_t i
        self._memory.live()
        if isinstance(key, (str, slice)):
            return self._select(key)
        i = clamped(key)
        if not -self._count <= i < self._count:
            raise access_errors.no_such_struct(key, self._count)
        return struct_within(self, self._struct, (i + self._count if i < 0 else i) * self._step)


@cython.final
cdef class MemberAttribute:
    """The attribute through which a struct's class offers a member.

    A member that holds no address has a `dtype`, and a nested struct has the class `nested`.
    `read(struct)` and `write(struct, value)` serve the other members, and convert or refuse values.
    """

    cdef Py_ssize_t offset, size
    cdef cnp.dtype dtype
    cdef NumberType number_type
    cdef bint is_array, is_chars
    cdef NumberType item_type  # of an array with one axis
    cdef Py_ssize_t item_size
    cdef object nested, read, write
    cdef dict __dict__  # for its own __doc__

    def __init__(self, offset, cnp.dtype dtype, nested, read, write):
        self.offset, self.dtype, self.nested = offset, dtype, nested
        self.read, self.write = read, write
        if dtype is not None:
            self.size, self.number_type = dtype.itemsize, number_type_of(dtype)
            self.is_array = dtype.subdtype is not None
            self.is_chars = dtype.type_num == cnp.NPY_STRING
            if dtype.ndim == 1:
                self.item_type, self.item_size = number_type_of(dtype.base), dtype.base.itemsize

    def __get__(self, instance, owner):
        if instance is None:
            return self
        cdef StructBase outer = instance
        cdef Py_ssize_t size = self.size
        memory = outer._memory.live()
        if self.nested is not None:
            return struct_within(outer, self.nested, self.offset)
        cdef char* data = outer.reach(memory, self.offset, size, False)
        if data and self.number_type != OTHER_TYPE:
            return load_number(data, self.number_type)
        if data and self.is_array:
            return memory.array(data, self.dtype, 0, NULL)
        if data and self.is_chars:
            while size and not data[size - 1]:
                size -= 1
            return data[:size]
        return self.read(instance)

    def __set__(self, instance, value):
        cdef StructBase outer = instance
        memory = outer._memory.live()
        cdef char* data = outer.reach(memory, self.offset, self.size, True)
        if not data or self.dtype is None or not self.store(data, value):
            self.write(instance, value)

    def __delete__(self, instance):
        raise access_errors.undeletable()

    cdef inline int store(self, char* data, value) except -1:
        """Store a value that needs no conversion by NumPy. Otherwise change nothing and return 0."""
        cdef char* source
        if self.number_type != OTHER_TYPE:
            return store_number(data, self.number_type, value)
        if self.item_type != OTHER_TYPE and (type(value) is tuple or type(value) is list):
            return self.store_items(data, tuple(value))
        if self.is_chars and type(value) is bytes and len(<bytes>value) <= self.size:
            memmove(data, <char*><bytes>value, len(<bytes>value))
            memset(data + len(<bytes>value), 0, self.size - len(<bytes>value))
            return True
        if type(value) is not self.nested:
            return False
        memory = (<StructBase>value)._memory.live()
        source = (<StructBase>value).reach(memory, 0, self.size, False)
        if source:
            memmove(data, source, self.size)
        return source != NULL

    cdef int store_items(self, char* data, tuple items) except -1:
        cdef Number unused
        cdef Py_ssize_t i
        if len(items) * self.item_size != self.size:
            return False
        for item in items:
            if not store_number(<char*>&unused, self.item_type, item):
                return False
        for i in range(len(items)):
            store_number(data + i * self.item_size, self.item_type, items[i])
        return True
