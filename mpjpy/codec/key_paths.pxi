# The position of a recursive walk inside a payload or an `out`, which errors name.
#
# Uses: no other file


cdef struct PathStep:
    # A linked list on the C stack, from the innermost key outwards. NULL stands for the root.
    const PathStep* parent
    PyObject* key
    Py_ssize_t index  # the key, if that is NULL


cdef list keys_on(const PathStep* path):
    cdef list keys = []
    while path:
        keys.insert(0, <object>path.key if path.key else path.index)
        path = path.parent
    return keys


cdef str path_text(str root, const PathStep* path):
    """Name a value as Python would index it: payload["a"][2]."""
    return trees.path_text(root, keys_on(path)) if path else root
