# Makes the value of a message from its tree, once the data of all arrays has arrived.
#
# This is the only step of decoding that runs users' code or calls a device.
#
# Uses: class_codecs.pxi, deferred_writes.pxi, parsing.pxi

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


cdef object build(object node, bint copies=False):
    """Return the value of `node`. The tree stays as it is, so that an interrupted call can be repeated.

    Only the containers around nodes are copied, or with `copies` all lists and dicts.
    """
    cdef Py_ssize_t at
    cdef PyObject* part
    if type(node) is ArrayNode:
        return build_array(node)
    if type(node) is MarkedNode:
        return build_marked(node)
    if type(node) is dict:
        result = (<dict>node).copy() if copies else node
        for key, item in (<dict>node).items():
            if may_hold_nodes(<PyObject*>item) and (value := build(item, copies)) is not item:
                result = (<dict>node).copy() if result is node else result
                (<dict>result)[key] = value
        return result
    if type(node) is list or type(node) is tuple:
        result = list(node) if copies and type(node) is list else node
        for at in range(PySequence_Fast_GET_SIZE(node)):
            part = PySequence_Fast_ITEMS(node)[at]
            if may_hold_nodes(part) and (value := build(<object>part, copies)) is not <object>part:
                result = list(node) if result is node else result
                (<list>result)[at] = value
        return result if type(result) is type(node) else tuple(result)
    return build_shared(node) if type(node) is SharedNode else node


cdef object build_array(ArrayNode node):
    return node.value if node.target is None else node.target.given


cdef object build_marked(MarkedNode node):
    if node.mark == NAME_MARK:
        if node.codec is None:  # a pickle
            return next(node.out)
        if node.out is not None:
            return build(node.parts[1][1])
        state = node.parts[1]
        if node.holds_nodes or node.codec.form == FUNCTIONS:  # a user's `decode` may change its argument
            state = build(state, node.codec.form == FUNCTIONS)
        return decoded(node.codec, state)
    if node.mark == BYTES_MARK:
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
        node.value = [build(node.tree, True)]
    if not node.value:
        raise FormatError(frame_errors.SHARED_CONTAINS_ITSELF)
    return node.value[0]


cdef object shared_value(dict definitions, number):
    """Return the object that a pickle names by its number."""
    return build_shared(definitions[number])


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
