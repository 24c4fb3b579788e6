"""The point-to-point calls of a communicator."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT32_MAX, uint64_t

from mpjpy.buffer._destination cimport lands_later, prepare
from mpjpy.buffer._encode cimport Outgoing, encode
from mpjpy.comm cimport _matching
from mpjpy.comm._context cimport Context, Message, Pending, Receive, departure
from mpjpy.comm._engine cimport Engine
from mpjpy.comm._request cimport Group, Request, group_of, request_for, timed_out
from mpjpy.comm._resuming cimport abandon, abandoned, original, take_over, unfinished, withdraw
from mpjpy.comm._transport cimport EAGER, SNAPSHOT, STREAM, Mode
from mpjpy.comm._waiting cimport seconds, test, wait
from mpjpy.wire._headers cimport AS_STORED, wire_order

import operator

from mpjpy.buffer import overlap
from mpjpy.comm.status import Status, fill_status
from mpjpy.errors import WrongStateError

ANY_SOURCE = _matching.ANY_SOURCE
ANY_TAG = _matching.ANY_TAG
PROC_NULL = _matching.PROC_NULL

cdef double STALL = 10  # a matched receive may stand still this long, whatever its timeout
cdef enum:
    SNAPSHOT_BYTES = 1 << 16  # up to here, copying is cheaper than looking for an overlap


cdef class Endpoint:
    def __cinit__(self):
        self.order = AS_STORED

    @property
    def rank(self):
        """This rank's number, from 0."""
        return self._context.rank

    @property
    def size(self):
        """The number of ranks."""
        return self._context.size

    @property
    def byteorder(self):
        """The default for this rank's sends, collectives and plans. None: as it lies in memory."""
        return self.order_name

    @byteorder.setter
    def byteorder(self, byteorder):
        self.order = wire_order(byteorder)
        self.order_name = byteorder

    def send(self, payload, dest, tag=0, *, byteorder=None, sync=False, timeout=None):
        """Send `payload` to rank `dest`, and return once it may be changed again.

        With `sync`, also wait until a receive has matched it. Past `timeout` seconds it raises
        TimeoutError, whose `.request` is the send, still pending.
        """
        cdef double limit = seconds(timeout)
        cdef Pending send = checked_send(self, payload, dest, tag, byteorder, STREAM, sync)
        if not send.done:
            finish(self, send, None, limit)
        return collect(self, send, send, None)

    def isend(self, payload, dest, tag=0, *, byteorder=None, sync=False):
        """Start a send, and return its Request. All packing is done when this returns."""
        cdef Pending send = checked_send(self, payload, dest, tag, byteorder, EAGER, sync)
        return hand_over(self, send, None)

    def recv(self, source=ANY_SOURCE, tag=ANY_TAG, *, out=None, status=None, timeout=None):
        """Receive the oldest message that matches, into `out` if that is given, and return it.

        `status`, a Status, is filled in. A receive that times out has taken no message.
        """
        cdef double limit = seconds(timeout)
        cdef Pending receive = checked_receive(self, source, tag, out, status)
        finish(self, receive, receive, limit)
        return collect(self, receive, receive, receive)

    def irecv(self, source=ANY_SOURCE, tag=ANY_TAG, *, out=None, status=None):
        """Start a receive of any size, and return its Request. It advances in mpjpy's calls."""
        cdef Pending receive = checked_receive(self, source, tag, out, status)
        cdef Request request = hand_over(self, receive, receive)
        request.has_last_step = has_last_step(receive)
        return request

    def sendrecv(
        self, payload, dest, source=ANY_SOURCE, *, sendtag=0, recvtag=ANY_TAG, out=None,
        status=None, byteorder=None, timeout=None,
    ):
        """Send and receive at once, and return what was received. `out` may overlap `payload`."""
        cdef double limit = seconds(timeout)
        cdef int target = rank_of(self, dest, "dest", False), label = tag_of(sendtag, False)
        cdef int origin = rank_of(self, source, "source", True), wanted = tag_of(recvtag, True)
        cdef Outgoing frame = encode(payload, order_of(self, byteorder))
        cdef Mode mode = STREAM
        prepared = prepare(out)
        check_status(status)
        if out is not None and (frame.remaining <= SNAPSHOT_BYTES or overlap(payload, out)):
            mode = SNAPSHOT
        cdef Pending send = self.start_send(frame, target, label, mode, False, 0)
        cdef Pending receive = self.start_receive(origin, wanted, prepared, status)
        cdef Group both = group_of([receive, send], operator.itemgetter(0))
        finish(self, both, receive, limit)
        value = collect(self, receive, both, receive)
        if send.error is not None:
            send.error.payload = value
            raise send.error
        return value

    def probe(self, source=ANY_SOURCE, tag=ANY_TAG, *, timeout=None):
        """Wait until a matching message has arrived, and return its Status without taking it."""
        cdef double limit = seconds(timeout)
        cdef Probe probe = probe_for(self, source, tag)
        if not wait(self._engine, probe, limit):
            raise timed_out(probe, limit, None)
        return probe.value()

    def iprobe(self, source=ANY_SOURCE, tag=ANY_TAG):
        """Return the Status of a matching message that has arrived, or else None."""
        cdef Probe probe = probe_for(self, source, tag)
        return probe.value() if test(self._engine, probe) and probe.error is None else None

    cdef int check_open(self) except -1:
        if self._context.closed:
            raise WrongStateError("the communicator is closed")
        if self._context.broken is not None:
            raise WrongStateError(f"the communicator is broken: {self._context.broken}")
        return 0

    cdef Pending start_send(
        self, Outgoing frame, int dest, int tag, Mode mode, bint sync, uint64_t token
    ):
        cdef Pending nothing
        self.check_open()
        if dest == _matching.PROC_NULL:
            nothing = Pending()
            nothing.done = True
            return nothing
        self._context.peer(dest)
        self._engine.lock()
        try:
            return self._engine.send(self._context, frame, dest, tag, mode, sync, token)
        finally:
            self._engine.unlock()

    cdef Pending start_receive(self, int source, int tag, object out, object status):
        cdef Receive receive = Receive.__new__(Receive)
        self.check_open()
        receive.context, receive.peer, receive.tag = self._context, source, tag
        receive.out, receive.status = out, status
        if source == _matching.PROC_NULL:
            receive.done, receive.tag = True, _matching.ANY_TAG
            return receive
        if self._context.abandoned:
            earlier = abandoned(self._context, source, tag)
            if earlier is not None:
                return take_over(earlier, out, status)
        if source >= 0:
            receive.link = self._context.peer(source).link
        self._engine.lock()
        try:
            self._engine.post(receive)
        finally:
            self._engine.unlock()
        return receive


