"""mpjpy's own traffic on a communicator: the lanes of plans, and the frame of every collective."""

cimport cython
cimport numpy as cnp
from libc.stdint cimport uint64_t

from mpjpy.codec._codec cimport receive as start_decoding
from mpjpy.codec._codec cimport prepare
from mpjpy.codec._codec cimport encode
from mpjpy.comm._endpoint cimport Endpoint
from mpjpy.engine._engine cimport (
    COLLECTIVE_TAG, DETACHABLE, FOREVER, SNAPSHOT, STREAM, Condition, Context, Group, Mode, Pending,
    Receive, Request, bind_request, count_received, give_up, group_of, hand_over, keep_payload, new_request, now,
    raise_failures, request_for, seconds, start_receive, start_send, timed_out, wait,
)
from mpjpy.kernels._kernels cimport Borrowed, borrow

import numpy as np

from mpjpy.comm.signatures import disagreement, merge_accounts, signed
from mpjpy.errors import WrongStateError

cdef uint64_t DISAGREED = 0, EXPLAINING = 1  # no signature has these tokens
cdef object NOTHING = np.empty(0, np.uint8)
cdef tuple last_call = (None, None, None)


cdef tuple sign(str name, tuple signature):
    """A loop mostly repeats one call, and hashing its signature again would take a microsecond."""
    global last_call
    cdef tuple call = last_call
    if call[0] is not name or call[1] is not signature:
        call = last_call = name, signature, signed(name, signature)
    return call[2]


cdef Group start_all(Endpoint comm, int tag, sends, receives, Mode mode, finish):
    """Check everything, then start it. Snapshots are taken before any receive can write."""
    frames = [(dest, encode(payload, comm.order)) for dest, payload in sends]
    outs = [(source, prepare(out)) for source, out in receives]
    started = [start_send(comm._context, frame, dest, tag, mode, False, 0) for dest, frame in frames]
    return group_of(
        comm._context,
        [start_receive(comm._context, source, tag, out, None) for source, out in outs] + started,
        finish,
    )


@cython.final
cdef class Channel:
    """The private lane of a plan. Every rank makes it after the same collective."""

    cdef Endpoint comm
    cdef int tag

    def __init__(self, Endpoint comm not None):
        self.comm, self.tag = comm, COLLECTIVE_TAG - 1 - <int>(comm._context.collectives % 2000000000)

    def run(self, sends, receives, snapshot=False, timeout=None):
        """Send each (dest, payload), receive each (source, out), and return what was received."""
        cdef double limit = seconds(timeout)
        cdef Mode mode = SNAPSHOT if snapshot else STREAM if limit < 0 else DETACHABLE
        cdef Group group = start_all(self.comm, self.tag, sends, receives, mode, list)
        try:
            if not wait(self.comm._context.engine, group, limit):
                raise timed_out(group, limit, None)
            raise_failures(self.comm._context)
        except BaseException as error:
            group.finish = None
            for send in group.members[len(receives):]:
                keep_payload(send)
            error.request = request_for(group)
            raise
        return group.value()[:len(receives)]

    def start(self, sends, receives, finish=None):
        """Like `run`, but pack all now and return a Request, whose value is `finish(received)`."""
        count = len(receives)
        conclude = None if finish is None else lambda values: finish(values[:count])
        cdef Request request = new_request(self.comm._context)
        bind_request(request, start_all(self.comm, self.tag, sends, receives, SNAPSHOT, conclude))
        return hand_over(request, self.comm, None)


