# Copies a value within a rank, as a message would.


cpdef object assign(object value, object out=None, bint pickle=False):
    """Return a copy of `value`, in `out` if that is given, by the rules of a receive."""
    prepared = prepare(out)
    cdef Outgoing frame = encode(value, AS_STORED, False, False, pickle)
    if out is not None and overlap(value, out):
        frame.detach()
    cdef Incoming incoming = assignment(frame, prepared)
    pour(frame, incoming)
    return incoming.result()


cpdef object deliver(object value, object out, bint pickle=False):
    """Return a value that is this rank's own to give away, in `out` if that is given."""
    return value if out is None or out is value else assign(value, out, pickle)


cdef Incoming assignment(Outgoing frame, object prepared):
    """Match a fresh `frame` with its destination. Pouring the rest of it completes the copy."""
    cdef Part description = frame.parts[0]
    frame.skip(description.size)
    return receive(description.constant, description.size, prepared, frame.pickle)


cdef object store_staged(value, out):
    """Put `value` into a Staged `out`: all is checked, and then all is written."""
    cdef list leaves = [], writes = [], copies = []
    cdef Incoming incoming
    bind(value, out, NULL, leaves)
    for part, destination, where in leaves:
        selected = structs_in(destination, where)
        if selected is not None:
            writes += writes_for(selected, part, where)
            continue
        if holds_objects(part) and holds_objects(destination):
            if (part.dtype, part.shape) != (destination.dtype, destination.shape):
                kind = ShapeMismatchError if part.dtype == destination.dtype else TypeMismatchError
                raise Mismatch(kind, summary(destination), where, summary(part))
            writes.append(partial(np.copyto, destination, part))
            continue
        try:
            frame = encode(part, AS_STORED)
        except UnsupportedTypeError:  # it has come as a pickle
            raise Mismatch(TypeMismatchError, summary(prepare(destination)), where, summary(part)) from None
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
        for key in out:
            value[key] = merged(value[key], out[key])
        return value
    if type(out) is list or type(out) is tuple:
        return type(value)([merged(item, part) for item, part in zip(value, out)])
    return value if out is None else out