cdef inline int order_of(Endpoint self, byteorder) except -2:
    return self.order if byteorder is None else wire_order(byteorder)


cdef inline long long whole(value, str name) except? -1:
    cdef int overflow = type(value) is not int
    cdef long long number = 0 if overflow else PyLong_AsLongLongAndOverflow(value, &overflow)
    return converted(value, name) if overflow else number


cdef long long converted(value, str name) except? -1:
    try:
        return operator.index(value)
    except (TypeError, OverflowError):
        raise ValueError(f"{name} must be a whole number in range, not {value!r}") from None


cdef int rank_of(Endpoint self, value, str name, bint wildcard) except? -1:
    cdef long long rank = whole(value, name)
    if 0 <= rank < self._context.size or rank == _matching.PROC_NULL or (
        wildcard and rank == _matching.ANY_SOURCE
    ):
        return rank
    raise ValueError(
        f"{name} must be a rank from 0 to {self._context.size - 1}"
        f"{', mpjpy.ANY_SOURCE' if wildcard else ''} or mpjpy.PROC_NULL, not {value}"
    )


cdef int tag_of(value, bint wildcard) except? -2:
    cdef long long tag = whole(value, "tag")
    if 0 <= tag <= INT32_MAX or wildcard and tag == _matching.ANY_TAG:
        return tag
    raise ValueError(f"a tag must be from 0 to 2**31-1, not {value}")


