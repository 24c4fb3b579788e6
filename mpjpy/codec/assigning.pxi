# Copies a value within a rank, as a message would.


cpdef object assign(object value, object out=None):
    """Return a copy of `value`, in `out` if that is given, by the rules of a receive."""
    prepared = prepare(out)
    cdef Outgoing frame = encode(value, AS_STORED)
    if out is not None and overlap(value, out):
        frame.detach()
    cdef Incoming incoming = assignment(frame, prepared)
    pour(frame, incoming)
    return incoming.result()


cpdef object deliver(object value, object out):
    """Return a value that is this rank's own to give away, in `out` if that is given."""
    return value if out is None or out is value else assign(value, out)


cdef Incoming assignment(Outgoing frame, object prepared):
    """Match a fresh `frame` with its destination. Pouring the rest of it completes the copy."""
    cdef Part description = frame.parts[0]
    frame.skip(description.size)
    return receive(description.constant, description.size, prepared)


cdef object store_staged(value, out):
    """Put `value` into an `out` with structs: all is checked, and then all is written."""
    cdef list leaves = [], writes = [], copies = []
    cdef Incoming incoming
    bind(value, out, NULL, leaves)
    for part, destination, where in leaves:
        selected = structs_in(destination, where)
        if selected is not None:
            writes += writes_for(selected, part, where)
            continue
        frame = encode(part, AS_STORED)
        incoming = assignment(frame, prepare(destination))
        if type(incoming.error) is Mismatch:
            incoming.error.place = where
        if incoming.error is not None:
            raise incoming.error
        copies.append((frame, incoming))
    for frame, incoming in copies:
        pour(frame, incoming)
        incoming.result()
    for write in writes:
        write()
    return merged(value, out)


cdef object merged(value, out):
    if type(out) is dict:
        return {key: merged(item, out[key]) for key, item in value.items()}
    if type(out) is list or type(out) is tuple:
        return type(value)([merged(item, part) for item, part in zip(value, out)])
    return value if out is None else out
