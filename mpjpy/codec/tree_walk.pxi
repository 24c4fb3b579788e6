# The walk over a tree of lists, tuples and dicts, with its limits on depth and on repeats.
#
# Each occurrence of a repeated container is sent as a copy, so 40 levels of `v = [v, v]` stand for 2**40
# lists. `check_repeats` visits each container once, but has to remember them all. So it runs only for a
# tree that has turned out to be large.
#
# Uses: constants.pxi, value_kinds.pxi

cdef enum:
    SECTION_WEIGHT = 100  # the cost of one container or array, where an item or a character costs 1
    ITEMS_BEFORE_A_CHECK = 1 << 17


cdef class TreeWalk:
    """One walk over `root`. A subclass overrides `visit_leaf`, or `visit` to choose its own containers.

    A visit returns what takes the place of the value. Its `partner` is the value at the same place in a
    second tree, such as an `out`, or else None. The limits apply if the tree has a `name` for errors.
    """

    cdef object run(self, root, partner, str name):
        self.root, self.name = root, name
        return self.visit(root, partner, NULL)

    cdef object visit(self, value, partner, const PathStep* path):
        return self.visit_items(value, partner, path) if is_container(value) else self.visit_leaf(value, path)

    cdef object visit_leaf(self, leaf, const PathStep* path):
        return leaf

    cdef object visit_items(self, container, partner, const PathStep* path):
        """Visit each item, and return a plain container of the results. A `partner` must have every key."""
        if self.name is not None:
            if self.depth >= MAX_DEPTH:
                raise frame_errors.tree_too_deep(self.name)
            if self.items < ITEMS_BEFORE_A_CHECK <= self.items + len(container):
                check_repeats(self.root, self.name, "")
            self.items += len(container)
        self.depth += 1
        if isinstance(container, dict):
            result = visit_mapping(self, container, partner, PathStep(path, NULL, 0))
        else:
            result = visit_sequence(self, container, partner, PathStep(path, NULL, 0))
        self.depth -= 1
        return result


cdef inline object visit_mapping(TreeWalk walk, mapping, partner, PathStep step):
    cdef dict entries = mapping if type(mapping) is dict else dict(mapping.items())
    cdef dict results = None
    if walk.copying != ON_CHANGE:
        results = entries = entries.copy() if walk.copying == ALWAYS else entries
    for key, item in entries.items():
        if walk.stopped:
            break
        if walk.skips_scalars and partner is None and is_built_in_scalar(item):
            continue
        step.key = <PyObject*>key
        if (result := walk.visit(item, None if partner is None else partner[key], &step)) is not item:
            results = entries.copy() if results is None else results
            results[key] = result
    return entries if results is None else results


cdef inline object visit_sequence(TreeWalk walk, sequence, partner, PathStep step):
    cdef bint is_tuple = isinstance(sequence, tuple), skips_scalars = walk.skips_scalars and partner is None
    cdef list results = None
    if type(sequence) is not tuple:
        if walk.copying == ALWAYS or type(sequence) is not list:
            results = sequence = list(sequence)
        elif walk.copying == NEVER:
            results = sequence
    while step.index < PySequence_Fast_GET_SIZE(sequence) and not walk.stopped:
        if not (skips_scalars and is_built_in_scalar(<object>PySequence_Fast_ITEMS(sequence)[step.index])):
            item = <object>PySequence_Fast_ITEMS(sequence)[step.index]
            result = walk.visit(item, None if partner is None else partner[step.index], &step)
            if result is not item:
                results = list(sequence) if results is None else results
                results[step.index] = result
        step.index += 1
    return sequence if results is None else tuple(results) if is_tuple else results


@cython.final
@cython.internal
cdef class RepeatWalk(TreeWalk):
    """The walk that adds up the `weight` of a tree, and that of the `copies` in it."""

    cdef dict weights  # by id, each value's weight and the value, which keeps the id valid
    cdef uint64_t weight, copies

    cdef object visit(self, value, partner, const PathStep* path):
        cdef uint64_t before = self.weight
        cdef bint has_characters = type(value) is str or type(value) is bytes
        if len(value) < SECTION_WEIGHT if has_characters else is_scalar(value):
            return value
        if (known := self.weights.get(id(value))) is not None:
            self.weight += known[0]
            self.copies += known[0]
            self.stopped |= self.copies > SECTION_WEIGHT * MAX_SECTIONS
            return value
        self.weights[id(value)] = 0, value  # the caller refuses a cycle, and a nesting that is too deep
        items = () if has_characters or self.depth >= MAX_DEPTH else items_sent_for(value)
        self.weight += SECTION_WEIGHT + len(value if has_characters else items)
        self.visit_items(items, None, NULL)
        self.weights[id(value)] = self.weight - before, value
        return value


cdef object items_sent_for(value):
    if type(value) is list or type(value) is tuple:
        return value
    if type(value) not in (dict, set, frozenset) and (codec := codec_for(type(value))) is not None:
        try:
            return (codec.encode(value),)
        except UnsupportedTypeError:
            return ()
    if isinstance(value, dict):
        return [*value, *value.values()]
    return list(value) if isinstance(value, (list, tuple, set, frozenset)) else ()


cdef int check_repeats(tree, str name, str advice) except -1:
    """Refuse `tree` if the copies of what it repeats pass the limit on sections."""
    cdef RepeatWalk walk = RepeatWalk.__new__(RepeatWalk)
    walk.weights = {}
    walk.run(tree, None, None)
    if walk.stopped:
        raise frame_errors.too_many_repeats(name, advice)
    return 0
