# The ownership and the lifetime of the memory that pointers point at.
#
# Like an arena's `Block`, a `MemoryRange` lives until its last reference is gone, and each NumPy view
# is a reference. Closing only takes the memory away from the pointers, so no view can dangle.
# Uses: no other file

cdef extern from *:
    """
    #define NEW_INSTANCE(cls, no_arguments) \
        ((PyTypeObject *)(cls))->tp_new((PyTypeObject *)(cls), no_arguments, NULL)
    #define NEW_VIEW(dtype, ndim, shape, data, flags) PyArray_NewFromDescr( \
        &PyArray_Type, (PyArray_Descr *)(dtype), ndim, shape, NULL, data, flags, NULL)
    """
    object NEW_INSTANCE(object cls, tuple no_arguments)
    object NEW_VIEW(object dtype, int ndim, cnp.npy_intp* shape, void* data, int flags)

cdef cnp.dtype BYTE = np.dtype(np.uint8)


@cython.final
@cython.freelist(8)
cdef class MemoryRange:
    """A range of addresses from `start` to `end` (None if unknown), which `keep_alive` owns."""

    cdef readonly size_t start
    cdef size_t stop  # SIZE_MAX if the end is unknown
    cdef bint has_end
    cdef readonly bint readonly
    cdef object keep_alive
    # For pointers stored here: by the address of each, the Pointer put there and its memory.
    cdef dict held_by_slot
    cdef object __weakref__

    def __init__(self, start, nbytes, keep_alive):
        self.start, self.keep_alive, self.has_end = start, keep_alive, nbytes is not None
        self.stop = start + nbytes if self.has_end else SIZE_MAX

    @property
    def end(self):
        return self.stop if self.has_end else None

    @property
    def held(self):
        if self.held_by_slot is None:
            self.held_by_slot = {}
        return self.held_by_slot

    @held.setter
    def held(self, dict held):
        self.held_by_slot = held

    def view(self, size_t address, cnp.npy_intp nbytes):
        """Return bytes that the caller has checked, as an array that keeps this range alive."""
        return self.array(<char*>address, BYTE, 1, &nbytes)

    cdef array(self, char* data, cnp.dtype dtype, int ndim, cnp.npy_intp* shape):
        Py_INCREF(dtype)  # NumPy takes over this reference
        made = NEW_VIEW(dtype, ndim, shape, data, 0 if self.readonly else cnp.NPY_ARRAY_WRITEABLE)
        cnp.set_array_base(made, self)
        return made


cdef MemoryRange new_range(const void* start, Py_ssize_t nbytes, keep_alive, bint readonly):
    cdef MemoryRange memory = MemoryRange.__new__(MemoryRange)
    memory.start, memory.stop, memory.has_end = <size_t>start, <size_t>start + nbytes, True
    memory.keep_alive, memory.readonly = keep_alive, readonly
    return memory


@cython.final
@cython.freelist(8)
cdef class Owner:
    """The state that all pointers into one range share: whether it is valid, and its references."""

    cdef readonly MemoryRange memory
    cdef readonly str origin
    cdef public Py_ssize_t references

    def drop(self, Py_ssize_t references):
        """Give up `references`, and the memory with the last of them."""
        self.references -= references
        if not self.references:
            self.memory = None
