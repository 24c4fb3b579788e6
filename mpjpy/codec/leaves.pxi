# Lists or replaces the leaves of a tree, for code in Python.
#
# Uses: tree_walk.pxi


@cython.final
@cython.internal
cdef class FunctionWalk(TreeWalk):
    """The walk of `map_leaves`."""

    cdef object function, rebuild

    cdef object visit(self, value, partner, const PathStep* path):
        if not is_container(value):
            return self.function(value)
        items = self.visit_items(value, None, path)
        return items if self.rebuild is None or type(items) is type(value) else self.rebuild(value, items)


def map_leaves(function, tree, str name, rebuild=None):
    """Return containers of the form of `tree`, with `function(leaf)` in place of each leaf.

    A subclass becomes a plain container, or else what `rebuild(original, plain)` returns.
    """
    cdef FunctionWalk walk = FunctionWalk.__new__(FunctionWalk)
    walk.function, walk.rebuild, walk.copying = function, rebuild, ALWAYS
    return walk.run(tree, None, name)


@cython.final
@cython.internal
cdef class ListingWalk(TreeWalk):
    """The walk of `leaves_of`."""

    cdef list leaves

    cdef object visit_leaf(self, leaf, const PathStep* path):
        self.leaves.append(leaf)
        return leaf


cpdef list leaves_of(tree, str name):
    """Return the leaves of `tree` in their order. Errors call it `name`."""
    cdef ListingWalk walk = ListingWalk.__new__(ListingWalk)
    walk.leaves = []
    walk.run(tree, None, name)
    return walk.leaves