cdef inline int check_status(status) except -1:
    if status is not None and not isinstance(status, Status):
        raise ValueError(f"status must be an mpjpy.Status, not {status!r}")
    return 0


cdef inline Pending checked_send(Endpoint self, payload, dest, tag, byteorder, Mode mode, bint sync):
    cdef int target = rank_of(self, dest, "dest", False), label = tag_of(tag, False)
    return self.start_send(encode(payload, order_of(self, byteorder)), target, label, mode, sync, 0)


cdef inline Pending checked_receive(Endpoint self, source, tag, out, status):
    cdef int origin = rank_of(self, source, "source", True), wanted = tag_of(tag, True)
    check_status(status)
    return self.start_receive(origin, wanted, prepare(out), status)


cdef int finish(Endpoint self, Pending pending, Pending receive, double limit) except -1:
    """Wait for a blocking call, and leave nothing lost if the wait fails.

    `receive` is the receiving part of `pending`, or None.
    """
    cdef uint64_t steps
    try:
        if wait(self._engine, pending, limit):
            return 0
        if receive is not None and not withdraw(self._engine, receive):
            while not receive.ready():
                steps = receive.steps
                if not wait(self._engine, receive, max(limit, STALL)) and steps == receive.steps:
                    break
            if test(self._engine, pending):
                return 0
    except BaseException as error:
        abandon(self._engine, error, pending, receive)
        raise
    cdef Request request = unfinished(self._engine, pending, receive)
    if receive is not None and receive.error is None:
        request.has_last_step = has_last_step(receive)
    raise timed_out(pending, limit, request)


cdef inline bint has_last_step(Pending receive) except -1:
    return type(receive) is not Receive or lands_later((<Receive>receive).out)


cdef inline object collect(Endpoint self, Pending part, Pending pending, Pending receive):
    """Return the value of `part`, which belongs to the finished `pending`."""
    try:
        value = part.value()
    except Exception:
        raise
    except BaseException as error:
        abandon(self._engine, error, pending, receive)
        raise
    take_signals(self, pending, receive)
    return value


cdef inline object hand_over(Endpoint self, Pending pending, Pending receive):
    take_signals(self, pending, receive)
    return request_for(self._engine, pending)


cdef inline int take_signals(Endpoint self, Pending pending, Pending receive) except -1:
    """Raise for a signal that came during the last step.

    Python would do so as soon as the call returns, and throw its result away.
    """
    try:
        if self._engine.traffic.interrupt is not None:
            interrupt, self._engine.traffic.interrupt = self._engine.traffic.interrupt, None
            raise interrupt
        return PyErr_CheckSignals()
    except BaseException as error:
        abandon(self._engine, error, pending, receive)
        raise


@cython.final
cdef class Probe(Pending):
    cdef bytes prefix

    cdef bint ready(self) except -1:
        cdef Message message
        cdef Pending earlier
        if not self.done:
            earlier = abandoned(self.context, self.peer, self.tag)
            message = self.context.unexpected.find(self.peer, self.tag)
            if earlier is not None:
                self.peer, self.tag = earlier.peer, earlier.tag
                self.prefix = original(earlier).prefix
            elif message is not None:
                self.peer, self.tag, self.prefix = message.peer, message.tag, message.prefix
            self.done = earlier is not None or message is not None
        return self.done

    cdef int review(self) except -1:
        if not self.ready():
            self.error = departure(self.context, self.peer, self.tag)
            self.done = self.error is not None
        return 0

    cdef object value(self):
        Pending.value(self)
        return fill_status(Status(), self.peer, self.tag, self.prefix)


cdef Probe probe_for(Endpoint self, source, tag):
    cdef Probe probe = Probe.__new__(Probe)
    self.check_open()
    probe.context = self._context
    probe.peer, probe.tag = rank_of(self, source, "source", True), tag_of(tag, True)
    if probe.peer == _matching.PROC_NULL:
        probe.done, probe.tag = True, _matching.ANY_TAG
    elif probe.peer >= 0:
        probe.link = self._context.peer(probe.peer).link
    return probe
