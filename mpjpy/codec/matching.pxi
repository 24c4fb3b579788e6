# Pairs the parts of a decoded value with their destinations in a staged `out`. See staging.py.
#
# Uses: key_paths.pxi, tree_walk.pxi, binding.pxi


@cython.final
@cython.internal
cdef class MatchingWalk(TreeWalk):
    """The walk of `matched_leaves`, which goes only as deep as `out` does."""

    cdef list matches

    cdef object visit(self, part, out, const PathStep* path):
        if is_plain_container(out):
            if not has_same_keys(part, out):
                raise Mismatch(ShapeMismatchError, summary(out), path_text("out", path), summary(part))
            self.visit_items(part, out, path)
        elif out is not None and out is not part:
            self.matches.append((tuple(keys_on(path)), part, out))
        return part


cdef list matched_leaves(value, out):
    """Return (path, part of `value`, destination) for each leaf of `out` that is not filled yet."""
    cdef MatchingWalk walk = MatchingWalk.__new__(MatchingWalk)
    walk.matches = []
    walk.run(value, out, None)
    return walk.matches
