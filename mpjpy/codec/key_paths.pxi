# Names the position of a walk inside a payload or an `out`, for errors.
#
# Uses: no other file


cdef list keys_on(const PathStep* path):
    cdef list keys = []
    while path:
        keys.insert(0, last_key(path))
        path = path.parent
    return keys


cdef str path_text(str root, const PathStep* path):
    """Name a value as Python would index it: payload["a"][2]."""
    return trees.path_text(root, keys_on(path)) if path else root
