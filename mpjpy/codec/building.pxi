# Makes the value of a message from its tree, once the data of all arrays has arrived.
#
# This is the only step of decoding that runs users' code or calls a device.
#
# Uses: tree_walk.pxi, class_codecs.pxi, deferred_writes.pxi, parsing.pxi

cdef object unpickle = pickling.loads


cdef inline bint is_deferred(ArrayNode node) noexcept:
    return node.target is not None and node.target.deferred is not None


cdef object store_deferred(list arrays):
    """Make the deferred writes among `arrays`. Return the error if one fails, and otherwise None.

    An array that was not stored loses its target, so that the error's payload has its data.
    """
    cdef ArrayNode node
    failure = None
    arrays = [node for node in arrays if is_deferred(node)]
    if arrays and (<ArrayNode>arrays[0]).store is None:
        writes = [
            (node.target.deferred, node.value, getattr(node.target.deferred, "op", None)) for node in arrays
        ]
        if combine_all(writes):
            for node in arrays:
                node.store = FINISHED
            return None
        try:
            stores = stores_for(writes)
        except (Error, OverflowError) as error:
            for node in arrays:
                node.target = None
            return error
        for node, store in zip(arrays, stores):
            node.store = store
    for node in arrays:
        try:
            node.store.run()
        except Error as error:  # from a device
            node.target, failure = None, error
    return failure


cdef object build(node):
    """Return the value of `node`. The tree stays as it is, so that an interrupted call can be repeated."""
    if type(node) is ArrayNode:
        return build_array(node)
    cdef BuildingWalk walk = BuildingWalk.__new__(BuildingWalk)
    walk.skips_scalars = True
    return walk.run(node, None, None)


cdef object build_array(ArrayNode node):
    return node.value if node.target is None else node.target.given


@cython.final
@cython.internal
cdef class BuildingWalk(TreeWalk):
    """The walk of `build`. As a rule, it copies only the containers around nodes."""

    cdef object visit(self, node, partner, const PathStep* path):
        if type(node) is ArrayNode:
            return build_array(node)
        if type(node) is MarkedNode:
            return self.visit_marked(node)
        if is_plain_container(node):
            return self.visit_items(node, None, NULL)
        return self.visit_shared(node) if type(node) is SharedNode else node

    cdef object visit_part(self, node, Copying copying):
        self.copying, copying = copying, self.copying
        value = self.visit(node, None, NULL)
        self.copying = copying
        return value

    cdef object visit_marked(self, MarkedNode node):
        if node.mark == BYTES_MARK:
            return node.out
        if node.mark != NAME_MARK:
            return buffer_holding(node.out, self.visit_part(node.parts[0], ON_CHANGE), node.parts[1])
        if node.codec is None:  # a pickle
            return next(node.out)
        if node.out is not None:
            return self.visit_part(node.parts[1][1], ON_CHANGE)
        state = node.parts[1]
        if node.codec.form == FUNCTIONS:  # a user's `decode` may change its argument
            state = self.visit_part(state, ALWAYS)
        elif node.holds_nodes:
            state = self.visit_part(state, ON_CHANGE)
        return decoded(node.codec, state)

    cdef object visit_shared(self, SharedNode node):
        node = node if node.is_definition else node.definition
        if node.value is None:
            node.value = []  # empty while it is being built
            node.value = [self.visit_part(node.tree, ALWAYS)]
        if not node.value:
            raise FormatError(frame_errors.SHARED_CONTAINS_ITSELF)
        return node.value[0]


cdef object buffer_holding(object buffer, object memory, bint big):
    """Return `buffer`, or a new Buffer if that is None, holding the sections in `memory`."""
    if buffer is None:
        buffer = new_buffer()
    buffer._adopt(memory, big)
    return buffer


cdef object shared_value(dict definitions, number):
    """Return the object that a pickle names by its number."""
    return build(definitions[number])


cdef object opened(list pickles, dict definitions):
    """Return an iterator over the values of a message's pickles, given the parts of each."""
    parts = pickles[0]
    if definitions is None and len(pickles) == 1 and type(parts) is list and len(<list>parts) == 3 and (
        type(parts[0]) is bytes and type(parts[1]) is list and parts[2] is True
    ):
        try:
            return iter((unpickle(parts[0], buffers=parts[1]) if parts[1] else unpickle(parts[0]),))
        except MemoryError:
            raise
        except Exception as error:
            raise pickling.failure_to_open(error) from error
    return pickling.unpickled(pickles, partial(shared_value, definitions))