@cython.final
@cython.freelist(4)
cdef class Call:
    """One collective call, as a context manager around its checks and its communication.

    An exception before `agree` is reported to the other ranks, and leaves the communicator usable.
    Any later one but a disagreement leaves messages under way, and breaks it.
    """

    cdef Endpoint comm
    cdef Context context
    cdef str name
    cdef object timeout
    cdef double deadline
    cdef bint begun, settled

    def __init__(self, Endpoint comm not None, str name, timeout=None):
        self.comm, self.context, self.name, self.timeout = comm, comm._context, name, timeout

    def __enter__(self):
        self.context.check_usable()
        if self.context.call is not None:
            raise WrongStateError(
                f"{self.name} was called during {self.context.call} on the same communicator; "
                "give each thread a dup() for its collectives"
            )
        self.context.call, self.deadline = self.name, FOREVER
        try:
            if self.timeout is not None:
                self.deadline = now() + seconds(self.timeout)
        except ValueError as error:
            self.__exit__(ValueError, error, None)
            raise
        return self

    def __exit__(self, kind, error, traceback):
        try:
            if not self.begun and isinstance(error, Exception):
                self.fold(DISAGREED, NOTHING, None)
                self.explain(f"{self.name}, which failed with {kind.__name__}: {error}")
        finally:
            self.context.call = None
            if error is None or self.settled:
                self.context.collectives += 1
            else:
                give_up(self.context, f"its {self.name} ended with {kind.__name__}")
        if error is None:
            raise_failures(self.context)
        return False

    def agree(self, tuple signature=(), value=NOTHING, combine=None):
        """Check that all ranks called the same, and return their values combined in rank order.

        Every rank computes the same tree of `combine(lower, higher)`, and so gets the same bits.
        """
        token, text = sign(self.name, signature)
        agreed, value = self.fold(token, value, combine)
        if agreed:
            return value
        if value is not NOTHING:
            self.explain(f"{text}, whose op raised {value!r}")
            raise value
        raise disagreement(self.explain(text))

    def confirm(self, failure):
        """Raise on every rank if the op of a reduction failed on one; `failure` is its error."""
        if not self.fold(EXPLAINING if failure is None else DISAGREED, NOTHING, None)[0]:
            accounts = self.explain(self.name + f", whose op raised {failure!r}" * bool(failure))
            raise failure or disagreement(accounts)

    def exchange(self, sends, receives):
        """Send each (dest, payload), receive each (source, out), and return what was received."""
        cdef Group group = start_all(self.comm, COLLECTIVE_TAG, sends, receives, STREAM, list)
        group.tag = COLLECTIVE_TAG
        self.finish(group)
        return group.value()[:len(receives)]

    def wait_until(self, check):
        """Advance everything until `check()`, which drives an MPI collective, is true."""
        cdef Condition condition = Condition(check)
        condition.context, condition.tag = self.context, COLLECTIVE_TAG
        self.finish(condition)
        condition.value()

    cdef int finish(self, Pending pending) except -1:
        cdef double left = FOREVER if self.deadline < 0 else max(self.deadline - now(), 0)
        if not wait(self.comm._context.engine, pending, left):
            raise TimeoutError(f"{self.name} timed out after {self.timeout:g} s") from (
                timed_out(pending, self.timeout, None)
            )
        return 0

    cdef object explain(self, str text):
        accounts = self.fold(EXPLAINING, {text: [self.context.rank]}, merge_accounts)[1]
        self.settled = True
        return accounts

    cdef tuple fold(self, uint64_t token, value, combine):
        """Recursive doubling. Return (True, the value), or (False, NOTHING or the op's error).

        The ranks past a power of two first hand their value to a neighbour, and get the result.
        """
        cdef int rank = self.context.rank, whole = 1, extra, seat, other, bit = 1
        cdef Receive theirs
        self.begun = True
        failure = NOTHING
        while whole * 2 <= self.context.size:
            whole *= 2
        extra = self.context.size - whole
        if rank < 2 * extra and rank % 2 == 0:
            theirs = self.swap(rank + 1, token, value, True, True)
            return (False, NOTHING) if theirs.token == DISAGREED else (True, theirs.value())
        seat = rank // 2 if rank < 2 * extra else rank - extra
        if rank < 2 * extra:
            bit = 0
        while bit < whole:
            other = seat ^ bit
            other = rank - 1 if not bit else 2 * other + 1 if other < extra else other + extra
            theirs = self.swap(other, token, value, bit != 0, True)
            if theirs.token != token or token == DISAGREED:
                token, value = DISAGREED, NOTHING
            elif combine is not None:
                try:
                    if other < rank:
                        value = combine(theirs.value(), value)
                    else:
                        value = combine(value, theirs.value())
                except Exception as error:
                    token, value, failure = DISAGREED, NOTHING, error
            bit = bit * 2 or 1
        if rank < 2 * extra:
            self.swap(rank - 1, token, value, True, False)
        return (False, failure) if token == DISAGREED else (True, value)

    cdef Receive swap(self, int other, uint64_t token, value, bint sends, bint receives):
        cdef Pending send = None, receive = None
        if sends:
            send = start_send(
                self.context, encode(value, self.comm.order), other, COLLECTIVE_TAG, STREAM, False, token
            )
        if receives:
            receive = start_receive(self.context, other, COLLECTIVE_TAG, None, None)
            self.finish(receive)
            if receive.error is not None:
                raise receive.error
            count_received(receive)
        if sends:
            self.finish(send)
            send.value()
        return receive


def start_frame(prefix, out):
    """Start to unpack a peer's frame, from its first bytes, into an `out` that was checked."""
    cdef Borrowed start = borrow(prefix)
    return start_decoding(start.data, start.size, prepare(out))
