# Makes the value of a message from its tree, once the data of all arrays has arrived.
#
# This is the only step of decoding that runs users' code or calls a device.
#
# Uses: constants.pxi, deferred_writes.pxi, parsing.pxi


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


cdef object build(object node):
    if type(node) is ArrayNode:
        return build_array(node)
    if type(node) is dict:
        return {key: build(item) for key, item in (<dict>node).items()}
    if type(node) is list:
        return [build(item) for item in <list>node]
    if type(node) is tuple:
        return tuple([build(item) for item in <tuple>node])
    if type(node) is SharedNode:
        return build_shared(node)
    return build_marked(node) if type(node) is MarkedNode else node


cdef object build_array(ArrayNode node):
    return node.value if node.target is None else node.target.given


cdef object build_marked(MarkedNode node):
    if node.mark is REGISTERED:
        if node.parts[0] == PICKLE:
            return next(node.out)
        if node.out is not None:
            return build(node.parts[1][1])
        return BY_NAME[node.parts[0]].decode(build(node.parts[1]))
    if node.mark is Mark.BYTES:
        return node.out
    return buffer_holding(node.out, build(node.parts[0]), node.parts[1])


cdef object buffer_holding(object buffer, object memory, bint big):
    """Return `buffer`, or a new Buffer if that is None, holding the sections in `memory`."""
    if buffer is None:
        buffer = new_buffer()
    buffer._adopt(memory, big)
    return buffer


cdef object build_shared(SharedNode node):
    node = node if node.is_definition else node.definition
    if node.value is None:
        node.value = []  # empty while it is being built
        node.value = [build(node.tree)]
    if not node.value:
        raise FormatError(frame_errors.SHARED_CONTAINS_ITSELF)
    return node.value[0]


cdef object shared_value(dict definitions, number):
    """Return the object that a pickle names by its number."""
    return build_shared(definitions[number])
