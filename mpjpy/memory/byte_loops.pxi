# C's functions on bytes, after the checks of a pointer.
# Uses: ranges.pxi, pointers.pxi

cdef enum:
    LONG_RUN = 1 << 16  # from this many bytes on, other threads run meanwhile


cdef MemoryRange checked_bytes(source, nbytes, bint writing, char** data):
    """Put the address of the first `nbytes` of `source` in `data`. The result keeps them alive."""
    cdef Py_ssize_t size = clamped(nbytes)
    cdef PointerBase pointer = source if isinstance(source, PointerBase) else wrapped(source)
    memory = pointer.live()
    data[0] = pointer.reach(memory, 0, size, writing)
    if not data[0]:
        raise access_errors.refused(pointer, 0, nbytes, writing)
    return memory


def copy_bytes(destination, source, nbytes, bint may_overlap):
    """Copy and return True, unless the bytes overlap and may not."""
    cdef char* target
    cdef char* origin
    nbytes = PyNumber_Index(nbytes)
    _written = checked_bytes(destination, nbytes, True, &target)
    _read = checked_bytes(source, nbytes, False, &origin)
    cdef size_t size = nbytes
    cdef size_t first = <size_t>target, second = <size_t>origin
    if not may_overlap and max(first, second) - min(first, second) < size:
        return False
    if size < LONG_RUN:
        memmove(target, origin, size)
    else:
        with nogil:
            memmove(target, origin, size)
    return True


def set_bytes(destination, byte, nbytes):
    cdef char* target
    nbytes = PyNumber_Index(nbytes)
    _written = checked_bytes(destination, nbytes, True, &target)
    cdef size_t size = nbytes
    cdef int value = byte if type(byte) is int and 0 <= clamped(byte) < 256 else checked_byte(byte)
    if size < LONG_RUN:
        memset(target, value, size)
    else:
        with nogil:
            memset(target, value, size)


def compare_bytes(first, second, nbytes):
    cdef char* left
    cdef char* right
    cdef int order
    nbytes = PyNumber_Index(nbytes)
    _first = checked_bytes(first, nbytes, False, &left)
    _second = checked_bytes(second, nbytes, False, &right)
    cdef size_t size = nbytes
    if size < LONG_RUN:
        order = memcmp(left, right, size)
    else:
        with nogil:
            order = memcmp(left, right, size)
    return -1 if order < 0 else 1 if order else 0


def find_byte(source, byte, nbytes):
    """Return a pointer to the first `byte`, or None."""
    cdef char* start
    cdef const void* found
    cdef int value = checked_byte(byte)
    cdef PointerBase pointer = source if isinstance(source, PointerBase) else wrapped(source)
    nbytes = PyNumber_Index(nbytes)
    _read = checked_bytes(pointer, nbytes, False, &start)
    cdef size_t size = nbytes
    if size < LONG_RUN:
        found = memchr(start, value, size)
    else:
        with nogil:
            found = memchr(start, value, size)
    if not found:
        return None
    pointer = pointer._derived(<size_t>found)
    pointer.set_dtype(BYTE)
    pointer._is_table = False
    return pointer
