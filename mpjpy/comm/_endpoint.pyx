"""The point-to-point calls of a communicator."""

from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT32_MAX

from mpjpy.codec._codec cimport prepare
from mpjpy.codec._codec cimport Outgoing, encode
from mpjpy.engine._engine cimport (
    ANY_RANK, DETACHABLE, EAGER, EVERY_TAG, NO_RANK, SNAPSHOT, STREAM, Context, Mode, Pending,
    Request, complete, exchange, hand_over, iprobe, new_request, probe, raise_failures, seconds,
    start_receive, start_send,
)
from mpjpy.wire._headers cimport AS_STORED, wire_order

import operator

from mpjpy.codec import overlap
from mpjpy.engine import ANY_SOURCE, ANY_TAG, Status

cdef enum:
    SNAPSHOT_BYTES = 1 << 16  # up to here, copying is cheaper than looking for an overlap


cdef class Endpoint:
    def __cinit__(self):
        self.order = AS_STORED

    def __del__(self):
        if self._context is not None:
            self._context.forsake()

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
        cdef int target = rank_of(self, dest, "dest", False), label = tag_of(tag, False)
        cdef Outgoing frame = encode(payload, order_of(self, byteorder))
        cdef Mode mode = STREAM if limit < 0 else DETACHABLE
        raise_failures(self._context)
        complete(start_send(self._context, frame, target, label, mode, sync, 0), None, limit)

    def isend(self, payload, dest, tag=0, *, copy=True, byteorder=None, sync=False):
        """Start to send the values that `payload` has now, and return the Request.

        With `copy=False` it may be sent from where it lies, and must stay unchanged until the
        request ends.
        """
        cdef int target = rank_of(self, dest, "dest", False), label = tag_of(tag, False)
        cdef Outgoing frame = encode(payload, order_of(self, byteorder))
        cdef Request request = new_request(self._context)
        start_send(self._context, frame, target, label, SNAPSHOT if copy else EAGER, sync, 0, request)
        return hand_over(request, self, None)

    def recv(self, source=ANY_SOURCE, tag=ANY_TAG, *, out=None, status=None, timeout=None):
        """Receive the oldest message that matches, into `out` if that is given, and return it.

        `status`, a Status, is filled in. A receive that times out has taken no message.
        """
        cdef double limit = seconds(timeout)
        cdef int origin = rank_of(self, source, "source", True), wanted = tag_of(tag, True)
        check_status(status)
        prepared = prepare(out)
        raise_failures(self._context)
        cdef Pending receive = start_receive(self._context, origin, wanted, prepared, status)
        return complete(receive, receive, limit)

    def irecv(self, source=ANY_SOURCE, tag=ANY_TAG, *, out=None, status=None):
        """Start a receive of any size, and return its Request."""
        cdef int origin = rank_of(self, source, "source", True), wanted = tag_of(tag, True)
        check_status(status)
        cdef Request request = new_request(self._context)
        receive = start_receive(self._context, origin, wanted, prepare(out), status, request)
        return hand_over(request, self, receive)

    def sendrecv(
        self, payload, dest, source=ANY_SOURCE, *, sendtag=0, recvtag=ANY_TAG, out=None,
        status=None, byteorder=None, timeout=None,
    ):
        """Send and receive at once, and return what was received. `out` may overlap `payload`."""
        cdef double limit = seconds(timeout)
        cdef int target = rank_of(self, dest, "dest", False), label = tag_of(sendtag, False)
        cdef int origin = rank_of(self, source, "source", True), wanted = tag_of(recvtag, True)
        cdef Outgoing frame = encode(payload, order_of(self, byteorder))
        cdef Mode mode = STREAM if limit < 0 else DETACHABLE
        prepared = prepare(out)
        check_status(status)
        if out is not None and (frame.remaining <= SNAPSHOT_BYTES or overlap(payload, out)):
            mode = SNAPSHOT
        raise_failures(self._context)
        cdef Pending send = start_send(self._context, frame, target, label, mode, False, 0)
        return exchange(send, origin, wanted, prepared, status, limit)

    def probe(self, source=ANY_SOURCE, tag=ANY_TAG, *, timeout=None):
        """Wait until a matching message has arrived, and return its Status without taking it."""
        cdef int origin = rank_of(self, source, "source", True)
        return probe(self._context, origin, tag_of(tag, True), seconds(timeout))

    def iprobe(self, source=ANY_SOURCE, tag=ANY_TAG):
        """Return the Status of a matching message that has arrived, or else None.

        Once none can come any more it returns None one last time, and then raises PeerError.
        """
        return iprobe(self._context, rank_of(self, source, "source", True), tag_of(tag, True))


def endpoint_of(Context context not None):
    """Return the point-to-point calls of a context that is not a Comm's."""
    cdef Endpoint endpoint = Endpoint.__new__(Endpoint)
    endpoint._context = context
    return endpoint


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
    if 0 <= rank < self._context.size or rank == NO_RANK or (
        wildcard and rank == ANY_RANK
    ):
        return rank
    raise ValueError(
        f"{name} must be a rank from 0 to {self._context.size - 1}"
        f"{', mpjpy.ANY_SOURCE' if wildcard else ''} or mpjpy.PROC_NULL, not {value}"
    )


cdef int tag_of(value, bint wildcard) except? -2:
    cdef long long tag = whole(value, "tag")
    if 0 <= tag <= INT32_MAX or wildcard and tag == EVERY_TAG:
        return tag
    raise ValueError(f"a tag must be from 0 to 2**31-1, not {value}")


cdef inline int check_status(status) except -1:
    if status is not None and not isinstance(status, Status):
        raise ValueError(f"status must be an mpjpy.Status, not {status!r}")
    return 0
