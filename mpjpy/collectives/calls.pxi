# One collective call, from its checks to its end.
#
# An exception before the ranks have compared their calls is reported to the others, and leaves the
# communicator usable. So does one after the call is `settled`. Any other leaves messages under way,
# and breaks it.

cdef extern from "Python.h":
    const char* PyUnicode_AsUTF8AndSize(object text, Py_ssize_t* size) except NULL


@cython.final
cdef class Call(Schedule):
    """As a context manager, it serves the collectives that are written in Python."""

    def __enter__(self):
        return self

    def __exit__(self, kind, error, traceback):
        finish(self, error)
        return False

    def agree(self, tuple signature=(), value=None, combine=None):
        """Check that all ranks called the same, and return their values combined in rank order."""
        cdef Folded folded = None if combine is None else Folded(self, value, combine)
        agree(self, signature, folded)
        return value if folded is None else folded.value

    def exchange(self, sends, receives):
        """Send each (dest, payload), and receive each (source, out)."""
        for dest, payload in sends:
            send(self, dest, payload)
        started = [expect(self, source, prepare(out)) for source, out in receives]
        finish_round(self)
        for receive in started:
            (<Receive>receive).value()


cdef Call begin(Context context, int order, str name, object timeout):
    cdef Call call = Call.__new__(Call)
    context.check_usable()
    if context.call is not None:
        raise WrongStateError(
            f"{name} was called during {context.call} on the same communicator; "
            "give each thread a dup() for its collectives"
        )
    call.open(context, COLLECTIVE_TAG)
    call.name, call.order, call.timeout, call.deadline = name, order, timeout, FOREVER
    call.rank, call.size, context.call = context.rank, context.size, name
    if timeout is not None:
        try:
            call.deadline = seconds(timeout) + now()
        except ValueError as error:
            finish(call, error)
            raise
    return call


cdef object run(Call call, Builder builder, object first, object second, object third, object out):
    try:
        result = builder(call, first, second, third, out)
    except BaseException as error:
        finish(call, error)
        raise
    finish(call, None)
    return result


cdef int finish(Call call, error) except -1:
    cdef Context context = call.context
    try:
        if not call.begun and isinstance(error, Exception):
            meet(call, DISAGREED, None)
            explain(call, f"{call.name}, which failed with {type(error).__name__}: {error}")
    finally:
        context.call = None
        if error is None or call.settled:
            context.collectives += 1
        else:
            give_up(context, f"its {call.name} ended with {type(error).__name__}")
    return raise_failures(context) if error is None else 0


cdef inline int send(Call call, int dest, payload) except -1:
    return call.send(dest, encode(payload, call.order), STREAM, call.stamp)


cdef Receive expect(Call call, int source, prepared):
    cdef Receive receive = Receive.__new__(Receive)
    receive.out = prepared
    call.receive(source, receive)
    return receive


cdef int finish_round(Call call) except -1:
    cdef double left = FOREVER if call.deadline < 0 else max(call.deadline - now(), 0)
    if not wait(call.context.engine, call, left):
        raise TimeoutError(f"{call.name} timed out after {call.timeout:g} s") from (
            timed_out(call, call.timeout, None)
        )
    return call.end_round()


cpdef int checked_root(root, int size) except -1:
    root = PyNumber_Index(root)
    if not 0 <= root < size:
        raise ValueError(f"root must be a rank from 0 to {size - 1}, not {root}")
    return root


cdef inline uint64_t mixed(uint64_t stamp, uint64_t word) noexcept:
    stamp = (stamp ^ word) * 0x9E3779B97F4A7C15ULL
    return stamp ^ stamp >> 32


cdef uint64_t stamped(uint64_t stamp, part) except? 0:
    """Mix a part of a signature into `stamp`, alike on every processor."""
    cdef const char* text
    cdef Py_ssize_t size, i
    cdef int overflow
    if type(part) is int or type(part) is bool:
        return mixed(stamp, PyLong_AsLongLongAndOverflow(part, &overflow))
    if type(part) is tuple:
        for item in <tuple>part:
            stamp = stamped(stamp, item)
        return mixed(stamp, ~len(<tuple>part))
    if type(part) is cnp.ndarray:
        for i in range((<cnp.ndarray>part).ndim):
            stamp = mixed(stamp, (<cnp.ndarray>part).shape[i])
        return stamped(stamp, dtype_of(part))
    if type(part) is str:
        text = PyUnicode_AsUTF8AndSize(part, &size)
    else:
        description = wire_type(part).description
        text, size = description, len(description)
    for i in range(0, size, 8):
        stamp = mixed(stamp, get_uint(text + i, min(size - i, 8), False))
    return mixed(stamp, size)
