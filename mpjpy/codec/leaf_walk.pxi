# The walk over the leaves of a tree: the values in nested lists, tuples and dicts, or their subclasses.
#
# Uses: constants.pxi, key_paths.pxi

cdef Py_ssize_t ITEMS_BEFORE_A_CHECK = repeats.ITEMS_BEFORE_A_CHECK


cdef inline bint is_container(value) noexcept:
    return isinstance(value, (list, tuple, dict))


@cython.internal
cdef class LeafWalk:
    """One walk over `root`. A subclass says in `visit_leaf` what takes the place of each leaf.

    A tree that has a `name` is the user's, and is checked against the limit on repeated containers.
    """

    cdef object root
    cdef str name
    cdef Py_ssize_t items

    cdef object run(self, root, str name):
        """Return plain containers of the same form as `root`, with the leaves replaced."""
        self.root, self.name = root, name
        return self.visit_items(root, NULL, 0) if is_container(root) else self.visit_leaf(root, NULL)

    cdef object visit_leaf(self, leaf, const PathStep* path):
        return leaf

    cdef object visit_items(self, container, const PathStep* path, int depth):
        if depth > MAX_DEPTH:
            raise frame_errors.tree_too_deep(self.name or "the value")
        if isinstance(container, dict):
            return {key: self.visit(key, item, path, depth) for key, item in container.items()}
        items = [self.visit(index, item, path, depth) for index, item in enumerate(container)]
        return items if isinstance(container, list) else tuple(items)

    cdef object visit(self, key, item, const PathStep* path, int depth):
        cdef PathStep step = PathStep(path, <PyObject*>key, 0)
        self.items += 1
        if self.items == ITEMS_BEFORE_A_CHECK and self.name is not None:
            repeats.check_repeats(self.root, self.name)
        if is_container(item):
            return self.visit_items(item, &step, depth + 1)
        return self.visit_leaf(item, &step)


@cython.final
@cython.internal
cdef class FunctionWalk(LeafWalk):
    """A walk that calls a Python function on each leaf."""

    cdef object function

    cdef object visit_leaf(self, leaf, const PathStep* path):
        return self.function(leaf)


def map_leaves(function, tree, str name):
    """Return plain containers of the form of `tree`, with `function(leaf)` in place of each leaf."""
    cdef FunctionWalk walk = FunctionWalk.__new__(FunctionWalk)
    walk.function = function
    return walk.run(tree, name)


def leaves_of(tree, str name):
    """Return the leaves of `tree` in their order. Errors call it `name`."""
    cdef list leaves = []
    map_leaves(leaves.append, tree, name)
    return leaves
