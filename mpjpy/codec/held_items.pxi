# A stack of references, in which the encoder keeps the items of the containers that it is inside.
#
# It serves as a copy of each container. A copy that is a Python object would cost an allocation, and
# could start a garbage collection, in which the container might change.
#
# Uses: token_writing.pxi


cdef inline PyObject** held_items(Output* stack) noexcept:
    """The address is valid only until the next `hold`."""
    return <PyObject**>stack.start


cdef inline Py_ssize_t held_count(Output* stack) noexcept:
    return written(stack) // sizeof(PyObject*)


cdef inline int hold(Output* stack, PyObject* item) except -1:
    reserve(stack, sizeof(PyObject*))
    Py_XINCREF(item)
    (<PyObject**>stack.at)[0] = item
    stack.at += sizeof(PyObject*)
    return 0


cdef inline int release(Output* stack, Py_ssize_t kept) noexcept:
    """Drop all references but the first `kept`."""
    while stack.at > <char*>(held_items(stack) + kept):
        stack.at -= sizeof(PyObject*)
        Py_XDECREF((<PyObject**>stack.at)[0])
    return 0


cdef inline void close_held(Output* stack) noexcept:
    if stack.start:
        release(stack, 0)
        PyMem_Free(stack.start)
