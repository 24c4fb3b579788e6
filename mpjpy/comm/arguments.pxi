# Checks the arguments of point-to-point calls.
#
# Uses: no other file


cdef inline Outgoing frame_of(Comm self, payload, byteorder):
    cdef int order = self.order if byteorder is None else wire_order(byteorder)
    return encode(payload, order, False, False, self._context.pickle)


cdef inline bint try_short_send(Comm self, payload, int dest, int tag, double timeout) except -1:
    cdef char frame[PLAIN_FRAME_BYTES]
    cdef Py_ssize_t size = write_short(frame, payload, self.order, self._context.pickle)
    return size and send_short(self._context, frame, size, dest, tag, timeout)


cdef inline long long as_integer(value, str name) except? -1:
    cdef int overflow = type(value) is not int
    cdef long long number = 0 if overflow else PyLong_AsLongLongAndOverflow(value, &overflow)
    return convert_to_integer(value, name) if overflow else number


cdef long long convert_to_integer(value, str name) except? -1:
    try:
        return operator.index(value)
    except (TypeError, OverflowError):
        raise argument_errors.not_an_integer(name, value) from None


cdef int rank_of(Comm self, value, str name, bint allows_wildcard) except? -1:
    cdef long long rank = as_integer(value, name)
    if 0 <= rank < self._context.size or rank == NO_RANK or allows_wildcard and rank == ANY_RANK:
        return rank
    raise argument_errors.bad_rank(name, value, rank, self._context.size, allows_wildcard)


cdef int tag_of(value, bint allows_wildcard) except? -2:
    cdef long long tag = as_integer(value, "tag")
    if 0 <= tag <= INT32_MAX or allows_wildcard and tag == EVERY_TAG:
        return tag
    raise argument_errors.bad_tag(value, tag, allows_wildcard)


cdef inline int check_status(status) except -1:
    if status is not None and not isinstance(status, Status):
        raise argument_errors.bad_status(status)
    return 0
