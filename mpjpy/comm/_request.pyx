"""Requests: the handles of operations that have started."""

cimport cython

from mpjpy.comm._context cimport Pending, Receive
from mpjpy.comm._engine cimport Engine
from mpjpy.comm._waiting cimport seconds, test, wait

from mpjpy.comm.wording import describe_wait
from mpjpy.errors import Error

cdef enum:
    ACTIVE
    RETURNED
    RAISED


@cython.final
cdef class Request:
    """Request()
--

An operation under way. It completes even if the request is dropped.

    Until then its payload must stay unchanged and its `out` unread.
    """

    def __init__(self):
        raise TypeError("a Request comes from isend, irecv or a plan's start")

    def wait(self, timeout=None):
        """Wait for the end, and return the value received, or None. A second call repeats that.

        Past `timeout` seconds it raises TimeoutError, and the request stays pending.
        """
        cdef double limit = seconds(timeout)
        cdef bint ready
        try:
            ready = self.state != ACTIVE or wait(self.engine, self.pending, limit)
        except BaseException as error:
            error.request = self
            raise
        if not ready:
            raise timed_out(self.pending, limit, self)
        return outcome(self)

    def test(self):
        """Advance without waiting, and tell whether `wait` would return at once."""
        if self.state == ACTIVE and test(self.engine, self.pending):
            conclude(self)
        return self.state != ACTIVE

    def cancel(self):
        """Withdraw a receive that is not yet matched, and tell whether that was possible.

        After that, `wait` returns None.
        """
        cdef bint cancelled = False
        if self.state == ACTIVE and type(self.pending) is Receive:
            self.engine.lock()
            try:
                cancelled = self.engine.cancel(self.pending)
            finally:
                self.engine.unlock()
            if cancelled:
                self.state, self.pending = RETURNED, None
        return cancelled

    def __del__(self):
        if self.has_last_step and self.state == ACTIVE:
            self.engine.orphans.append(self.pending)

    def __repr__(self):
        return f"<Request: {describe_wait(self.pending) if self.state == ACTIVE else 'complete'}>"


def has_ended(Request request not None):
    """Like `Request.test`, but it advances nothing, so an engine's watchdog may call it."""
    return request.state != ACTIVE or request.pending.ready()


cdef Request request_for(Engine engine, Pending pending):
    cdef Request request = Request.__new__(Request)
    request.engine, request.pending = engine, pending
    return request


cdef int conclude(Request self) except -1:
    cdef Pending pending = self.pending
    if self.state == ACTIVE:
        try:
            self.outcome = pending.value()
            self.state = RETURNED
        except Exception as error:
            self.outcome, self.state = error, RAISED
        self.pending = None
    return 0


cdef object outcome(Request self):
    conclude(self)
    self.reported = True
    if self.state == RAISED:
        raise self.outcome
    return self.outcome


cdef object timed_out(Pending pending, double timeout, Request request):
    error = TimeoutError(f"{describe_wait(pending)} timed out after {timeout:g} s")
    error.request = request
    return error


cdef class Group(Pending):
    """Ready when all its members are. Its value is `finish(their values)`."""

    cdef bint ready(self) except -1:
        cdef Pending member
        while self.finished < len(self.members):
            member = self.members[self.finished]
            if not member.ready():
                self.context, self.peer = member.context, member.peer
                self.link, self.transfer = member.link, member.transfer
                return False
            self.finished += 1
        return True

    cdef int review(self) except -1:
        for member in self.members[self.finished:]:
            (<Pending>member).review()
        return 0

    cdef object value(self):
        values, failure = [], None
        for member in self.members:
            try:
                values.append((<Pending>member).value())
            except Error as error:
                failure = failure or error
        if failure is not None:
            raise failure
        return None if self.finish is None else self.finish(values)


cdef Group group_of(list members, object finish):
    cdef Group group = Group.__new__(Group)
    group.members, group.finish = members, finish
    return group


@cython.final
cdef class Choice(Group):
    """Ready when one of its members is."""

    cdef Engine engine
    cdef object events

    cdef bint ready(self) except -1:
        if not self.done and self.events != self.engine.traffic.events:
            self.events = self.engine.traffic.events
            self.done = any([(<Pending>member).ready() for member in self.members])
        return self.done

    cdef int review(self) except -1:
        self.events = None
        return Group.review(self)


cdef list checked(requests):
    requests = list(requests)
    for request in requests:
        if type(request) is not Request:
            raise ValueError(f"expected mpjpy's requests, but one is {request!r:.80}")
    return requests


def wait_all(requests, timeout=None):
    """Wait for all of `requests`, and return their values in order.

    If some failed, the first one's error is raised once all have ended; `wait` still gives each
    of the other values.
    """
    cdef Request request
    cdef double limit = seconds(timeout)
    requests = checked(requests)
    active = [request for request in requests if request.state == ACTIVE]
    if active:
        group = group_of([request.pending for request in active], None)
        if not wait((<Request>active[0]).engine, group, limit):
            raise timed_out(group, limit, active[group.finished])
    for request in active:
        conclude(request)
    return [outcome(request) for request in requests]


def wait_any(requests, timeout=None):
    """Wait for one of `requests`, and return (its index, its value).

    Requests whose value was already returned are passed over, so a loop gets each one once.
    """
    cdef Request request
    cdef Choice choice = Choice.__new__(Choice)
    cdef double limit = seconds(timeout)
    requests = checked(requests)
    while True:
        choice.members, choice.peer, choice.done, choice.events = [], -1, False, None
        for index, request in enumerate(requests):
            if not request.reported:
                if request.state != ACTIVE or request.pending.ready():
                    return index, outcome(request)
                choice.members.append(request.pending)
                choice.engine = request.engine
        if not choice.members:
            raise ValueError("wait_any needs a request whose value was not yet returned")
        if not wait(choice.engine, choice, limit):
            raise timed_out(choice, limit, None)
