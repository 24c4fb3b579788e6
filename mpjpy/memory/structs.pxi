# Where a struct lies, its members as attributes, and the items of an array of structs.
# Uses: numbers.pxi, ranges.pxi, pointers.pxi


cdef class StructBase:
    """The compiled part of `StructStorage`."""

    cdef readonly PointerBase _memory
    cdef readonly Py_ssize_t _offset
    cdef readonly bint _owns
    cdef object __weakref__

    def _placed(self, PointerBase memory not None, Py_ssize_t offset, bint owns=False):
        self._memory, self._offset, self._owns = memory, offset, owns
        return self

    def _allocate(self, dict members not None):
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

    A member that is a number or an array of scalars has a `dtype`, and a nested struct has the
    class `nested`. `read(struct)` and `write(struct, value)` serve all other cases, and refuse.
    """

    cdef Py_ssize_t offset, size
    cdef cnp.dtype dtype
    cdef NumberType number_type
    cdef bint is_array
    cdef object nested, read, write
    cdef dict __dict__  # for its own __doc__

    def __init__(self, offset, cnp.dtype dtype, nested, read, write):
        self.offset, self.dtype, self.nested = offset, dtype, nested
        self.read, self.write = read, write
        if dtype is not None:
            self.size, self.number_type = dtype.itemsize, number_type_of(dtype)
            self.is_array = dtype.subdtype is not None

    def __get__(self, instance, owner):
        cdef char* data
        if instance is None:
            return self
        cdef StructBase outer = instance
        memory = outer._memory.live()
        if self.nested is not None:
            return struct_within(outer, self.nested, self.offset)
        data = outer._memory.reach(memory, outer._offset + self.offset, self.size, False)
        if data and self.number_type != OTHER_TYPE:
            return load_number(data, self.number_type)
        if data and self.is_array:
            return memory.array(data, self.dtype, 0, NULL)
        return self.read(instance)

    def __set__(self, instance, value):
        cdef StructBase outer = instance
        cdef char* data
        if self.number_type != OTHER_TYPE:
            memory = outer._memory.live()
            data = outer._memory.reach(memory, outer._offset + self.offset, self.size, True)
            if data and store_number(data, self.number_type, value):
                return
        self.write(instance, value)

    def __delete__(self, instance):
        raise access_errors.undeletable()
