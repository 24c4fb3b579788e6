"""Keeps the message of a receive that an interrupt has cut short, for whoever asks for it next."""

cimport cython

from mpjpy.buffer._destination cimport given, scatters
from mpjpy.comm._context cimport Context, Pending, Receive
from mpjpy.comm._engine cimport Engine
from mpjpy.comm._matching cimport matches
from mpjpy.comm._request cimport Group, request_for

from mpjpy.buffer import dumps, loads
from mpjpy.comm.status import fill_status
from mpjpy.errors import WrongStateError


cdef int abandon(Engine engine, error, Pending pending, Pending receive) except -1:
    """Keep what an interrupted call has begun, for `error.request` or for the next receive."""
    if type(receive) is Takeover:
        receive.context.abandoned.insert(0, receive)
    elif type(receive) is Receive and not withdraw(engine, receive):
        if receive.error is None and receive.peer >= 0:
            receive.context.abandoned.append(receive)
    error.request = unfinished(engine, pending, receive)
    return 0


cdef bint withdraw(Engine engine, Pending receive) except -1:
    if type(receive) is not Receive:
        return False
    engine.lock()
    try:
        return engine.cancel(receive)
    finally:
        engine.unlock()


cdef object unfinished(Engine engine, Pending pending, Pending receive):
    """Return the request for what still runs of a blocking call that has failed, or None."""
    if receive is None or receive.error is None:
        return request_for(engine, pending)
    return None if pending is receive else request_for(engine, (<Group>pending).members[1])


cdef Pending abandoned(Context context, int source, int tag):
    """Return the oldest matching receive that was interrupted after it had met its message."""
    cdef Pending earlier
    for earlier in context.abandoned:
        if matches(source, tag, earlier.peer, earlier.tag):
            return earlier
    return None


cdef Receive original(Pending earlier):
    return (<Takeover>earlier).members[0] if type(earlier) is Takeover else earlier


cdef object destination(Receive matched):
    return matched.out if matched.incoming is not None else matched.out[0]


cdef Pending take_over(Pending earlier, out, status):
    """Let a new receive have the message of an interrupted one, which runs on as it began."""
    cdef Takeover takeover = Takeover.__new__(Takeover)
    cdef Receive first = original(earlier)
    if scatters(destination(first)) and given(out) is not given(destination(first)):
        raise WrongStateError(
            "an interrupted receive is still scattering this message into its own out; "
            "wait for the .request of that interrupt"
        )
    first.context.abandoned.remove(earlier)
    first.superseded = True
    if earlier is not first:
        (<Takeover>earlier).superseded = True
    takeover.context, takeover.peer, takeover.tag = first.context, first.peer, first.tag
    takeover.members, takeover.out, takeover.status = [first], out, status
    return takeover


@cython.final
cdef class Takeover(Group):
    cdef object out, status
    cdef bint superseded

    cdef object value(self):
        cdef Receive first = self.members[0]
        if self in self.context.abandoned:
            self.context.abandoned.remove(self)
        first.status, first.superseded = self.status, self.superseded
        try:
            value = first.value()
        finally:
            first.superseded = True
        if self.status is not None and first.prefix is None:  # a small message leaves no header
            fill_status(self.status, self.peer, self.tag, dumps(value))
        if given(self.out) is given(destination(first)):
            return value
        return loads(dumps(value), out=given(self.out))
